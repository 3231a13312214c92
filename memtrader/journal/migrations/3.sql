-- Any strategy can decide. What the agent carried into each day becomes one checkpoint, of the last.
CREATE TABLE checkpoint (json TEXT NOT NULL);
INSERT INTO checkpoint
    SELECT json_object(
        'failures', json_group_object(ticker, json_extract(state, '$.failures_in_a_row')),
        'state', '' || json_group_object(ticker, json(state))
    )
    FROM (SELECT ticker, state, max(date) FROM days GROUP BY ticker);
ALTER TABLE days ADD COLUMN conviction REAL;
ALTER TABLE days ADD COLUMN weight REAL;
ALTER TABLE days ADD COLUMN context TEXT;
ALTER TABLE days ADD COLUMN volatility REAL;
ALTER TABLE days ADD COLUMN link TEXT;
ALTER TABLE days ADD COLUMN hash INTEGER;
ALTER TABLE days DROP COLUMN state;
UPDATE days SET conviction = json_extract(probabilities, '$.' || json_extract(decision, '$.investment_decision'))
    WHERE json_extract(decision, '$.investment_decision') IN ('buy', 'sell');

ALTER TABLE bars ADD COLUMN high REAL;
ALTER TABLE bars ADD COLUMN low REAL;
ALTER TABLE bars ADD COLUMN volume REAL;
ALTER TABLE bars ADD COLUMN opens_at TEXT;
ALTER TABLE bars ADD COLUMN closes_at TEXT;
CREATE TABLE earlier_closes (ticker TEXT NOT NULL, date TEXT NOT NULL, close REAL NOT NULL, PRIMARY KEY (ticker, date));
CREATE TABLE limits (
    date TEXT NOT NULL, ticker TEXT NOT NULL, name TEXT NOT NULL,
    asked REAL, allowed REAL, level REAL, price REAL, drawdown REAL
);
CREATE INDEX limits_by_day ON limits (ticker, date);

ALTER TABLE spending ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE spending ADD COLUMN cache_write_tokens INTEGER NOT NULL DEFAULT 0;

ALTER TABLE memories ADD COLUMN lesson TEXT;
ALTER TABLE memories ADD COLUMN bits INTEGER NOT NULL DEFAULT 32;
CREATE TABLE intakes (
    date TEXT, ticker TEXT NOT NULL, json BLOB NOT NULL, vectors BLOB NOT NULL, bits INTEGER NOT NULL
);

-- Documents are stored by date, since in the order of their fingerprints each new one rewrites a page of its own.
ALTER TABLE documents RENAME TO earlier_documents;
CREATE TABLE documents (
    ticker TEXT NOT NULL, fingerprint TEXT NOT NULL, date TEXT, published_at TEXT, kind TEXT, title TEXT, fate TEXT,
    memory INTEGER
);
INSERT INTO documents SELECT * FROM earlier_documents ORDER BY date;
DROP TABLE earlier_documents;
CREATE INDEX documents_by_ticker ON documents (ticker, date);

UPDATE manifest SET json = json_set(json_remove(json, '$.warnings'), '$.notices', json((
    SELECT json_group_array(json_object('code', 'dataset', 'message', value)) FROM json_each(manifest.json, '$.warnings')
)));

CREATE INDEX days_by_ticker ON days (ticker, date);
CREATE INDEX memory_events_by_ticker ON memory_events (ticker);
CREATE INDEX recalled_by_ticker ON recalled (ticker);
