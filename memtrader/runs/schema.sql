-- Format 1. Dates are ISO text. Day numbers (number, born, since) count trading days from the ticker's first day.

CREATE TABLE manifest (json TEXT NOT NULL);

CREATE TABLE bars (
    ticker TEXT NOT NULL, date TEXT NOT NULL, open REAL, close REAL NOT NULL,
    PRIMARY KEY (ticker, date)
);

-- A row for each day of each agent, warm-up included.
CREATE TABLE days (
    date TEXT NOT NULL, ticker TEXT NOT NULL, number INTEGER NOT NULL, scored INTEGER NOT NULL,
    made_at TEXT NOT NULL,
    inputs TEXT NOT NULL,       -- a hash of the bars and documents that the agent saw
    intake TEXT NOT NULL,       -- JSON: what became of the documents
    stance TEXT NOT NULL,
    position INTEGER NOT NULL,  -- before the decision
    dropped INTEGER NOT NULL,   -- recalled memories that did not fit the prompt
    prompt TEXT NOT NULL,       -- JSON messages
    reply TEXT NOT NULL,
    decision TEXT,              -- JSON; NULL if it failed
    problem TEXT,
    probabilities TEXT,         -- JSON
    prior TEXT,                 -- JSON
    state TEXT NOT NULL,        -- JSON: what the agent carries into its next day
    PRIMARY KEY (date, ticker)
);

CREATE TABLE exchanges (
    id INTEGER PRIMARY KEY, date TEXT NOT NULL, ticker TEXT NOT NULL, purpose TEXT NOT NULL,
    cached INTEGER NOT NULL, request TEXT NOT NULL, reply TEXT NOT NULL
);
CREATE INDEX exchanges_by_day ON exchanges (date, ticker);

CREATE TABLE memories (
    ticker TEXT NOT NULL, id INTEGER NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, sentiment TEXT,
    born INTEGER NOT NULL,
    vector BLOB NOT NULL,       -- little-endian float32
    PRIMARY KEY (ticker, id)
);

-- Each row holds the memory as the change left it.
CREATE TABLE memory_events (
    id INTEGER PRIMARY KEY, date TEXT NOT NULL, ticker TEXT NOT NULL, memory INTEGER NOT NULL, change TEXT NOT NULL,
    layer TEXT NOT NULL, importance REAL NOT NULL, since INTEGER NOT NULL
);

CREATE TABLE recalled (
    date TEXT NOT NULL, ticker TEXT NOT NULL, memory INTEGER NOT NULL, layer TEXT NOT NULL, age INTEGER NOT NULL,
    relevance REAL NOT NULL, recency REAL NOT NULL, importance REAL NOT NULL, score REAL NOT NULL,
    reserved INTEGER NOT NULL,
    PRIMARY KEY (date, ticker, memory)
);

CREATE TABLE outcomes (
    date TEXT NOT NULL, ticker TEXT NOT NULL, settled_on TEXT NOT NULL, change REAL NOT NULL, gap REAL,
    was_right INTEGER, reflection INTEGER NOT NULL,
    PRIMARY KEY (date, ticker)
);
