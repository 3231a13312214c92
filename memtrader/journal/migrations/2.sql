CREATE TABLE delistings (ticker TEXT PRIMARY KEY, date TEXT NOT NULL);

-- Format 1 did not record calendars, so the next weekday stands for the next trading day.
INSERT INTO delistings
    SELECT ticker, date(max(date), CASE strftime('%w', max(date)) WHEN '5' THEN '+3 days' WHEN '6' THEN '+2 days' ELSE '+1 day' END)
    FROM bars GROUP BY ticker;
