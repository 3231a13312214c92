"""Gets prices, filings and news from their publishers, and asks for nothing twice."""
