"""Downloads prices, filings and news from online services, skipping the days that have been fetched before."""
