-- Admission. Rows travel as groups of arrays, one array for each column. `request` says whose a row is, from 1.

CREATE TYPE candidates AS (
    key bytea[], event_id bytea[], event_type bytea[], route bytea[], scope bytea[], version bytea[], delivery_id bytea[],
    correlation_id bytea[], coverage integer[], content_key bytea[], order_key bytea[], order_time bytea[],
    headers bytea[], query bytea[], body bytea[], tenant bytea[], origin text[]
);
CREATE TYPE answers AS (status integer[], headers bytea[], body bytea[]);
-- A row with a token is run inline.
CREATE TYPE leases AS (token bigint[], length bigint[], worker bytea[]);
-- Sorted by key, so that two nodes cannot deadlock. `place` counts them from 1 in their order of arrival.
CREATE TYPE new_events AS (
    request integer[], place integer[], source bytea[], revision bigint[], content_rank bigint[], twin_of bytea[],
    ignored boolean[], candidate candidates, lease leases, answer answers
);
CREATE TYPE new_marks AS (request integer[], key bytea[], value bytea[], expires_at bigint[]);
CREATE TYPE new_repeats AS (kept bigint, request integer[], seq bigint[], delivery_id bytea[], correlation_id bytea[]);
CREATE TYPE takeovers AS (seq bigint[], state text[], attempts bigint[], lease leases, answer answers);
CREATE TYPE new_quarantine AS (
    source bytea, most_entries bigint, most_bytes bigint,
    fingerprint bytea[], code text[], reason bytea[], twin_of bytea[], bytes bigint[], worth integer[], spares integer[],
    tombstone bytea[], candidate candidates
);

-- Makes all of a request's writes or, if any of them clashes, none. One request's clash leaves the others be.
-- `seqs` is by place, and `clashed` by request. A group with no rows is NULL.
CREATE FUNCTION admit_each_vN(
    _clock bigint, _requests integer, _events new_events, _marks new_marks, _repeats new_repeats,
    OUT at bigint, OUT seqs bigint[], OUT clashed boolean[]
) LANGUAGE plpgsql AS $$
DECLARE
    _c candidates := _events.candidate;
    _lease leases := _events.lease;
    _answer answers := _events.answer;
    _places integer[] := _events.place;
    _added bigint[];
    _marked bytea[];
    _markers integer[];
    _request integer;
BEGIN
    at := begin_write(_clock);
    seqs := '{}';
    clashed := array_fill(false, ARRAY[_requests]);

    IF _places IS NOT NULL THEN
        FOR _place IN 1..cardinality(_places) LOOP
            seqs[_place] := nextval('event_seq');
        END LOOP;
        WITH added AS (
            INSERT INTO events (
                seq, source, revision, content_rank, twin_of, key, event_id, event_type, route, scope, version, delivery_id,
                correlation_id, coverage, content_key, order_time, headers, query, body, answer_status, answer_headers, answer_body,
                tenant, origin, order_key, received_at
            )
            SELECT seqs[unnest(_places)], unnest(_events.source), unnest(_events.revision), unnest(_events.content_rank),
                   unnest(_events.twin_of), unnest(_c.key), unnest(_c.event_id), unnest(_c.event_type), unnest(_c.route), unnest(_c.scope),
                   unnest(_c.version), unnest(_c.delivery_id), unnest(_c.correlation_id), unnest(_c.coverage),
                   unnest(_c.content_key), unnest(_c.order_time), unnest(_c.headers), unnest(_c.query), unnest(_c.body),
                   unnest(_answer.status), unnest(_answer.headers), unnest(_answer.body),
                   unnest(_c.tenant), unnest(_c.origin), unnest(_c.order_key), at
            ON CONFLICT DO NOTHING RETURNING seq
        )
        SELECT ARRAY(SELECT seq FROM added) INTO _added;
        IF cardinality(_added) < cardinality(_places) THEN
            FOR _request IN
                SELECT request FROM (SELECT unnest(_events.request) AS request, seqs[unnest(_places)] AS seq) e
                WHERE seq NOT IN (SELECT unnest(_added))
            LOOP
                clashed[_request] := true;
            END LOOP;
        END IF;
    END IF;

    IF _marks.key IS NOT NULL THEN
        WITH wanted AS (
            SELECT *, row_number() OVER (PARTITION BY key ORDER BY request) = 1 AS is_first
            FROM (SELECT unnest(_marks.request) AS request, unnest(_marks.key) AS key, unnest(_marks.value) AS value,
                         unnest(_marks.expires_at) AS expires_at) m
            WHERE NOT clashed[request]
        ), added AS (
            INSERT INTO marks SELECT key, value, expires_at FROM wanted WHERE is_first ORDER BY key
            ON CONFLICT DO NOTHING RETURNING key
        )
        -- A mark that was not added has no key here.
        SELECT array_agg(request), array_agg(CASE WHEN is_first AND key IN (SELECT key FROM added) THEN key END)
        INTO _markers, _marked FROM wanted;
        FOREACH _request IN ARRAY coalesce(array_positions(_marked, NULL), '{}') LOOP
            clashed[_markers[_request]] := true;
        END LOOP;
    END IF;

    IF _repeats.seq IS NOT NULL THEN
        FOR _request IN
            SELECT request FROM (SELECT unnest(_repeats.request) AS request, unnest(_repeats.seq) AS seq) r
            WHERE seq NOT IN (SELECT seq FROM events WHERE seq = ANY (_repeats.seq) ORDER BY seq FOR NO KEY UPDATE)
        LOOP
            clashed[_request] := true;
        END LOOP;
        PERFORM add_repeats(at, _repeats.kept, array_agg(seq), array_agg(delivery_id), array_agg(correlation_id)) FROM (
            SELECT unnest(_repeats.request) AS request, unnest(_repeats.seq) AS seq, unnest(_repeats.delivery_id) AS delivery_id,
                   unnest(_repeats.correlation_id) AS correlation_id
        ) r WHERE NOT clashed[request];
    END IF;

    -- Nobody else has seen what a request wrote before it clashed.
    IF true = ANY (clashed) THEN
        DELETE FROM events WHERE seq = ANY (ARRAY(
            SELECT seq FROM (SELECT unnest(_events.request) AS request, seqs[unnest(_places)] AS seq) e WHERE clashed[request]
        ));
        DELETE FROM marks WHERE key = ANY (ARRAY(
            SELECT key FROM (SELECT unnest(_markers) AS request, unnest(_marked) AS key) m WHERE clashed[request]
        ));
    END IF;

    -- A place whose request clashed has no event, and so deals nothing.
    IF _added <> '{}' THEN
        INSERT INTO arrivals VALUES (seqs[1], seqs);
    END IF;
    IF _lease.token IS NOT NULL THEN
        INSERT INTO unfinished (seq, source, route, received_at, forgiven, due_at, lease_token, worker, claimed_at, inline, attempts, state, tenant)
        SELECT seqs[place], source, coalesce(route, event_type), at, 0, at + length, token, worker, at, true, 1, 'running', coalesce(tenant, '')
        FROM (
            SELECT unnest(_events.request) AS request, unnest(_places) AS place, unnest(_events.source) AS source,
                   unnest(_c.event_type) AS event_type, unnest(_c.tenant) AS tenant, unnest(_lease.token) AS token,
                   unnest(_lease.length) AS length, unnest(_lease.worker) AS worker, unnest(_c.route) AS route
        ) e WHERE NOT clashed[request] AND token IS NOT NULL;
    END IF;
    IF _events.ignored IS NOT NULL THEN
        INSERT INTO finished (seq, source, order_key, received_at, finished_at, attempts, inline, has_content, state)
        SELECT seqs[place], source, order_key, at, at, 0, false, true, 'ignored'
        FROM (
            SELECT unnest(_events.request) AS request, unnest(_places) AS place, unnest(_events.source) AS source,
                   unnest(_c.order_key) AS order_key, unnest(_events.ignored) AS ignored
        ) e WHERE NOT clashed[request] AND ignored;
    END IF;
END $$;

-- Keeps each event's first `_kept` deliveries and its latest. The events are locked.
CREATE FUNCTION add_repeats(_now bigint, _kept bigint, _seqs bigint[], _delivery_ids bytea[], _correlation_ids bytea[])
RETURNS void LANGUAGE plpgsql STRICT AS $$
DECLARE
    _busy bigint[];
BEGIN
    WITH added AS (
        INSERT INTO repeats
        SELECT seq, row_number() OVER (PARTITION BY seq)
                   + coalesce((SELECT number FROM repeats WHERE event = seq ORDER BY number DESC LIMIT 1), 1),
               _now, delivery_id, correlation_id
        FROM (SELECT unnest(_seqs) AS seq, unnest(_delivery_ids) AS delivery_id, unnest(_correlation_ids) AS correlation_id) r
        RETURNING event, number
    )
    SELECT array_agg(event) INTO _busy FROM added WHERE number > _kept + 1;
    IF _busy IS NOT NULL THEN
        DELETE FROM repeats r WHERE event = ANY (_busy) AND number > _kept
            AND number < (SELECT number FROM repeats WHERE event = r.event ORDER BY number DESC LIMIT 1);
    END IF;
END $$;

-- False if an event has changed.
CREATE FUNCTION take_over(_now bigint, _new takeovers) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _next record;
    _was unfinished;
    _inline boolean;
BEGIN
    FOR _next IN
        SELECT unnest(_new.seq) AS seq, unnest(_new.state) AS state, unnest(_new.attempts) AS attempts,
               unnest((_new.lease).token) AS token, unnest((_new.lease).length) AS length, unnest((_new.lease).worker) AS worker,
               unnest((_new.answer).status) AS status, unnest((_new.answer).headers) AS headers, unnest((_new.answer).body) AS body
    LOOP
        UPDATE events SET answer_status = _next.status, answer_headers = _next.headers, answer_body = _next.body
        WHERE seq = _next.seq AND answer_status IS NULL;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
        SELECT * INTO _was FROM unfinished WHERE seq = _next.seq AND consumer = 'default' FOR UPDATE;
        IF NOT FOUND OR (_was.state, _was.attempts) <> (_next.state, _next.attempts)
            OR (_was.state = 'running' AND _was.due_at > _now) THEN
            RETURN false;
        END IF;
        PERFORM record_losses(_now, ARRAY[_next.seq], 'default');
        _inline := _next.token IS NOT NULL;
        UPDATE unfinished
        SET state = CASE WHEN _inline THEN 'running' ELSE 'accepted' END, due_at = coalesce(_now + _next.length, 0),
            inline = _inline, attempts = attempts + _inline::integer, forgiven = attempts,
            order_key = CASE WHEN NOT _inline THEN order_key END, lease_token = _next.token, worker = _next.worker, claimed_at = _now
        WHERE seq = _next.seq AND consumer = 'default';
        PERFORM unpark(_was.source, 'default', _was.order_key);
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION total(numbers bigint[]) RETURNS numeric LANGUAGE sql IMMUTABLE
RETURN (SELECT sum(number) FROM unnest(numbers) number);

-- False if an entry that may not be dropped has no room.
CREATE FUNCTION add_quarantine(_now bigint, _new new_quarantine) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    _c candidates := _new.candidate;
    _entry record;
    -- Each by worth.
    _entries bigint[] := '[-1:1]={0,0,0}';
    _bytes bigint[] := '[-1:1]={0,0,0}';
    _used record;
    _least record;
BEGIN
    PERFORM lock_source('quarantine', _new.source);
    FOR _used IN
        SELECT worth, sum(count) AS entries, sum(bytes) AS bytes FROM tallies, generate_series(-1, 1) worth
        WHERE source = _new.source AND kind = quarantine_kind(worth) GROUP BY 1
    LOOP
        _entries[_used.worth] := _used.entries;
        _bytes[_used.worth] := _used.bytes;
    END LOOP;
    FOR _entry IN
        SELECT unnest(_new.fingerprint) AS fingerprint, unnest(_new.code) AS code, unnest(_new.reason) AS reason,
               unnest(_new.twin_of) AS twin_of, unnest(_new.bytes) AS bytes, unnest(_c.key) AS key,
               unnest(_new.worth) AS worth, unnest(_new.spares) AS spares, unnest(_new.tombstone) AS tombstone, unnest(_c.route) AS route,
               unnest(_c.event_id) AS event_id, unnest(_c.event_type) AS event_type, unnest(_c.scope) AS scope,
               unnest(_c.version) AS version, unnest(_c.delivery_id) AS delivery_id, unnest(_c.correlation_id) AS correlation_id,
               unnest(_c.coverage) AS coverage, unnest(_c.content_key) AS content_key, unnest(_c.order_key) AS order_key,
               unnest(_c.order_time) AS order_time, unnest(_c.headers) AS headers, unnest(_c.query) AS query, unnest(_c.body) AS body,
               unnest(_c.tenant) AS tenant, unnest(_c.origin) AS origin
    LOOP
        UPDATE quarantine SET count = count + 1, last_at = _now WHERE fingerprint = _entry.fingerprint;
        CONTINUE WHEN FOUND OR EXISTS (SELECT FROM marks WHERE key = _entry.tombstone);
        IF total(_entries[_entry.spares:]) >= _new.most_entries OR total(_bytes[_entry.spares:]) + _entry.bytes > _new.most_bytes THEN
            CONTINUE WHEN _entry.worth < 1;
            RETURN false;
        END IF;
        WHILE total(_entries) >= _new.most_entries OR total(_bytes) + _entry.bytes > _new.most_bytes LOOP
            SELECT number, worth, bytes INTO _least FROM quarantine
            WHERE source = _new.source AND worth < 1 ORDER BY worth, number LIMIT 1 FOR UPDATE;
            EXIT WHEN NOT FOUND;
            DELETE FROM quarantine WHERE number = _least.number;
            _entries[_least.worth] := _entries[_least.worth] - 1;
            _bytes[_least.worth] := _bytes[_least.worth] - _least.bytes;
        END LOOP;
        INSERT INTO quarantine (
            count, first_at, last_at, source, bytes, coverage, fingerprint, key, event_id, event_type, scope, version,
            delivery_id, correlation_id, content_key, order_key, order_time, code, reason, twin_of, headers, query, body,
            route, worth, tenant, origin
        ) VALUES (
            1, _now, _now, _new.source, _entry.bytes, _entry.coverage, _entry.fingerprint, _entry.key, _entry.event_id,
            _entry.event_type, _entry.scope, _entry.version, _entry.delivery_id, _entry.correlation_id, _entry.content_key,
            _entry.order_key, _entry.order_time, _entry.code, _entry.reason, _entry.twin_of, _entry.headers, _entry.query, _entry.body,
            _entry.route, _entry.worth, _entry.tenant, _entry.origin
        );
        _entries[_entry.worth] := _entries[_entry.worth] + 1;
        _bytes[_entry.worth] := _bytes[_entry.worth] + _entry.bytes;
    END LOOP;
    RETURN true;
END $$;

-- For one request, which has writes that `admit_each` does not know. Makes all of them, or none.
CREATE FUNCTION admit_vN(
    _clock bigint, _events new_events, _marks new_marks, _repeats new_repeats, _takeovers takeovers,
    _quarantine new_quarantine, _release bigint, _action action, OUT outcome text, OUT at bigint, OUT seqs bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    _clashed boolean;
BEGIN
    IF _takeovers.seq IS NOT NULL THEN
        PERFORM lock_dealing();
        PERFORM give(_takeovers.seq, 'default');
        PERFORM lock_order(_takeovers.seq);
    END IF;
    at := begin_write(_clock);
    seqs := '{}';
    outcome := 'clash';
    -- Leaving this block by an exception undoes it.
    BEGIN
        SELECT a.seqs, a.clashed[1] INTO seqs, _clashed FROM admit_each_vN(at, 1, _events, _marks, _repeats) a;
        IF _clashed THEN
            RAISE raise_exception;
        END IF;
        IF _takeovers.seq IS NOT NULL AND NOT take_over(at, _takeovers) THEN
            RAISE raise_exception;
        END IF;
        IF _release IS NOT NULL THEN
            DELETE FROM quarantine WHERE number = _release;
            IF NOT FOUND THEN
                RAISE raise_exception;
            END IF;
            PERFORM add_audit_vN(at, _action);
        END IF;
        IF _quarantine.fingerprint IS NOT NULL AND NOT add_quarantine(at, _quarantine) THEN
            outcome := 'quarantine_full';
            RAISE raise_exception;
        END IF;
        outcome := 'committed';
    EXCEPTION WHEN raise_exception THEN
        NULL;
    END;
END $$;

-- Each row has a mark, an event under its key, or an event under its content key. A STABLE function
-- reads them all from one snapshot. A body of more than `_largest` bytes is left out.
CREATE FUNCTION lookup_vN(_clock bigint, _events bytea[], _content_keys bytea[], _marks bytea[], _largest bigint)
RETURNS TABLE (
    mark bytea, mark_value bytea, as_twin boolean, event stored_events, lease_is_live boolean,
    answer_headers bytea, answer_body bytea, headers bytea, query bytea, body bytea
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    _now bigint := time_now(_clock);
BEGIN
    FOR mark, mark_value IN SELECT key, value FROM marks WHERE key = ANY (_marks) LOOP
        RETURN NEXT;
    END LOOP;
    RETURN QUERY
    SELECT NULL::bytea, NULL::bytea, false, r.*::stored_events, (r.leased_until > _now) IS TRUE, e.*
    FROM stored_events r, LATERAL (
        SELECT e.answer_headers, e.answer_body, e.headers, e.query, CASE WHEN length(e.body) <= _largest THEN e.body END
        FROM events e WHERE seq = r.seq LIMIT 1
    ) e
    WHERE r.key = ANY (_events) ORDER BY r.revision;
    RETURN QUERY
    SELECT NULL::bytea, NULL::bytea, true, r.*::stored_events, (r.leased_until > _now) IS TRUE, e.*, NULL::bytea, NULL::bytea, NULL::bytea
    FROM stored_events r, LATERAL (SELECT e.answer_headers, e.answer_body FROM events e WHERE seq = r.seq LIMIT 1) e
    WHERE r.content_key = ANY (_content_keys) ORDER BY r.content_rank;
END $$;
