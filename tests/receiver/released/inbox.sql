--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: oncehook_inbox; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA oncehook_inbox;


--
-- Name: action; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.action AS (
	actor bytea,
	reason bytea,
	action bytea,
	source bytea,
	event_id bytea,
	detail bytea
);


--
-- Name: answers; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.answers AS (
	status integer[],
	headers bytea[],
	body bytea[]
);


--
-- Name: candidates; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.candidates AS (
	key bytea[],
	event_id bytea[],
	event_type bytea[],
	scope bytea[],
	version bytea[],
	delivery_id bytea[],
	correlation_id bytea[],
	coverage integer[],
	content_key bytea[],
	order_key bytea[],
	order_time bytea[],
	headers bytea[],
	query bytea[],
	body bytea[]
);


--
-- Name: conditions; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.conditions AS (
	source bytea,
	state text,
	event_type bytea,
	since bigint,
	until bigint,
	search bytea
);


--
-- Name: digests; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.digests AS (
	seq bigint[],
	exact bytea[],
	canonical bytea[]
);


--
-- Name: endings; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.endings AS (
	token bigint[],
	state text[],
	is_final boolean[],
	retry_in bigint[],
	result text[],
	http_status integer[],
	reason bytea[],
	answer oncehook_inbox.answers
);


--
-- Name: leases; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.leases AS (
	token bigint[],
	length bigint[],
	worker bytea[]
);


--
-- Name: new_events; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.new_events AS (
	request integer[],
	place integer[],
	source bytea[],
	revision bigint[],
	content_rank bigint[],
	twin_of bytea[],
	candidate oncehook_inbox.candidates,
	lease oncehook_inbox.leases,
	answer oncehook_inbox.answers
);


--
-- Name: new_marks; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.new_marks AS (
	request integer[],
	key bytea[],
	value bytea[],
	expires_at bigint[]
);


--
-- Name: new_quarantine; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.new_quarantine AS (
	source bytea,
	most_entries bigint,
	most_bytes bigint,
	fingerprint bytea[],
	code text[],
	reason bytea[],
	twin_of bytea[],
	bytes bigint[],
	candidate oncehook_inbox.candidates
);


--
-- Name: new_repeats; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.new_repeats AS (
	kept bigint,
	request integer[],
	seq bigint[],
	delivery_id bytea[],
	correlation_id bytea[]
);


--
-- Name: takeovers; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.takeovers AS (
	seq bigint[],
	state text[],
	attempts bigint[],
	lease oncehook_inbox.leases,
	answer oncehook_inbox.answers
);


--
-- Name: add_audit(bigint, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.add_audit(_clock bigint, _action oncehook_inbox.action) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _now bigint := begin_write(_clock);
BEGIN
    INSERT INTO audit (at, actor, reason, action, source, event_id, detail)
    VALUES (_now, _action.actor, _action.reason, _action.action, _action.source, _action.event_id, _action.detail);
END $$;


--
-- Name: add_quarantine(bigint, oncehook_inbox.new_quarantine); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.add_quarantine(_now bigint, _new oncehook_inbox.new_quarantine) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _c candidates := _new.candidate;
    _entry record;
    _used record;
    _oldest bigint := 0;
    _freed bigint;
BEGIN
    PERFORM lock_source('quarantine', _new.source);
    SELECT coalesce(sum(count), 0) AS entries, coalesce(sum(bytes), 0) AS bytes,
           coalesce(sum(count) FILTER (WHERE kind = 'answered'), 0) AS answered_entries,
           coalesce(sum(bytes) FILTER (WHERE kind = 'answered'), 0) AS answered_bytes
    INTO _used FROM tallies WHERE source = _new.source AND kind IN ('refused', 'answered');
    FOR _entry IN
        SELECT unnest(_new.fingerprint) AS fingerprint, unnest(_new.code) AS code, unnest(_new.reason) AS reason,
               unnest(_new.twin_of) AS twin_of, unnest(_new.bytes) AS bytes, unnest(_c.key) AS key,
               unnest(_c.event_id) AS event_id, unnest(_c.event_type) AS event_type, unnest(_c.scope) AS scope,
               unnest(_c.version) AS version, unnest(_c.delivery_id) AS delivery_id, unnest(_c.correlation_id) AS correlation_id,
               unnest(_c.coverage) AS coverage, unnest(_c.content_key) AS content_key, unnest(_c.order_key) AS order_key,
               unnest(_c.order_time) AS order_time, unnest(_c.headers) AS headers, unnest(_c.query) AS query, unnest(_c.body) AS body
    LOOP
        UPDATE quarantine SET count = count + 1, last_at = _now WHERE fingerprint = _entry.fingerprint;
        CONTINUE WHEN FOUND;
        IF _used.answered_entries >= _new.most_entries OR _used.answered_bytes + _entry.bytes > _new.most_bytes THEN
            CONTINUE WHEN _entry.twin_of IS NULL;
            RETURN false;
        END IF;
        WHILE _used.entries >= _new.most_entries OR _used.bytes + _entry.bytes > _new.most_bytes LOOP
            SELECT number, bytes INTO _oldest, _freed FROM quarantine
            WHERE source = _new.source AND number > coalesce(_oldest, 0) AND twin_of IS NULL ORDER BY number LIMIT 1 FOR UPDATE;
            EXIT WHEN NOT FOUND;
            DELETE FROM quarantine WHERE number = _oldest;
            _used.entries := _used.entries - 1;
            _used.bytes := _used.bytes - _freed;
        END LOOP;
        INSERT INTO quarantine (
            count, first_at, last_at, source, bytes, coverage, fingerprint, key, event_id, event_type, scope, version,
            delivery_id, correlation_id, content_key, order_key, order_time, code, reason, twin_of, headers, query, body
        ) VALUES (
            1, _now, _now, _new.source, _entry.bytes, _entry.coverage, _entry.fingerprint, _entry.key, _entry.event_id,
            _entry.event_type, _entry.scope, _entry.version, _entry.delivery_id, _entry.correlation_id, _entry.content_key,
            _entry.order_key, _entry.order_time, _entry.code, _entry.reason, _entry.twin_of, _entry.headers, _entry.query, _entry.body
        );
        _used.entries := _used.entries + 1;
        _used.bytes := _used.bytes + _entry.bytes;
        IF _entry.twin_of IS NOT NULL THEN
            _used.answered_entries := _used.answered_entries + 1;
            _used.answered_bytes := _used.answered_bytes + _entry.bytes;
        END IF;
    END LOOP;
    RETURN true;
END $$;


--
-- Name: add_repeats(bigint, oncehook_inbox.new_repeats, boolean[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.add_repeats(_now bigint, _new oncehook_inbox.new_repeats, _clashed boolean[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _repeat record;
    _latest bigint;
BEGIN
    FOR _repeat IN
        SELECT unnest(_new.request) AS request, unnest(_new.seq) AS seq, unnest(_new.delivery_id) AS delivery_id,
               unnest(_new.correlation_id) AS correlation_id
    LOOP
        CONTINUE WHEN _clashed[_repeat.request];
        SELECT coalesce(max(number), 1) INTO _latest FROM repeats WHERE event = _repeat.seq;
        IF _latest > _new.kept THEN
            DELETE FROM repeats WHERE event = _repeat.seq AND number = _latest;
        END IF;
        INSERT INTO repeats VALUES (_repeat.seq, _latest + 1, _now, _repeat.delivery_id, _repeat.correlation_id);
    END LOOP;
END $$;


--
-- Name: admit(bigint, oncehook_inbox.new_events, oncehook_inbox.new_marks, oncehook_inbox.new_repeats, oncehook_inbox.takeovers, oncehook_inbox.new_quarantine, bigint, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.admit(_clock bigint, _events oncehook_inbox.new_events, _marks oncehook_inbox.new_marks, _repeats oncehook_inbox.new_repeats, _takeovers oncehook_inbox.takeovers, _quarantine oncehook_inbox.new_quarantine, _release bigint, _action oncehook_inbox.action, OUT outcome text, OUT at bigint, OUT seqs bigint[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _clashed boolean;
BEGIN
    IF _takeovers.seq IS NOT NULL THEN
        PERFORM lock_order(_takeovers.seq);
    END IF;
    at := begin_write(_clock);
    seqs := '{}';
    outcome := 'clash';
    -- Leaving this block by an exception undoes it.
    BEGIN
        SELECT a.seqs, a.clashed[1] INTO seqs, _clashed FROM admit_each(at, 1, _events, _marks, _repeats) a;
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
            PERFORM add_audit(at, _action);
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


--
-- Name: admit_each(bigint, integer, oncehook_inbox.new_events, oncehook_inbox.new_marks, oncehook_inbox.new_repeats); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.admit_each(_clock bigint, _requests integer, _events oncehook_inbox.new_events, _marks oncehook_inbox.new_marks, _repeats oncehook_inbox.new_repeats, OUT at bigint, OUT seqs bigint[], OUT clashed boolean[]) RETURNS record
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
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
                seq, source, revision, content_rank, twin_of, key, event_id, event_type, scope, version, delivery_id,
                correlation_id, coverage, content_key, order_time, headers, query, body, answer_status, answer_headers, answer_body
            )
            SELECT seqs[unnest(_places)], unnest(_events.source), unnest(_events.revision), unnest(_events.content_rank),
                   unnest(_events.twin_of), unnest(_c.key), unnest(_c.event_id), unnest(_c.event_type), unnest(_c.scope),
                   unnest(_c.version), unnest(_c.delivery_id), unnest(_c.correlation_id), unnest(_c.coverage),
                   unnest(_c.content_key), unnest(_c.order_time), unnest(_c.headers), unnest(_c.query), unnest(_c.body),
                   unnest(_answer.status), unnest(_answer.headers), unnest(_answer.body)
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
        PERFORM add_repeats(at, _repeats, clashed);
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

    IF _places IS NOT NULL THEN
        INSERT INTO unfinished (
            seq, source, event_type, received_at, forgiven, due_at, lease_token, worker, claimed_at, inline, attempts, state, order_key
        )
        SELECT seqs[place], source, event_type, at, 0, at + coalesce(length, 0), token, worker, at, token IS NOT NULL,
               num_nonnulls(token), CASE WHEN token IS NULL THEN 'accepted' ELSE 'running' END,
               CASE WHEN token IS NULL THEN order_key END
        FROM (
            SELECT unnest(_events.request) AS request, unnest(_places) AS place, unnest(_events.source) AS source,
                   unnest(_c.event_type) AS event_type, unnest(_c.order_key) AS order_key, unnest(_lease.token) AS token,
                   unnest(_lease.length) AS length, unnest(_lease.worker) AS worker
        ) e WHERE NOT clashed[request];
    END IF;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: attempts; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.attempts (
    event bigint NOT NULL,
    number bigint NOT NULL,
    started_at bigint NOT NULL,
    duration bigint,
    next_at bigint,
    http_status integer,
    result text NOT NULL,
    reason bytea,
    worker bytea NOT NULL
);


--
-- Name: attempts_of(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.attempts_of(_seq bigint) RETURNS SETOF oncehook_inbox.attempts
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM attempts WHERE event = _seq ORDER BY number;
END $$;


--
-- Name: backlog(bigint, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.backlog(_clock bigint, _source bytea) RETURNS TABLE(event_type bytea, due_in bigint)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _now bigint := time_now(_clock);
    _from bytea := '';
BEGIN
    LOOP
        SELECT u.event_type, due_at - _now INTO event_type, due_in FROM unfinished u
        WHERE source = _source AND type_key(u.event_type) >= _from AND due_at IS NOT NULL AND NOT inline
        ORDER BY type_key(u.event_type), due_at LIMIT 1;
        EXIT WHEN NOT FOUND;
        RETURN NEXT;
        _from := type_key(event_type) || '\x00'::bytea;
    END LOOP;
END $$;


--
-- Name: begin_write(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.begin_write(_clock bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('synchronous_commit') IN ('off', 'local') THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    IF random() < 1.0 / 256 THEN
        PERFORM fold_tallies();
    END IF;
    RETURN time_now(_clock);
END $$;


--
-- Name: claim(bigint, bytea, bytea[], bigint, bigint, bigint, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.claim(_clock bigint, _source bytea, _types bytea[], _limit bigint, _token bigint, _length bigint, _worker bytea) RETURNS TABLE(seq bigint, received_at bigint, attempt bigint, tries bigint, after_loss boolean, stale boolean, key bytea, event_id bytea, event_type bytea, scope bytea, version bytea, delivery_id bytea, correlation_id bytea, coverage integer, revision bigint, twin_of bytea, headers bytea, query bytea, body bytea)
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
#variable_conflict use_column
DECLARE
    _room constant bigint := 128 * 1024;
    _now bigint;
    _seqs bigint[];
    _lost bigint[] := '{}';
    _due record;
BEGIN
    IF EXISTS (SELECT FROM unfinished WHERE source = _source AND order_key IS NOT NULL) THEN
        PERFORM lock_source('order', _source);
        _now := begin_write(_clock);
        _seqs := lock_due_in_order(_now, _source, _types, _limit);
        _lost := record_losses(_now, _seqs);
    ELSE
        _now := begin_write(_clock);
        _due := lock_due(_now, _source, _types, _limit, false);
        _seqs := _due.seqs;
        IF _due.any_running THEN
            _lost := record_losses(_now, _seqs);
        END IF;
    END IF;
    IF _seqs = '{}' THEN
        RETURN;
    END IF;
    RETURN QUERY
    WITH leased AS (
        UPDATE unfinished
        SET state = 'running', attempts = attempts + 1, due_at = _now + _length, lease_token = _token, worker = _worker, claimed_at = _now
        WHERE seq = ANY (_seqs)
        RETURNING seq, received_at, attempts, forgiven, order_key
    )
    SELECT l.seq, received_at, attempts, attempts - forgiven, l.seq = ANY (_lost),
           order_time IS NOT NULL AND coalesce((SELECT latest > order_time FROM order_keys o WHERE o.key = order_key), false),
           key, event_id, event_type, scope, version, delivery_id, correlation_id, coverage, revision, twin_of,
           CASE WHEN is_small THEN headers END, CASE WHEN is_small THEN query END, CASE WHEN is_small THEN body END
    FROM leased l, LATERAL (
        SELECT *, length(headers) + length(body) <= _room / cardinality(_seqs) AS is_small FROM events WHERE seq = l.seq LIMIT 1
    ) e
    ORDER BY array_position(_seqs, l.seq);
END $$;


--
-- Name: contents(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.contents(_seqs bigint[]) RETURNS TABLE(seq bigint, headers bytea, query bytea, body bytea)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT e.seq, e.headers, e.query, e.body FROM events e WHERE e.seq = ANY (_seqs) AND exact_digest IS NULL ORDER BY 1;
END $$;


--
-- Name: counts(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.counts() RETURNS TABLE(source bytea, state text, count bigint)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY
    SELECT t.source, CASE WHEN kind NOT IN ('refused', 'answered') THEN kind END, sum(t.count)::bigint
    FROM tallies t GROUP BY 1, 2;
END $$;


--
-- Name: delete_marks(bigint, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_marks(_clock bigint, _age bigint, _limit bigint, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _before bigint := begin_write(_clock) - _age;
BEGIN
    DELETE FROM marks WHERE key = ANY (ARRAY(SELECT key FROM marks WHERE expires_at < _before LIMIT _limit FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;


--
-- Name: delete_order_keys(bigint, bytea, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_order_keys(_clock bigint, _source bytea, _age bigint, _limit bigint, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _before bigint := begin_write(_clock) - _age;
BEGIN
    DELETE FROM order_keys WHERE key = ANY (ARRAY(
        SELECT key FROM order_keys WHERE source = _source AND handled_at < _before LIMIT _limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;


--
-- Name: delete_part(bigint, text, bigint[], boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_part(_clock bigint, _part text, _seqs bigint[], _unfinished boolean, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _ended record;
BEGIN
    PERFORM begin_write(_clock);
    IF _part = 'attempts' THEN
        _seqs := lock_those_that_may_go(_seqs, _unfinished);
        DELETE FROM attempts WHERE event = ANY (_seqs);
        GET DIAGNOSTICS count = ROW_COUNT;
        RETURN;
    END IF;
    -- An id's revisions go together or not at all.
    _seqs := with_revisions(_seqs);
    PERFORM lock_events(_seqs);
    _seqs := with_revisions(_seqs);
    _seqs := ARRAY(
        -- Without the OFFSET, the planner may read the whole index of keys to save a sort.
        SELECT unnest(array_agg(seq)) FROM (SELECT seq, key, state FROM records WHERE seq = ANY (_seqs) OFFSET 0) revisions
        GROUP BY key HAVING bool_and(may_go(state, _unfinished))
    );
    count := cardinality(_seqs);
    DELETE FROM attempts WHERE event = ANY (_seqs);
    DELETE FROM events WHERE seq = ANY (_seqs);
    DELETE FROM repeats WHERE event = ANY (_seqs);
    DELETE FROM finished WHERE seq = ANY (_seqs);
    FOR _ended IN DELETE FROM unfinished WHERE seq = ANY (_seqs) RETURNING source, order_key LOOP
        PERFORM unpark(_ended.source, _ended.order_key);
    END LOOP;
END $$;


--
-- Name: delete_quarantine(bigint, bytea, bigint, boolean, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_quarantine(_clock bigint, _source bytea, _age bigint, _answered boolean, _limit bigint, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _before bigint := begin_write(_clock) - _age;
BEGIN
    DELETE FROM quarantine WHERE number = ANY (ARRAY(
        SELECT number FROM quarantine WHERE source = _source AND last_at < _before AND (_answered OR twin_of IS NULL)
        LIMIT _limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;


--
-- Name: drop_content(bigint, oncehook_inbox.digests, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.drop_content(_clock bigint, _digests oncehook_inbox.digests, _unfinished boolean, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    count := swap_for_digests(begin_write(_clock), lock_those_that_may_go(_digests.seq, _unfinished), _digests);
END $$;


--
-- Name: erase(bigint, bigint[], oncehook_inbox.digests, bytea, bytea, bytea, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.erase(_clock bigint, _seqs bigint[], _digests oncehook_inbox.digests, _key bytea, _source bytea, _event_id bytea, _action oncehook_inbox.action) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _now bigint := begin_write(_clock);
    _inline bigint[];
BEGIN
    PERFORM lock_events(_seqs);
    PERFORM swap_for_digests(_now, _digests.seq, _digests);
    _inline := ARRAY(SELECT seq FROM progress WHERE seq = ANY (_seqs) AND inline);
    UPDATE events SET answer_headers = NULL, answer_body = NULL WHERE seq = ANY (_inline);
    DELETE FROM quarantine WHERE key = _key;
    DELETE FROM quarantine WHERE source = _source AND twin_of = _event_id;
    PERFORM add_audit(_now, _action);
END $$;


--
-- Name: expired(bigint, bytea, text, bigint, boolean, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.expired(_clock bigint, _source bytea, _part text, _age bigint, _unfinished boolean, _from bigint, _rows bigint) RETURNS TABLE(seq bigint, bytes bigint, is_old boolean, has_expired boolean)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
#variable_conflict use_column
DECLARE
    _before bigint := time_now(_clock) - _age;
    _seqs bigint[];
BEGIN
    IF _part = 'content' THEN
        _seqs := ARRAY(
            (SELECT seq FROM finished WHERE seq >= _from AND has_content ORDER BY seq LIMIT _rows)
            UNION ALL
            (SELECT seq FROM unfinished WHERE seq >= _from AND _unfinished ORDER BY seq LIMIT _rows)
            ORDER BY 1 LIMIT _rows
        );
    ELSIF _part = 'attempts' THEN
        _seqs := ARRAY(SELECT DISTINCT event FROM attempts WHERE event >= _from ORDER BY event LIMIT _rows);
    ELSE
        _seqs := ARRAY(SELECT seq FROM events WHERE seq >= _from ORDER BY seq LIMIT _rows);
    END IF;
    RETURN QUERY
    SELECT seq, CASE WHEN goes AND _part <> 'attempts' THEN (SELECT coalesce(length(body), 0)::bigint FROM events WHERE seq = p.seq) ELSE 0 END,
           received_at < _before, goes
    FROM (
        SELECT *, source = _source AND coalesce(finished_at, received_at) < _before AND may_go(state, _unfinished) AND (
            _part <> 'whole' OR (
                SELECT bool_and(coalesce(finished_at, received_at) < _before AND may_go(state, _unfinished))
                FROM records WHERE key = (SELECT key FROM events WHERE seq = one.seq)
            )
        ) AS goes
        FROM progress one WHERE seq = ANY (_seqs) OFFSET 0
    ) p ORDER BY seq;
END $$;


--
-- Name: finish(bigint, bigint[], bigint[], oncehook_inbox.endings); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.finish(_clock bigint, _seqs bigint[], _ending_of bigint[], _e oncehook_inbox.endings, OUT held bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _answer answers := _e.answer;
    _now bigint;
    _in_order bigint[];
    _ended record;
BEGIN
    IF _answer.status IS NULL THEN
        PERFORM lock_order(_seqs);
    ELSE
        PERFORM lock_events(_seqs);
    END IF;
    _now := begin_write(_clock);
    -- Setting up a statement costs as much as running it for a small batch, so each kind has its own.
    IF true = ANY (_e.is_final) THEN
        WITH ended AS (
            DELETE FROM unfinished
            WHERE seq = ANY (_seqs) AND lease_token = _e.token[_ending_of[width_bucket(seq, _seqs)]]
                AND _e.is_final[_ending_of[width_bucket(seq, _seqs)]]
            RETURNING *, _ending_of[width_bucket(seq, _seqs)] AS n
        ), moved AS (
            INSERT INTO finished SELECT seq, received_at, attempts, _now, inline, true, _e.state[n], source, order_key FROM ended
        ), recorded AS (
            INSERT INTO attempts
            SELECT seq, attempts, claimed_at, greatest(_now - claimed_at, 0), NULL, _e.http_status[n], _e.result[n], _e.reason[n], worker
            FROM ended
        )
        SELECT array_agg(seq), array_agg(seq) FILTER (WHERE order_key IS NOT NULL) INTO held, _in_order FROM ended;
    END IF;
    IF false = ANY (_e.is_final) THEN
        WITH ended AS (
            UPDATE unfinished
            SET (state, due_at, forgiven, lease_token) = (
                SELECT _e.state[n], _now + _e.retry_in[n], forgiven + (_e.result[n] = 'handed_back')::integer, NULL::bigint
                FROM (SELECT _ending_of[width_bucket(seq, _seqs)] AS n) ending
            )
            WHERE seq = ANY (_seqs) AND lease_token = _e.token[_ending_of[width_bucket(seq, _seqs)]]
            RETURNING *, _ending_of[width_bucket(seq, _seqs)] AS n
        ), recorded AS (
            INSERT INTO attempts
            SELECT seq, attempts, claimed_at, greatest(_now - claimed_at, 0), due_at, _e.http_status[n], _e.result[n], _e.reason[n], worker
            FROM ended
        )
        SELECT held || array_agg(seq), _in_order || array_agg(seq) FILTER (WHERE order_key IS NOT NULL) INTO held, _in_order FROM ended;
    END IF;
    held := coalesce(held, '{}');

    IF _answer.status IS NOT NULL THEN
        UPDATE events SET (answer_status, answer_headers, answer_body) = (
            SELECT _answer.status[n], _answer.headers[n], _answer.body[n] FROM (SELECT _ending_of[width_bucket(seq, _seqs)] AS n) ending
        )
        WHERE seq = ANY (held) AND _answer.status[_ending_of[width_bucket(seq, _seqs)]] IS NOT NULL;
    END IF;
    IF _in_order IS NOT NULL THEN
        FOR _ended IN SELECT * FROM progress WHERE seq = ANY (_in_order) LOOP
            IF _ended.state = 'delivered' THEN
                INSERT INTO order_keys
                SELECT _ended.order_key, source, order_time, _now FROM events WHERE seq = _ended.seq AND order_time IS NOT NULL
                ON CONFLICT (key) DO UPDATE SET latest = greatest(order_keys.latest, excluded.latest), handled_at = _now;
            END IF;
            PERFORM unpark(_ended.source, _ended.order_key);
        END LOOP;
    END IF;
END $$;


--
-- Name: fold_tallies(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.fold_tallies() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF pg_try_advisory_xact_lock(lock_class('tallies'), 0) THEN
        WITH folded AS (DELETE FROM tallies RETURNING *)
        INSERT INTO tallies SELECT source, kind, sum(count), sum(bytes) FROM folded GROUP BY 1, 2;
    END IF;
END $$;


--
-- Name: audit; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.audit (
    number bigint NOT NULL,
    at bigint NOT NULL,
    actor bytea NOT NULL,
    reason bytea NOT NULL,
    action bytea NOT NULL,
    source bytea,
    event_id bytea,
    detail bytea
);


--
-- Name: list_audit(bigint[], bigint, oncehook_inbox.conditions); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_audit(_places bigint[], _limit bigint, _c oncehook_inbox.conditions) RETURNS SETOF oncehook_inbox.audit
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM audit WHERE number = ANY (_places) AND (_c.source IS NULL OR source = _c.source)
        AND at >= _c.since AND at < _c.until AND (_c.search IS NULL OR event_id = _c.search)
    ORDER BY number DESC LIMIT _limit;
END $$;


--
-- Name: events; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.events (
    seq bigint NOT NULL,
    revision bigint NOT NULL,
    content_rank bigint NOT NULL,
    coverage integer NOT NULL,
    answer_status integer,
    key bytea NOT NULL,
    source bytea NOT NULL,
    event_id bytea NOT NULL,
    event_type bytea NOT NULL,
    scope bytea,
    version bytea,
    delivery_id bytea,
    correlation_id bytea NOT NULL,
    content_key bytea,
    twin_of bytea,
    order_time bytea,
    exact_digest bytea,
    canonical_digest bytea,
    answer_headers bytea,
    answer_body bytea,
    headers bytea,
    query bytea,
    body bytea
);
ALTER TABLE ONLY oncehook_inbox.events ALTER COLUMN body SET COMPRESSION lz4;


--
-- Name: finished; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.finished (
    seq bigint NOT NULL,
    received_at bigint NOT NULL,
    attempts bigint NOT NULL,
    finished_at bigint NOT NULL,
    inline boolean NOT NULL,
    has_content boolean NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    source bytea NOT NULL,
    order_key bytea
);


--
-- Name: unfinished; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.unfinished (
    seq bigint NOT NULL,
    received_at bigint NOT NULL,
    attempts bigint NOT NULL,
    forgiven bigint NOT NULL,
    due_at bigint,
    lease_token bigint,
    claimed_at bigint,
    inline boolean NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    source bytea NOT NULL,
    event_type bytea NOT NULL,
    order_key bytea,
    worker bytea
)
WITH (vacuum_truncate='false', vacuum_index_cleanup='on');


--
-- Name: progress; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.progress AS
 SELECT unfinished.seq,
    unfinished.source,
    unfinished.state,
    unfinished.inline,
    unfinished.attempts,
    unfinished.received_at,
    unfinished.due_at,
    NULL::bigint AS finished_at,
    unfinished.order_key
   FROM oncehook_inbox.unfinished
UNION ALL
 SELECT finished.seq,
    finished.source,
    finished.state,
    finished.inline,
    finished.attempts,
    finished.received_at,
    NULL::bigint AS due_at,
    finished.finished_at,
    finished.order_key
   FROM oncehook_inbox.finished;


--
-- Name: records; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.records AS
 SELECT e.seq,
    e.key,
    e.source,
    e.event_id,
    e.revision,
    e.event_type,
    e.scope,
    e.version,
    e.delivery_id,
    e.correlation_id,
    e.coverage,
    e.content_key,
    e.content_rank,
    e.twin_of,
    e.exact_digest,
    e.canonical_digest,
    e.answer_status,
    p.state,
    p.inline,
    p.attempts,
    p.received_at,
    p.due_at,
    p.finished_at
   FROM oncehook_inbox.events e,
    LATERAL ( SELECT progress.seq,
            progress.source,
            progress.state,
            progress.inline,
            progress.attempts,
            progress.received_at,
            progress.due_at,
            progress.finished_at,
            progress.order_key
           FROM oncehook_inbox.progress
          WHERE (progress.seq = e.seq)
         LIMIT 1) p;


--
-- Name: list_events(bigint[], bigint, oncehook_inbox.conditions); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_events(_places bigint[], _limit bigint, _c oncehook_inbox.conditions) RETURNS SETOF oncehook_inbox.records
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY
    SELECT r.* FROM unnest(_places) place, LATERAL (
        SELECT * FROM records WHERE seq = place AND (_c.source IS NULL OR source = _c.source)
            AND (_c.state IS NULL OR state = _c.state) AND (_c.event_type IS NULL OR event_type LIKE _c.event_type)
            AND received_at >= _c.since AND received_at < _c.until
            AND (_c.search IS NULL OR _c.search IN (event_id, delivery_id, correlation_id) OR (
                SELECT bool_or(_c.search IN (delivery_id, correlation_id)) FROM repeats WHERE event = place
            ))
        LIMIT 1
    ) r LIMIT _limit;
END $$;


--
-- Name: quarantine; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.quarantine (
    number bigint NOT NULL,
    count bigint NOT NULL,
    first_at bigint NOT NULL,
    last_at bigint NOT NULL,
    bytes bigint NOT NULL,
    coverage integer NOT NULL,
    fingerprint bytea NOT NULL,
    key bytea NOT NULL,
    source bytea NOT NULL,
    event_id bytea NOT NULL,
    event_type bytea NOT NULL,
    scope bytea,
    version bytea,
    delivery_id bytea,
    correlation_id bytea NOT NULL,
    content_key bytea,
    order_key bytea,
    order_time bytea,
    code text NOT NULL,
    reason bytea NOT NULL,
    twin_of bytea,
    headers bytea NOT NULL,
    query bytea,
    body bytea NOT NULL
);


--
-- Name: quarantine_records; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.quarantine_records AS
 SELECT quarantine.number,
    quarantine.key,
    quarantine.source,
    quarantine.event_id,
    quarantine.event_type,
    quarantine.scope,
    quarantine.version,
    quarantine.delivery_id,
    quarantine.correlation_id,
    quarantine.coverage,
    quarantine.code,
    quarantine.reason,
    quarantine.twin_of,
    quarantine.count,
    quarantine.first_at,
    quarantine.last_at
   FROM oncehook_inbox.quarantine;


--
-- Name: list_quarantine(bigint[], bigint, oncehook_inbox.conditions); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_quarantine(_places bigint[], _limit bigint, _c oncehook_inbox.conditions) RETURNS SETOF oncehook_inbox.quarantine_records
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY
    SELECT * FROM quarantine_records WHERE number = ANY (_places) AND (_c.source IS NULL OR source = _c.source)
        AND (_c.event_type IS NULL OR event_type LIKE _c.event_type) AND last_at >= _c.since AND first_at < _c.until
        AND (_c.search IS NULL OR _c.search IN (event_id, delivery_id, correlation_id))
    ORDER BY number DESC LIMIT _limit;
END $$;


--
-- Name: sources; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.sources (
    name bytea NOT NULL,
    content_rule bytea NOT NULL,
    key_floor bigint NOT NULL
);


--
-- Name: list_sources(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_sources() RETURNS SETOF oncehook_inbox.sources
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM sources ORDER BY name;
END $$;


--
-- Name: lock_class(text); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_class(name text) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN hashtext(('oncehook_inbox '::text || name));


--
-- Name: lock_due(bigint, bytea, bytea[], bigint, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_due(_now bigint, _source bytea, _types bytea[], _limit bigint, _with_order_keys boolean, OUT seqs bigint[], OUT any_running boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    _shares bigint[] := ARRAY[_limit];
BEGIN
    -- Each type's share is settled first, so that no row is locked only to be left.
    IF cardinality(_types) > 1 THEN
        SELECT array_agg(wanted), array_agg(share) INTO _types, _shares FROM (
            SELECT wanted, count(*) AS share FROM (
                SELECT wanted FROM unnest(_types) wanted, LATERAL (
                    SELECT due_at, seq FROM unfinished
                    WHERE source = _source AND type_key(event_type) = type_key(wanted) AND due_at <= _now AND NOT inline
                    ORDER BY due_at, seq LIMIT _limit
                ) due ORDER BY due_at, seq LIMIT _limit
            ) longest GROUP BY wanted
        ) shares;
    END IF;
    SELECT coalesce(array_agg(seq ORDER BY due_at, seq), '{}'), bool_or(state = 'running') INTO seqs, any_running
    FROM (SELECT unnest(_types) AS wanted, unnest(_shares) AS share) t, LATERAL (
        SELECT due_at, seq, state FROM unfinished
        WHERE source = _source AND type_key(event_type) = type_key(wanted) AND due_at <= _now AND NOT inline
            AND (_with_order_keys OR order_key IS NULL)
        ORDER BY due_at, seq LIMIT share FOR UPDATE SKIP LOCKED
    ) due;
END $$;


--
-- Name: lock_due_in_order(bigint, bytea, bytea[], bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_due_in_order(_now bigint, _source bytea, _types bytea[], _limit bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- Bounds one claim's time when many due events must wait for their key.
    _most_parked constant integer := 500;
    _parked integer := 0;
    _picked bigint[];
    _keys bytea[];
    _to_park bigint[];
    _seq bigint;
    _due unfinished;
BEGIN
    LOOP
        SELECT '{}', '{}', '{}' INTO _picked, _keys, _to_park;
        FOREACH _seq IN ARRAY (lock_due(_now, _source, _types, _limit, true)).seqs LOOP
            SELECT * INTO _due FROM unfinished WHERE seq = _seq;
            IF _due.state <> 'running' AND (_due.order_key = ANY (_keys) OR EXISTS (
                SELECT FROM unfinished WHERE source = _source AND order_key = _due.order_key AND standing(state, due_at) = 1
            )) THEN
                _to_park := _to_park || _seq;
            ELSE
                _picked := _picked || _seq;
                _keys := _keys || _due.order_key;
            END IF;
        END LOOP;
        EXIT WHEN _to_park = '{}';
        UPDATE unfinished SET due_at = NULL WHERE seq = ANY (_to_park);
        _parked := _parked + cardinality(_to_park);
        EXIT WHEN _parked >= _most_parked;
    END LOOP;
    RETURN _picked;
END $$;


--
-- Name: lock_events(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_events(_seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM lock_order(_seqs);
    PERFORM FROM events WHERE seq = ANY (_seqs) ORDER BY seq FOR NO KEY UPDATE;
    PERFORM FROM unfinished WHERE seq = ANY (_seqs) ORDER BY seq FOR UPDATE;
END $$;


--
-- Name: lock_order(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_order(_seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _source bytea;
BEGIN
    -- A plain IS NOT NULL would let the planner read all of `unfinished_in_order`.
    FOR _source IN SELECT DISTINCT source FROM unfinished WHERE seq = ANY (_seqs) AND num_nonnulls(order_key) = 1 ORDER BY 1 LOOP
        PERFORM lock_source('order', _source);
    END LOOP;
END $$;


--
-- Name: lock_source(text, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_source(name text, source bytea) RETURNS void
    LANGUAGE sql
    RETURN pg_advisory_xact_lock(oncehook_inbox.lock_class(name), hashtext(encode(source, 'hex'::text)));


--
-- Name: lock_those_that_may_go(bigint[], boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_those_that_may_go(_seqs bigint[], _unfinished boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM lock_events(_seqs);
    RETURN ARRAY(SELECT seq FROM progress WHERE seq = ANY (_seqs) AND may_go(state, _unfinished));
END $$;


--
-- Name: lookup(bigint, bytea[], bytea[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lookup(_clock bigint, _events bytea[], _content_keys bytea[], _marks bytea[]) RETURNS TABLE(mark bytea, mark_value bytea, as_twin boolean, event oncehook_inbox.records, lease_is_live boolean, answer_headers bytea, answer_body bytea, headers bytea, query bytea, body bytea)
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _now bigint := time_now(_clock);
BEGIN
    FOR mark, mark_value IN SELECT key, value FROM marks WHERE key = ANY (_marks) LOOP
        RETURN NEXT;
    END LOOP;
    RETURN QUERY
    SELECT NULL::bytea, NULL::bytea, false, r.*::records, r.state = 'running' AND r.due_at > _now, e.*
    FROM records r, LATERAL (SELECT e.answer_headers, e.answer_body, e.headers, e.query, e.body FROM events e WHERE seq = r.seq LIMIT 1) e
    WHERE r.key = ANY (_events) ORDER BY r.revision;
    RETURN QUERY
    SELECT NULL::bytea, NULL::bytea, true, r.*::records, r.state = 'running' AND r.due_at > _now, e.*, NULL::bytea, NULL::bytea, NULL::bytea
    FROM records r, LATERAL (SELECT e.answer_headers, e.answer_body FROM events e WHERE seq = r.seq LIMIT 1) e
    WHERE r.content_key = ANY (_content_keys) ORDER BY r.content_rank;
END $$;


--
-- Name: may_go(text, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.may_go(state text, unfinished_too boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((state = 'delivered'::text) OR (unfinished_too AND (state <> 'running'::text)));


--
-- Name: places(text, text, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.places(_table text, _state text, _from bigint, _rows bigint, OUT places bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    IF _table = 'quarantine' THEN
        places := ARRAY(SELECT number FROM quarantine WHERE number <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSIF _table = 'audit' THEN
        places := ARRAY(SELECT number FROM audit WHERE number <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSIF _state IS NULL THEN
        places := ARRAY(SELECT seq FROM events WHERE seq <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSIF _state = 'accepted' THEN
        places := ARRAY(SELECT seq FROM unfinished WHERE seq <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSIF _state = 'delivered' THEN
        places := ARRAY(SELECT seq FROM finished WHERE seq <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSE
        places := ARRAY(
            (SELECT seq FROM unfinished WHERE state <> 'accepted' AND state = _state AND seq <= _from ORDER BY 1 DESC LIMIT _rows)
            UNION ALL
            (SELECT seq FROM finished WHERE state <> 'delivered' AND state = _state AND seq <= _from ORDER BY 1 DESC LIMIT _rows)
            ORDER BY 1 DESC LIMIT _rows
        );
    END IF;
END $$;


--
-- Name: probe(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.probe(_clock bigint, OUT version integer) RETURNS integer
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    PERFORM begin_write(_clock);
    UPDATE format f SET probes = probes + 1 RETURNING f.version INTO version;
END $$;


--
-- Name: quarantine_entry(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.quarantine_entry(_number bigint) RETURNS SETOF oncehook_inbox.quarantine
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM quarantine WHERE number = _number;
END $$;


--
-- Name: quarantine_of(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.quarantine_of(_key bytea) RETURNS SETOF oncehook_inbox.quarantine_records
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM quarantine_records WHERE key = _key ORDER BY number;
END $$;


--
-- Name: record_losses(bigint, bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.record_losses(_now bigint, _seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _lost bigint[];
BEGIN
    WITH lost AS (
        INSERT INTO attempts (event, number, started_at, result, next_at, worker)
        SELECT seq, attempts, claimed_at, 'lost', _now, worker FROM unfinished
        WHERE seq = ANY (_seqs) AND lease_token IS NOT NULL
        RETURNING event
    )
    SELECT ARRAY(SELECT event FROM lost) INTO _lost;
    RETURN _lost;
END $$;


--
-- Name: remember(bigint, bytea, bytea, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.remember(_clock bigint, _name bytea, _content_rule bytea, _key_floor bigint) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    PERFORM begin_write(_clock);
    INSERT INTO sources VALUES (_name, _content_rule, _key_floor)
    ON CONFLICT (name) DO UPDATE SET content_rule = _content_rule, key_floor = _key_floor;
END $$;


--
-- Name: renew(bigint, bigint[], bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.renew(_clock bigint, _seqs bigint[], _token bigint, _length bigint, OUT renewed bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _now bigint := begin_write(_clock);
BEGIN
    UPDATE unfinished SET due_at = _now + _length WHERE seq = ANY (_seqs) AND lease_token = _token;
    GET DIAGNOSTICS renewed = ROW_COUNT;
END $$;


--
-- Name: repeats; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.repeats (
    event bigint NOT NULL,
    number bigint NOT NULL,
    at bigint NOT NULL,
    delivery_id bytea,
    correlation_id bytea NOT NULL
);


--
-- Name: repeats_of(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.repeats_of(_seq bigint) RETURNS SETOF oncehook_inbox.repeats
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM repeats WHERE event = _seq ORDER BY number;
END $$;


--
-- Name: retry(bigint, bigint[], text, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.retry(_clock bigint, _seqs bigint[], _only_in text, _action oncehook_inbox.action, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
DECLARE
    _now bigint := begin_write(_clock);
    _retried bigint[];
    _inline bigint[];
BEGIN
    PERFORM lock_events(_seqs);
    IF _only_in IS NOT NULL THEN
        _seqs := ARRAY(SELECT seq FROM progress WHERE seq = ANY (_seqs) AND state = _only_in);
    END IF;
    WITH reopened AS (DELETE FROM finished WHERE seq = ANY (_seqs) AND has_content RETURNING *)
    INSERT INTO unfinished (seq, received_at, attempts, forgiven, inline, state, source, order_key, event_type)
    SELECT seq, received_at, attempts, 0, inline, 'retrying', source, order_key, (SELECT event_type FROM events WHERE seq = r.seq)
    FROM reopened r;
    WITH retried AS (
        UPDATE unfinished
        SET state = CASE attempts WHEN 0 THEN 'accepted' ELSE 'retrying' END, due_at = CASE WHEN NOT inline THEN _now END,
            forgiven = attempts
        WHERE seq = ANY (_seqs) AND lease_token IS NULL
        RETURNING seq, inline
    )
    SELECT array_agg(seq), array_agg(seq) FILTER (WHERE inline) INTO _retried, _inline FROM retried;
    UPDATE events SET answer_status = NULL, answer_headers = NULL, answer_body = NULL WHERE seq = ANY (_inline);
    count := coalesce(cardinality(_retried), 0);
    IF count > 0 THEN
        PERFORM add_audit(_now, _action);
    END IF;
END $$;


--
-- Name: revisions_of(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.revisions_of(_key bytea) RETURNS SETOF oncehook_inbox.records
    LANGUAGE plpgsql STABLE
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_hashagg TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '5000'
    AS $$
BEGIN
    RETURN QUERY SELECT * FROM records WHERE key = _key ORDER BY revision;
END $$;


--
-- Name: standing(text, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.standing(state text, due_at bigint) RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (state = 'running'::text) THEN 1 WHEN (due_at IS NULL) THEN 2 ELSE 0 END;


--
-- Name: FUNCTION standing(state text, due_at bigint); Type: COMMENT; Schema: oncehook_inbox; Owner: -
--

COMMENT ON FUNCTION oncehook_inbox.standing(state text, due_at bigint) IS 'Among the events of one ordering key: 1 is running, 2 is parked, 0 is neither.';


--
-- Name: swap_for_digests(bigint, bigint[], oncehook_inbox.digests); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.swap_for_digests(_now bigint, _seqs bigint[], _digests oncehook_inbox.digests) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    _count bigint;
    _ended record;
BEGIN
    UPDATE events
    SET exact_digest = _digests.exact[array_position(_digests.seq, seq)],
        canonical_digest = _digests.canonical[array_position(_digests.seq, seq)], headers = NULL, query = NULL, body = NULL
    WHERE seq = ANY (_seqs) AND exact_digest IS NULL;
    GET DIAGNOSTICS _count = ROW_COUNT;
    UPDATE finished SET has_content = false WHERE seq = ANY (_seqs) AND has_content;
    PERFORM record_losses(_now, _seqs);
    FOR _ended IN
        WITH over AS (DELETE FROM unfinished WHERE seq = ANY (_seqs) RETURNING *)
        INSERT INTO finished SELECT seq, received_at, attempts, _now, inline, false, 'terminal_failure', source, order_key FROM over
        RETURNING source, order_key
    LOOP
        PERFORM unpark(_ended.source, _ended.order_key);
    END LOOP;
    RETURN _count;
END $$;


--
-- Name: take_over(bigint, oncehook_inbox.takeovers); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.take_over(_now bigint, _new oncehook_inbox.takeovers) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
        SELECT * INTO _was FROM unfinished WHERE seq = _next.seq FOR UPDATE;
        IF NOT FOUND OR (_was.state, _was.attempts) <> (_next.state, _next.attempts)
            OR (_was.state = 'running' AND _was.due_at > _now) THEN
            RETURN false;
        END IF;
        PERFORM record_losses(_now, ARRAY[_next.seq]);
        _inline := _next.token IS NOT NULL;
        UPDATE unfinished
        SET state = CASE WHEN _inline THEN 'running' ELSE 'accepted' END, due_at = _now + coalesce(_next.length, 0),
            inline = _inline, attempts = attempts + _inline::integer, forgiven = attempts,
            order_key = CASE WHEN NOT _inline THEN order_key END, lease_token = _next.token, worker = _next.worker, claimed_at = _now
        WHERE seq = _next.seq;
        PERFORM unpark(_was.source, _was.order_key);
    END LOOP;
    RETURN true;
END $$;


--
-- Name: tally_events(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.tally_events() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO oncehook_inbox.tallies SELECT source, state, count(*) FROM added GROUP BY 1, 2;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO oncehook_inbox.tallies SELECT source, state, -count(*) FROM removed GROUP BY 1, 2;
    ELSE
        INSERT INTO oncehook_inbox.tallies
        SELECT source, state, sum(change)
        FROM (SELECT source, state, 1 AS change FROM added UNION ALL SELECT source, state, -1 FROM removed) changes
        GROUP BY 1, 2 HAVING sum(change) <> 0;
    END IF;
    RETURN NULL;
END $$;


--
-- Name: tally_quarantine(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.tally_quarantine() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
DECLARE
    _sign integer := CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
BEGIN
    INSERT INTO oncehook_inbox.tallies
    SELECT source, CASE WHEN twin_of IS NULL THEN 'refused' ELSE 'answered' END, _sign * count(*), _sign * sum(bytes)
    FROM changed GROUP BY 1, 2;
    RETURN NULL;
END $$;


--
-- Name: time_now(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.time_now(manual bigint) RETURNS bigint
    LANGUAGE sql
    RETURN COALESCE(manual, (floor((date_part('epoch'::text, clock_timestamp()) * (1000)::double precision)))::bigint);


--
-- Name: type_key(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.type_key(event_type bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (length(event_type) <= 256) THEN event_type ELSE sha256(event_type) END;


--
-- Name: unpark(bytea, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.unpark(_source bytea, _order_key bytea) RETURNS void
    LANGUAGE plpgsql STRICT
    AS $$
DECLARE
    _seq bigint;
    _type bytea;
    _from bytea := '';
BEGIN
    LOOP
        SELECT seq, type_key(event_type) INTO _seq, _type FROM unfinished
        WHERE source = _source AND order_key = _order_key AND standing(state, due_at) = 2 AND type_key(event_type) >= _from
        ORDER BY type_key(event_type), seq LIMIT 1;
        EXIT WHEN NOT FOUND;
        UPDATE unfinished SET due_at = received_at WHERE seq = _seq;
        _from := _type || '\x00'::bytea;
    END LOOP;
END $$;


--
-- Name: with_revisions(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.with_revisions(_seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(SELECT seq FROM events WHERE key = ANY (ARRAY(SELECT key FROM events WHERE seq = ANY (_seqs))));
END $$;


--
-- Name: audit_number_seq; Type: SEQUENCE; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE oncehook_inbox.audit ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncehook_inbox.audit_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: event_seq; Type: SEQUENCE; Schema: oncehook_inbox; Owner: -
--

CREATE SEQUENCE oncehook_inbox.event_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: format; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.format (
    version integer NOT NULL,
    probes bigint NOT NULL
);


--
-- Name: marks; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.marks (
    key bytea NOT NULL,
    value bytea NOT NULL,
    expires_at bigint NOT NULL
);


--
-- Name: order_keys; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.order_keys (
    key bytea NOT NULL,
    source bytea NOT NULL,
    latest bytea NOT NULL,
    handled_at bigint NOT NULL
);


--
-- Name: quarantine_number_seq; Type: SEQUENCE; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE oncehook_inbox.quarantine ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncehook_inbox.quarantine_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tallies; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.tallies (
    source bytea NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    count bigint NOT NULL,
    bytes bigint DEFAULT 0 NOT NULL
)
WITH (vacuum_truncate='false');

ALTER TABLE ONLY oncehook_inbox.tallies REPLICA IDENTITY FULL;


--
-- Data for Name: attempts; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.attempts (event, number, started_at, duration, next_at, http_status, result, reason, worker) FROM stdin;
1	1	1798623058101	22	\N	\N	succeeded	\N	\\x776f726b6572
3	1	1798623058132	8	\N	400	rejected	\\x746865206170706c69636174696f6e20616e73776572656420343030204261642052657175657374	\\x776f726b6572
4	1	1798623058146	13	\N	\N	succeeded	\N	\\x776f726b6572
6	1	1798623058161	7	\N	400	rejected	\\x746865206170706c69636174696f6e20616e73776572656420343030204261642052657175657374	\\x776f726b6572
7	1	1798623058176	7	\N	\N	succeeded	\N	\\x776f726b6572
9	1	1798623058186	4	\N	400	rejected	\\x746865206170706c69636174696f6e20616e73776572656420343030204261642052657175657374	\\x776f726b6572
10	1	1798623058191	6	\N	\N	succeeded	\N	\\x776f726b6572
12	1	1798623058200	17	\N	400	rejected	\\x746865206170706c69636174696f6e20616e73776572656420343030204261642052657175657374	\\x776f726b6572
13	1	1798623058217	47	\N	\N	succeeded	\N	\\x776f726b6572
16	1	1798623058697	64	1798623064127	500	failed	\\x746865206170706c69636174696f6e20616e7377657265642035303020496e7465726e616c20536572766572204572726f72	\\x776f726b6572
\.


--
-- Data for Name: audit; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.audit (number, at, actor, reason, action, source, event_id, detail) FROM stdin;
1	1798623058395	\\x6f6e2d63616c6c	\\x6e6f6e6520676976656e	\\x6572617365	\\x737472697065	\\x657261736564	\N
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.events (seq, revision, content_rank, coverage, answer_status, key, source, event_id, event_type, scope, version, delivery_id, correlation_id, content_key, twin_of, order_time, exact_digest, canonical_digest, answer_headers, answer_body, headers, query, body) FROM stdin;
1	1	0	31	202	\\x7ffe234f46509d5137814e58c873bae2	\\x737472697065	\\x64656c697665726564	\\x612e62	\N	\N	\N	\\x30316132633634392d643838372d373532652d386336302d383231303531376535396239	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656c697665726564222c226e6f7465223a22222c2274797065223a22612e62227d
3	1	0	31	202	\\x5e34aec13eef387af2cf4f096f4bae32	\\x737472697065	\\x64656164	\\x612e62	\N	\N	\N	\\x30316132633634392d643863652d373634652d393064652d336132323962633639326131	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656164222c226e6f7465223a22222c2274797065223a22612e62227d
4	1	0	17	202	\\x62e1c9347ad6ef9165a15d6fb110b970	\\x676974687562	\\x64656c697665726564	\\x697373756573	\N	\N	\\x64656c697665726564	\\x30316132633634392d643864312d373266352d386561372d333563633863613932646262	\\x279d7536ed193e7e5a006582a0265d8a	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d6769746875622d64656c69766572793a64656c6976657265640a782d6769746875622d6576656e743a6973737565730a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656c697665726564222c226e6f7465223a22222c2274797065223a22612e62227d
6	1	0	17	202	\\x76af2b52762c99ee2ec8707f4df19586	\\x676974687562	\\x64656164	\\x697373756573	\N	\N	\\x64656164	\\x30316132633634392d643865392d373534342d386530642d393463326634633534663136	\\x433fa90740c14a9695a5916a12f45c5f	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d6769746875622d64656c69766572793a646561640a782d6769746875622d6576656e743a6973737565730a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656164222c226e6f7465223a22222c2274797065223a22612e62227d
7	1	0	1	200	\\x4900f64b28dae6e30261e00c8882548f	\\x73686f70696679	\\x64656c697665726564	\\x6f72646572732f637265617465	\\x6578616d706c652e6d7973686f706966792e636f6d	\\x323032352d3130	\N	\\x30316132633634392d643866332d373163342d623838372d353235666263353866623666	\\xb56db19df3320fc0b6dc6cc9fbaac19b	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d73686f706966792d6170692d76657273696f6e3a323032352d31300a782d73686f706966792d73686f702d646f6d61696e3a6578616d706c652e6d7973686f706966792e636f6d0a782d73686f706966792d746f7069633a6f72646572732f6372656174650a782d73686f706966792d776562686f6f6b2d69643a64656c6976657265640a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656c697665726564222c226e6f7465223a22222c2274797065223a22612e62227d
9	1	0	1	200	\\xc044cbbdab4c35b9981ecca6d490165e	\\x73686f70696679	\\x64656164	\\x6f72646572732f637265617465	\\x6578616d706c652e6d7973686f706966792e636f6d	\\x323032352d3130	\N	\\x30316132633634392d643930352d373662622d623037622d336231373466323739616138	\\x31bf1283ae1e8b4b9ef848a246344821	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d73686f706966792d6170692d76657273696f6e3a323032352d31300a782d73686f706966792d73686f702d646f6d61696e3a6578616d706c652e6d7973686f706966792e636f6d0a782d73686f706966792d746f7069633a6f72646572732f6372656174650a782d73686f706966792d776562686f6f6b2d69643a646561640a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656164222c226e6f7465223a22222c2274797065223a22612e62227d
10	1	0	15	202	\\x64dc79ce052e6440eebd9060ed56e58b	\\x7374616e646172642d776562686f6f6b73	\\x64656c697665726564	\\x612e62	\N	\N	\N	\\x30316132633634392d643930392d373566622d393161352d373137336633306439613232	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a776562686f6f6b2d69643a64656c6976657265640a776562686f6f6b2d74696d657374616d703a313739383632333035380a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656c697665726564222c226e6f7465223a22222c2274797065223a22612e62227d
12	1	0	15	202	\\x87ee4944ff57463caf143a9974bcbd9c	\\x7374616e646172642d776562686f6f6b73	\\x64656164	\\x612e62	\N	\N	\N	\\x30316132633634392d643931342d373464312d623932662d613237316365643335386662	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a776562686f6f6b2d69643a646561640a776562686f6f6b2d74696d657374616d703a313739383632333035380a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656164222c226e6f7465223a22222c2274797065223a22612e62227d
13	1	0	31	202	\\x1a9cce6f32eb298d990e312a37357277	\\x737472697065	\\x657261736564	\\x612e62	\N	\N	\N	\\x30316132633634392d643931372d373031372d613365392d353137323831663733653333	\N	\N	\N	\\xe94cea10ac7a82d765adc23ed063691d915543da227edbbb23b607ea31ab8d7d	\\x31fe0f879def8b50cf58ea8cffc7f804a51db2fd9f3e42fa3999c78106b89000	\\x	\\x	\N	\N	\N
15	1	0	15	200	\\x4feeb9d8e690630edda5f84c4f63ea30	\\x706164646c65	\\x77616974696e67	\\x612e62	\N	\N	\N	\\x30316132633634392d646164362d373765332d623363302d653737653666393830303436	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a34313836350a	\N	\\x7b226576656e745f6964223a2277616974696e67222c226576656e745f74797065223a22612e62222c226964223a2277616974696e67222c226e6f7465223a22222c2274797065223a22612e62227d
16	1	0	31	202	\\x71b0778d6c563b241ae9930dbb54e4db	\\x737472697065	\\x7265747279696e67	\\x612e62	\N	\N	\N	\\x30316132633634392d646230322d373264642d613235332d616462323530663332393864	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a34313836350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a227265747279696e67222c226e6f7465223a22222c2274797065223a22612e62227d
17	1	0	31	202	\\xc2f8addb74b2004c0e2e1c9c91cf08ba	\\x737472697065	\\x72756e6e696e67	\\x612e62	\N	\N	\N	\\x30316132633634392d646237322d373639652d393735632d343137626261636534353064	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a34313836350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2272756e6e696e67222c226e6f7465223a22222c2274797065223a22612e62227d
\.


--
-- Data for Name: finished; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.finished (seq, received_at, attempts, finished_at, inline, has_content, state, source, order_key) FROM stdin;
1	1798623058083	1	1798623058123	f	t	delivered	\\x737472697065	\N
3	1798623058127	1	1798623058140	f	t	terminal_failure	\\x737472697065	\N
4	1798623058134	1	1798623058159	f	t	delivered	\\x676974687562	\N
6	1798623058155	1	1798623058168	f	t	terminal_failure	\\x676974687562	\N
7	1798623058172	1	1798623058183	f	t	delivered	\\x73686f70696679	\N
9	1798623058181	1	1798623058190	f	t	terminal_failure	\\x73686f70696679	\N
10	1798623058187	1	1798623058197	f	t	delivered	\\x7374616e646172642d776562686f6f6b73	\N
12	1798623058196	1	1798623058217	f	t	terminal_failure	\\x7374616e646172642d776562686f6f6b73	\N
13	1798623058200	1	1798623058264	f	f	delivered	\\x737472697065	\N
\.


--
-- Data for Name: format; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.format (version, probes) FROM stdin;
1	0
\.


--
-- Data for Name: marks; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.marks (key, value, expires_at) FROM stdin;
\.


--
-- Data for Name: order_keys; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.order_keys (key, source, latest, handled_at) FROM stdin;
\.


--
-- Data for Name: quarantine; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.quarantine (number, count, first_at, last_at, bytes, coverage, fingerprint, key, source, event_id, event_type, scope, version, delivery_id, correlation_id, content_key, order_key, order_time, code, reason, twin_of, headers, query, body) FROM stdin;
1	1	1798623058213	1798623058213	153	31	\\xf9491a92ec19521a3cf229cf63afcbda	\\x7ffe234f46509d5137814e58c873bae2	\\x737472697065	\\x64656c697665726564	\\x612e62	\N	\N	\N	\\x30316132633634392d643932322d373638662d383835352d663333643138653231376162	\N	\N	\N	conflict	\\x746865206964206973206b6e6f776e2c2077697468206f7468657220636f6e74656e74	\N	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a6163636570743a2a2f2a0a757365722d6167656e743a6f6e6365686f6f6b2f302e312e300a686f73743a3132372e302e302e313a33333838350a	\N	\\x7b226576656e745f74797065223a22612e62222c226964223a2264656c697665726564222c226e6f7465223a226f74686572222c2274797065223a22612e62227d
\.


--
-- Data for Name: repeats; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.repeats (event, number, at, delivery_id, correlation_id) FROM stdin;
1	2	1798623058118	\N	\\x30316132633634392d643861642d373162662d393632652d393334353535646232333532
4	2	1798623058145	\\x64656c697665726564	\\x30316132633634392d643864392d373761362d626466632d376666303732386130666639
7	2	1798623058176	\N	\\x30316132633634392d643866662d373439622d393338322d333138663064393632336637
10	2	1798623058191	\N	\\x30316132633634392d643930642d373436612d623765622d323239326236326162373235
\.


--
-- Data for Name: sources; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.sources (name, content_rule, key_floor) FROM stdin;
\\x676974687562	\\x	259500000
\\x73686f70696679	\\x	14700000
\\x7374616e646172642d776562686f6f6b73	\\x	273900000
\\x706164646c65	\\x5b5b226e6f74696669636174696f6e5f6964225d2c5b5d5d	7776300000
\\x737472697065	\\x5b5b2270656e64696e675f776562686f6f6b73225d2c5b5d5d	2592300000
\.


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.tallies (source, kind, count, bytes) FROM stdin;
\\x737472697065	accepted	1	0
\\x737472697065	accepted	-1	0
\\x737472697065	running	1	0
\\x737472697065	accepted	1	0
\\x737472697065	running	-1	0
\\x737472697065	delivered	1	0
\\x676974687562	accepted	1	0
\\x737472697065	accepted	-1	0
\\x737472697065	running	1	0
\\x737472697065	running	-1	0
\\x737472697065	terminal_failure	1	0
\\x676974687562	accepted	-1	0
\\x676974687562	running	1	0
\\x676974687562	accepted	1	0
\\x676974687562	running	-1	0
\\x676974687562	delivered	1	0
\\x676974687562	accepted	-1	0
\\x676974687562	running	1	0
\\x676974687562	running	-1	0
\\x676974687562	terminal_failure	1	0
\\x73686f70696679	accepted	1	0
\\x73686f70696679	accepted	-1	0
\\x73686f70696679	running	1	0
\\x73686f70696679	accepted	1	0
\\x73686f70696679	running	-1	0
\\x73686f70696679	delivered	1	0
\\x73686f70696679	accepted	-1	0
\\x73686f70696679	running	1	0
\\x7374616e646172642d776562686f6f6b73	accepted	1	0
\\x73686f70696679	running	-1	0
\\x73686f70696679	terminal_failure	1	0
\\x7374616e646172642d776562686f6f6b73	accepted	-1	0
\\x7374616e646172642d776562686f6f6b73	running	1	0
\\x7374616e646172642d776562686f6f6b73	accepted	1	0
\\x7374616e646172642d776562686f6f6b73	running	-1	0
\\x7374616e646172642d776562686f6f6b73	delivered	1	0
\\x737472697065	accepted	1	0
\\x7374616e646172642d776562686f6f6b73	accepted	-1	0
\\x7374616e646172642d776562686f6f6b73	running	1	0
\\x7374616e646172642d776562686f6f6b73	running	-1	0
\\x7374616e646172642d776562686f6f6b73	terminal_failure	1	0
\\x737472697065	accepted	-1	0
\\x737472697065	running	1	0
\\x737472697065	refused	1	153
\\x737472697065	running	-1	0
\\x737472697065	delivered	1	0
\\x706164646c65	accepted	1	0
\\x737472697065	accepted	1	0
\\x737472697065	accepted	-1	0
\\x737472697065	running	1	0
\\x737472697065	retrying	1	0
\\x737472697065	running	-1	0
\\x737472697065	accepted	1	0
\\x737472697065	accepted	-1	0
\\x737472697065	running	1	0
\.


--
-- Data for Name: unfinished; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.unfinished (seq, received_at, attempts, forgiven, due_at, lease_token, claimed_at, inline, state, source, event_type, order_key, worker) FROM stdin;
17	1798623058802	1	0	1798623063808	3442771383041287643	1798623058808	f	running	\\x737472697065	\\x612e62	\N	\\x776f726b6572
15	1798623058681	0	0	1798623058681	\N	1798623058681	f	accepted	\\x706164646c65	\\x612e62	\N	\N
16	1798623058692	1	0	1798623064127	\N	1798623058697	f	retrying	\\x737472697065	\\x612e62	\N	\\x776f726b6572
\.


--
-- Name: audit_number_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.audit_number_seq', 1, true);


--
-- Name: event_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.event_seq', 17, true);


--
-- Name: quarantine_number_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.quarantine_number_seq', 1, true);


--
-- Name: attempts attempts_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (event, number);


--
-- Name: audit audit_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (number);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (key, revision);


--
-- Name: finished finished_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.finished
    ADD CONSTRAINT finished_pkey PRIMARY KEY (seq);


--
-- Name: format format_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);


--
-- Name: marks marks_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (key);


--
-- Name: order_keys order_keys_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.order_keys
    ADD CONSTRAINT order_keys_pkey PRIMARY KEY (key);


--
-- Name: quarantine quarantine_fingerprint_key; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.quarantine
    ADD CONSTRAINT quarantine_fingerprint_key UNIQUE (fingerprint);


--
-- Name: quarantine quarantine_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.quarantine
    ADD CONSTRAINT quarantine_pkey PRIMARY KEY (number);


--
-- Name: repeats repeats_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.repeats
    ADD CONSTRAINT repeats_pkey PRIMARY KEY (event, number);


--
-- Name: sources sources_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (name);


--
-- Name: unfinished unfinished_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.unfinished
    ADD CONSTRAINT unfinished_pkey PRIMARY KEY (seq);


--
-- Name: events_by_content; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE UNIQUE INDEX events_by_content ON oncehook_inbox.events USING btree (content_key, content_rank) WHERE (content_key IS NOT NULL);


--
-- Name: events_by_seq; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX events_by_seq ON oncehook_inbox.events USING btree (seq);


--
-- Name: finished_unusual; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX finished_unusual ON oncehook_inbox.finished USING btree (state, seq) WHERE (state <> 'delivered'::text);


--
-- Name: finished_with_content; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX finished_with_content ON oncehook_inbox.finished USING btree (seq) WHERE has_content;


--
-- Name: marks_by_expiry; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX marks_by_expiry ON oncehook_inbox.marks USING btree (expires_at);


--
-- Name: order_keys_by_age; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX order_keys_by_age ON oncehook_inbox.order_keys USING btree (source, handled_at);


--
-- Name: quarantine_by_key; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX quarantine_by_key ON oncehook_inbox.quarantine USING btree (key);


--
-- Name: quarantine_by_source; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX quarantine_by_source ON oncehook_inbox.quarantine USING btree (source, number);


--
-- Name: unfinished_due; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_due ON oncehook_inbox.unfinished USING btree (source, oncehook_inbox.type_key(event_type), due_at, seq) WHERE ((due_at IS NOT NULL) AND (NOT inline));


--
-- Name: unfinished_in_order; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_in_order ON oncehook_inbox.unfinished USING btree (source, order_key, oncehook_inbox.standing(state, due_at), oncehook_inbox.type_key(event_type), seq) WHERE (order_key IS NOT NULL);


--
-- Name: unfinished_unusual; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_unusual ON oncehook_inbox.unfinished USING btree (state, seq) WHERE (state <> 'accepted'::text);


--
-- Name: finished added; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER added AFTER INSERT ON oncehook_inbox.finished REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_events();


--
-- Name: quarantine added; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER added AFTER INSERT ON oncehook_inbox.quarantine REFERENCING NEW TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_quarantine();


--
-- Name: unfinished added; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER added AFTER INSERT ON oncehook_inbox.unfinished REFERENCING NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_events();


--
-- Name: finished moved; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER moved AFTER UPDATE ON oncehook_inbox.finished REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_events();


--
-- Name: unfinished moved; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER moved AFTER UPDATE ON oncehook_inbox.unfinished REFERENCING OLD TABLE AS removed NEW TABLE AS added FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_events();


--
-- Name: finished removed; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER removed AFTER DELETE ON oncehook_inbox.finished REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_events();


--
-- Name: quarantine removed; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER removed AFTER DELETE ON oncehook_inbox.quarantine REFERENCING OLD TABLE AS changed FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_quarantine();


--
-- Name: unfinished removed; Type: TRIGGER; Schema: oncehook_inbox; Owner: -
--

CREATE TRIGGER removed AFTER DELETE ON oncehook_inbox.unfinished REFERENCING OLD TABLE AS removed FOR EACH STATEMENT EXECUTE FUNCTION oncehook_inbox.tally_events();


--
-- PostgreSQL database dump complete
--


