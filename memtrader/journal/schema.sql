-- A change here needs the next migration in migrations/, which brings older journals to the same schema.
-- Dates are ISO text. Day numbers (number, born, since) count trading days from the ticker's first day.

CREATE TABLE manifest (json TEXT NOT NULL);

-- One row: the state that the last day hands on to the next, apart from memories.
CREATE TABLE checkpoint (json TEXT NOT NULL);

-- A row for each time that the run went on with other bars or settings than before. See Sitting in records.py.
CREATE TABLE sittings (json TEXT NOT NULL);

-- Prices as they were read. Multiplied by scale, they form one series even if the dataset was adjusted since.
CREATE TABLE bars (
    ticker TEXT NOT NULL, date TEXT NOT NULL, open REAL, close REAL NOT NULL, scale REAL NOT NULL,
    high REAL, low REAL, volume REAL,
    opens_at TEXT, closes_at TEXT,  -- its session's hours; NULL for the benchmark
    PRIMARY KEY (ticker, date)
);

-- What one unit of a bar's prices was worth in the account's currency at its open, if it is in another unit.
CREATE TABLE rates (ticker TEXT NOT NULL, date TEXT NOT NULL, rate REAL NOT NULL, PRIMARY KEY (ticker, date));

-- The last closes before a ticker's first day, from which its volatility is measured.
CREATE TABLE earlier_closes (ticker TEXT NOT NULL, date TEXT NOT NULL, close REAL NOT NULL, PRIMARY KEY (ticker, date));

-- Each portfolio limit that was hit on a scored day: a cap's weights, a stop's level and fill, or the drawdown.
CREATE TABLE limits (
    date TEXT NOT NULL, ticker TEXT NOT NULL, name TEXT NOT NULL,
    asked REAL, allowed REAL, level REAL, price REAL, drawdown REAL
);
CREATE INDEX limits_by_day ON limits (ticker, date);

-- The first trading day after a ticker's last bar in the dataset, as that was last read.
CREATE TABLE delistings (ticker TEXT PRIMARY KEY, date TEXT NOT NULL);

-- A row for each decision, warm-up included. What only the memory agent has is empty for other strategies.
CREATE TABLE days (
    date TEXT NOT NULL, ticker TEXT NOT NULL, number INTEGER NOT NULL, scored INTEGER NOT NULL,
    made_at TEXT NOT NULL,
    recorded_at TEXT,           -- the real time, if the day had no bar yet
    intake TEXT NOT NULL,       -- JSON: what became of the documents
    stance TEXT NOT NULL,
    position INTEGER NOT NULL,  -- the position before the decision
    returns TEXT NOT NULL,      -- JSON: the stock's recent returns, by their number of days
    dropped INTEGER NOT NULL,   -- recalled memories that did not fit the prompt
    prompt TEXT NOT NULL,       -- JSON: the prompt's last message, which follows its opening
    reply TEXT NOT NULL,
    decision TEXT,              -- JSON; NULL if it failed
    problem TEXT,
    probabilities TEXT,         -- JSON
    prior TEXT,                 -- JSON
    conviction REAL,
    weight REAL,                -- the share of the equity that the signal asked for
    context TEXT,               -- JSON: patterns, memory's forecast, and the rest of the briefing beside memories
    volatility REAL,            -- the volatility that the signal expected
    link TEXT,                  -- its hash in the chain (in rowid order), if it was decided ahead of its bar
    hash INTEGER,               -- the key of the prompt's first messages in the table openings
    PRIMARY KEY (date, ticker)
);

-- The documents that have reached the strategy. Those with only a fingerprint reached the run whose memory it inherited.
-- A run lists none until its strategy first asks for one, and then lists those of its earlier days too.
CREATE TABLE documents (
    ticker TEXT NOT NULL, fingerprint TEXT NOT NULL, date TEXT,
    published_at TEXT, kind TEXT,
    title TEXT,                 -- the title, or else the start of the text
    fate TEXT,                  -- kept, summarized, excerpted, shortened, empty, duplicate, over_cap, refused, too_old, read or unread
    memory INTEGER
);
CREATE INDEX documents_by_ticker ON documents (ticker, date);

-- What intake handed to the memory agent, so that a replay needs neither the documents nor an embedder.
CREATE TABLE intakes (
    date TEXT,                  -- NULL for the vectors that inherited lessons need
    ticker TEXT NOT NULL,
    json BLOB NOT NULL,         -- in zlib: the items, and the texts that have a vector but are no memories
    vectors BLOB NOT NULL,      -- the vectors of those texts, one after another
    bits INTEGER NOT NULL       -- the size of each little-endian float
);

-- Every call that a model answered, also for days that were not kept.
CREATE TABLE spending (
    job TEXT NOT NULL, purpose TEXT NOT NULL, calls INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cost REAL,
    cached_tokens INTEGER NOT NULL DEFAULT 0, cache_write_tokens INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (job, purpose)
);

-- A request that a strategy filed under no ticker has an empty one.
-- Most requests differ only from their last message on, so the JSON before it is kept once, under its hash.
CREATE TABLE openings (hash INTEGER PRIMARY KEY, opening TEXT NOT NULL);
CREATE TABLE short_exchanges (
    id INTEGER PRIMARY KEY, date TEXT NOT NULL, ticker TEXT NOT NULL, purpose TEXT NOT NULL,
    cached INTEGER NOT NULL, hash INTEGER NOT NULL, rest TEXT NOT NULL, reply TEXT NOT NULL
);
CREATE INDEX exchanges_by_day ON short_exchanges (date, ticker);
CREATE VIEW exchanges AS
    SELECT id, date, ticker, purpose, cached, opening || rest AS request, reply
    FROM short_exchanges LEFT JOIN openings USING (hash);

-- A program's calls to its tools. See ToolUse in strategy/services.py. step is the first ticker that was being decided.
CREATE TABLE tool_calls (
    id INTEGER PRIMARY KEY, date TEXT NOT NULL, made_at TEXT NOT NULL, step TEXT NOT NULL, ticker TEXT NOT NULL,
    tool TEXT NOT NULL, arguments TEXT NOT NULL, answer TEXT NOT NULL, is_error INTEGER NOT NULL, hash TEXT NOT NULL
);
CREATE INDEX tool_calls_by_day ON tool_calls (date);

CREATE TABLE memories (
    ticker TEXT NOT NULL, id INTEGER NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, sentiment TEXT,
    born INTEGER NOT NULL,
    outcome REAL,               -- the return that a lesson reports
    vector BLOB NOT NULL,       -- little-endian floats
    lesson TEXT,                -- JSON: the facts behind a lesson's words
    bits INTEGER NOT NULL DEFAULT 32,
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

-- Without these, reading a run ticker by ticker would scan all its rows for each ticker.
CREATE INDEX days_by_ticker ON days (ticker, date);
CREATE INDEX memory_events_by_ticker ON memory_events (ticker);
CREATE INDEX recalled_by_ticker ON recalled (ticker);

-- These hold all that a resumed run needs of the largest tables. No migration adds them, since a journal that is only
-- read does without them. Opening a journal for writing adds any that it lacks.
CREATE INDEX IF NOT EXISTS decided_days ON days (ticker, date, number, made_at);
CREATE INDEX IF NOT EXISTS instructions ON days (date, ticker, scored, decision, problem, conviction, weight, volatility);
CREATE INDEX IF NOT EXISTS fingerprints_by_ticker ON documents (ticker, date, fingerprint);
CREATE INDEX IF NOT EXISTS changes_by_memory ON memory_events (ticker, memory, date, change);
CREATE INDEX IF NOT EXISTS pins ON memory_events (ticker) WHERE change GLOB '*pinned';
