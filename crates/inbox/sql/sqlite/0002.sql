-- Step: moving each event's progress to a table of its own

DROP TRIGGER event_moved;
DROP TRIGGER event_deleted;

-- Where an event stands for one consumer. Admission writes a row only for an event that is run inline or
-- ignored. A survey deals the rest, which are those past `tally.dealt_to`.
CREATE TABLE work (
    event       INTEGER NOT NULL,
    consumer    TEXT NOT NULL,      -- its key
    source      TEXT NOT NULL,
    tenant      TEXT NOT NULL,      -- empty where there is none
    route       TEXT NOT NULL,      -- the event's route, or else its type
    order_key   BLOB,
    state       TEXT NOT NULL,
    inline      INTEGER NOT NULL DEFAULT 0,
    due_at      INTEGER,            -- 0 when ready, whatever the clock says; a lease's end; NULL once finished, or parked
    ready_at    INTEGER NOT NULL,
    attempts    INTEGER NOT NULL DEFAULT 0,
    forgiven    INTEGER NOT NULL DEFAULT 0,   -- attempts that do not count against the schedule
    losses      INTEGER NOT NULL DEFAULT 0,   -- attempts in a row that were lost, before the one that is running
    lease_token INTEGER,
    worker      TEXT,
    claimed_at  INTEGER,
    finished_at INTEGER,
    PRIMARY KEY (event, consumer)
) STRICT, WITHOUT ROWID;

INSERT INTO work
SELECT seq, 'default', source, '', event_type, order_key, state, inline, iif(state = 'accepted' AND due_at NOT NULL, 0, due_at),
       received_at, attempts, forgiven, 0, lease_token, worker, claimed_at, finished_at
FROM events ORDER BY seq;

-- Step: indexing that

CREATE INDEX work_ready ON work (source, consumer, route, tenant) WHERE due_at = 0;
CREATE INDEX work_timed ON work (due_at) WHERE due_at > 0 AND NOT inline;
CREATE INDEX work_unusual ON work (state) WHERE state <> 'accepted' AND state <> 'delivered';
CREATE INDEX work_unanswered ON work (state, source) WHERE inline AND finished_at IS NULL;
CREATE INDEX work_in_order ON work (order_key, consumer) WHERE order_key IS NOT NULL AND finished_at IS NULL;
CREATE INDEX work_running_in_order ON work (order_key, consumer) WHERE order_key IS NOT NULL AND state = 'running';
CREATE INDEX work_parked ON work (order_key, consumer, route) WHERE order_key IS NOT NULL AND due_at IS NULL AND finished_at IS NULL;

DROP TABLE counts;
CREATE TABLE counts (
    source   TEXT NOT NULL,
    consumer TEXT NOT NULL,
    state    TEXT NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (source, consumer, state)
) STRICT, WITHOUT ROWID;
INSERT INTO counts SELECT source, consumer, state, count(*) FROM work GROUP BY 1, 2, 3;

ALTER TABLE tally RENAME counted_to TO dealt_to;
UPDATE tally SET dealt_to = max(highest_deleted, coalesce((SELECT max(seq) FROM events), 0));

-- Step: rewriting the events, but not their payloads

ALTER TABLE events RENAME TO events_1;
CREATE TABLE events (
    seq              INTEGER PRIMARY KEY,
    key              BLOB NOT NULL,
    revision         INTEGER NOT NULL,
    source           TEXT NOT NULL,
    tenant           TEXT NOT NULL,
    origin           TEXT NOT NULL,
    event_id         TEXT NOT NULL,
    event_type       TEXT NOT NULL,   -- empty where there is none
    route            TEXT,            -- where the provider has more names for it; one that lacks it gets it from a worker
    scope            TEXT,
    version          TEXT,
    delivery_id      TEXT,
    correlation_id   TEXT NOT NULL,
    coverage         INTEGER NOT NULL,
    content_key      BLOB,
    content_rank     INTEGER NOT NULL,
    twin_of          TEXT,
    order_key        BLOB,
    order_time       BLOB,
    received_at      INTEGER NOT NULL,
    erased           INTEGER NOT NULL DEFAULT 0,   -- by an operator, so its payload must not come back
    exact_digest     BLOB,            -- both are set when the payload goes
    canonical_digest BLOB,
    answer_status    INTEGER,
    answer_headers   BLOB,
    answer_body      BLOB
) STRICT;

INSERT INTO events
SELECT seq, key, revision, source, '', 'pushed', event_id, event_type, NULL, scope, version, delivery_id, correlation_id, coverage,
       content_key, content_rank, twin_of, order_key, order_time, received_at,
       exact_digest NOT NULL AND (source, event_id) IN (
           SELECT source, event_id FROM audit WHERE action = 'erase' AND source NOT NULL AND event_id NOT NULL),
       exact_digest, canonical_digest, answer_status, answer_headers, answer_body
FROM events_1 ORDER BY seq;
DROP TABLE events_1;

-- Step: indexing the events

CREATE UNIQUE INDEX events_revised ON events (key, revision) WHERE revision > 1;
CREATE INDEX events_by_twin ON events (twin_of) WHERE twin_of IS NOT NULL;

-- Content keys are filed as the events' own keys are, in place of an index.
INSERT OR IGNORE INTO event_keys SELECT content_key, seq FROM events WHERE content_key NOT NULL ORDER BY 1;

-- Step: rewriting the attempts

ALTER TABLE attempts RENAME TO attempts_1;
CREATE TABLE attempts (
    event       INTEGER NOT NULL,
    consumer    TEXT NOT NULL,
    number      INTEGER NOT NULL,
    started_at  INTEGER NOT NULL,
    duration    INTEGER,            -- NULL where the attempt was lost
    result      TEXT NOT NULL,
    http_status INTEGER,
    reason      TEXT,
    next_at     INTEGER,
    worker      TEXT NOT NULL,
    said        BLOB,               -- the start of a destination's answer, which goes with the payload
    PRIMARY KEY (event, consumer, number)
) STRICT, WITHOUT ROWID;
INSERT INTO attempts
SELECT event, 'default', number, started_at, duration, result, http_status, reason, next_at, worker, NULL FROM attempts_1;
DROP TABLE attempts_1;

-- Step: adding consumers and tenants

ALTER TABLE order_keys RENAME TO order_keys_1;
CREATE TABLE order_keys (
    key        BLOB NOT NULL,
    consumer   TEXT NOT NULL,
    source     TEXT NOT NULL,
    latest     BLOB NOT NULL,
    handled_at INTEGER NOT NULL,
    PRIMARY KEY (key, consumer)
) STRICT, WITHOUT ROWID;
INSERT INTO order_keys SELECT key, 'default', source, latest, handled_at FROM order_keys_1;
DROP TABLE order_keys_1;
CREATE INDEX order_keys_by_age ON order_keys (source, handled_at);

-- No event of the source lies below `first_seq`.
ALTER TABLE sources ADD first_seq INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD roster_version INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD paused INTEGER NOT NULL DEFAULT 0;

-- Catching up starts no earlier than `first_ran_at`, and keeps its position and lease in `bookmark`.
ALTER TABLE sources ADD first_ran_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD bookmark TEXT;
ALTER TABLE sources ADD bookmark_version INTEGER NOT NULL DEFAULT 0;
UPDATE sources SET first_ran_at = unixepoch() * 1000;
UPDATE sources SET first_ran_at = oldest.at
FROM (SELECT source, min(ready_at) AS at FROM work GROUP BY source) AS oldest WHERE oldest.source = name;

CREATE TABLE consumers (
    source       TEXT NOT NULL,
    key          TEXT NOT NULL,
    name         TEXT NOT NULL,
    standing     TEXT NOT NULL,
    settle_from  INTEGER,           -- set while surveys go through older events for it
    since        INTEGER,           -- it takes those received since then or, without this, those that wait for `default`
    paused       INTEGER NOT NULL DEFAULT 0,
    seen_at      INTEGER NOT NULL,
    flow         TEXT,
    flow_version INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX consumers_settling ON consumers (standing) WHERE settle_from IS NOT NULL;
INSERT INTO consumers (source, key, name, standing, seen_at)
SELECT source, 'default', 'default', 'active', max(coalesce(finished_at, ready_at)) FROM work WHERE NOT inline GROUP BY source;

CREATE TRIGGER work_added AFTER INSERT ON work BEGIN
    INSERT INTO counts VALUES (new.source, new.consumer, new.state, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER work_moved AFTER UPDATE OF state ON work WHEN old.state <> new.state BEGIN
    UPDATE counts SET count = count - 1 WHERE source = old.source AND consumer = old.consumer AND state = old.state;
    INSERT INTO counts VALUES (new.source, new.consumer, new.state, 1) ON CONFLICT DO UPDATE SET count = count + 1;
END;

CREATE TRIGGER work_deleted AFTER DELETE ON work BEGIN
    UPDATE counts SET count = count - 1 WHERE source = old.source AND consumer = old.consumer AND state = old.state;
END;

-- A source's `index`, as JSON. After a change to it, events under `unindexed_below` have yet to join `unindexed`.
ALTER TABLE sources ADD index_fields TEXT;
ALTER TABLE sources ADD unindexed_below INTEGER;
CREATE INDEX sources_reindexing ON sources (unindexed_below) WHERE unindexed_below IS NOT NULL;

-- Events that wait for their entries. They join it as they are dealt, so accepting writes nothing for the index.
CREATE TABLE unindexed (event INTEGER PRIMARY KEY) STRICT;

-- A key is made of a field's name and value.
CREATE TABLE index_entries (
    key   BLOB NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (key, event)
) STRICT, WITHOUT ROWID;
CREATE INDEX index_entries_by_event ON index_entries (event);

-- The events of an entry in `audit` that is about many.
CREATE TABLE audit_events (
    entry    INTEGER NOT NULL,
    key      BLOB NOT NULL,
    source   TEXT NOT NULL,
    event_id TEXT NOT NULL,
    PRIMARY KEY (entry, key)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER event_deleted AFTER DELETE ON events BEGIN
    DELETE FROM index_entries WHERE event = old.seq;
    DELETE FROM event_keys WHERE key = old.key AND seq = old.seq;
    DELETE FROM event_keys WHERE key = old.content_key AND seq = old.seq;
    DELETE FROM payloads WHERE event = old.seq;
    DELETE FROM work WHERE event = old.seq;
    DELETE FROM attempts WHERE event = old.seq;
    DELETE FROM repeats WHERE event = old.seq;
    UPDATE tally SET highest_deleted = max(highest_deleted, old.seq);
END;

ALTER TABLE audit ADD tenant TEXT;
ALTER TABLE quarantine ADD route TEXT;
ALTER TABLE quarantine ADD tenant TEXT NOT NULL DEFAULT '';
ALTER TABLE quarantine ADD origin TEXT NOT NULL DEFAULT 'pushed';

-- What an entry is worth when room is short: -1 is a spare copy, 0 a refusal, and 1 is never dropped.
ALTER TABLE quarantine ADD worth INTEGER NOT NULL DEFAULT 0;
UPDATE quarantine SET worth = 1 WHERE twin_of IS NOT NULL;
DROP INDEX quarantine_refused;
CREATE INDEX quarantine_by_worth ON quarantine (source, worth);
DROP TRIGGER quarantine_added;
DROP TRIGGER quarantine_removed;
ALTER TABLE quarantine_usage RENAME answered TO worth;

CREATE TRIGGER quarantine_added AFTER INSERT ON quarantine BEGIN
    INSERT INTO quarantine_usage VALUES (new.source, new.worth, 1, new.bytes)
    ON CONFLICT DO UPDATE SET entries = entries + 1, bytes = bytes + new.bytes;
END;

CREATE TRIGGER quarantine_removed AFTER DELETE ON quarantine BEGIN
    UPDATE quarantine_usage SET entries = entries - 1, bytes = bytes - old.bytes
    WHERE source = old.source AND worth = old.worth;
END;

-- The patterns that `default` has had handlers for, so that any process can tell a type that nobody takes.
CREATE TABLE handlers (
    source  TEXT NOT NULL,
    pattern TEXT NOT NULL,
    seen_at INTEGER NOT NULL,
    PRIMARY KEY (source, pattern)
) STRICT, WITHOUT ROWID;

-- Tells this inbox from others. A backup from before this table gets the same one again, by its oldest event.
CREATE TABLE identity (seed TEXT NOT NULL) STRICT;
INSERT INTO identity
VALUES (coalesce((SELECT correlation_id || received_at FROM events ORDER BY seq LIMIT 1), hex(randomblob(16))));

-- Counts for charts, over the `width` milliseconds from `at`. An empty source or consumer stands for all.
CREATE TABLE activity (
    width        INTEGER NOT NULL,
    at           INTEGER NOT NULL,
    source       TEXT NOT NULL,
    consumer     TEXT NOT NULL,
    accepted     INTEGER NOT NULL,
    repeated     INTEGER NOT NULL,
    refused      INTEGER NOT NULL,
    delivered    INTEGER NOT NULL,
    failed       INTEGER NOT NULL,
    waited       INTEGER NOT NULL,
    longest_wait INTEGER NOT NULL,
    first_at     INTEGER NOT NULL,
    admitted_at  INTEGER NOT NULL,
    refused_at   INTEGER NOT NULL,
    refusal      TEXT NOT NULL,
    PRIMARY KEY (width, at, source, consumer)
) STRICT, WITHOUT ROWID;

-- Who is signed in to the console. A key is a digest of the cookie and the token.
CREATE TABLE sign_ins (key BLOB PRIMARY KEY, role TEXT NOT NULL, name TEXT NOT NULL, ends_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
