-- Any strategy can decide. What the agent carried into each day becomes one checkpoint, of the last.
CREATE TABLE checkpoint (json TEXT NOT NULL);
INSERT INTO checkpoint
    SELECT json_object(
        'positions', json_group_object(ticker, json_extract(state, '$.position')),
        'failures', json_group_object(ticker, json_extract(state, '$.failures_in_a_row')),
        'state', '' || json_group_object(ticker, json(state))
    )
    FROM (SELECT ticker, state, max(date) FROM days GROUP BY ticker);
ALTER TABLE days ADD COLUMN conviction REAL;
ALTER TABLE days ADD COLUMN weight REAL;
ALTER TABLE days ADD COLUMN context TEXT;
ALTER TABLE days DROP COLUMN state;

ALTER TABLE memories ADD COLUMN lesson TEXT;

UPDATE manifest SET json = json_set(json_remove(json, '$.warnings'), '$.notices', json((
    SELECT json_group_array(json_object('code', 'dataset', 'message', value)) FROM json_each(manifest.json, '$.warnings')
)));

-- Before there were presets, every run had the classic agent.
UPDATE manifest SET json = json_set(json, '$.config.agent.preset', 'classic');
