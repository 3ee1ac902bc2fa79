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
	tenant bytea,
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
	route bytea[],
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
	body bytea[],
	tenant bytea[],
	origin text[]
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
	search bytea,
	tenant bytea,
	scope bytea,
	consumer bytea,
	key bytea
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
	is_forgiven boolean[],
	said bytea[],
	answer oncehook_inbox.answers
);


--
-- Name: enrolments; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.enrolments AS (
	source bytea[],
	key bytea[],
	name bytea[],
	standing text[],
	settles boolean[],
	since bigint[],
	version bigint[]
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
	ignored boolean[],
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
	worth integer[],
	spares integer[],
	tombstone bytea[],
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
-- Name: search; Type: TYPE; Schema: oncehook_inbox; Owner: -
--

CREATE TYPE oncehook_inbox.search AS (
	source bytea,
	consumer bytea,
	routes bytea[],
	tenant bytea,
	after bigint,
	in_hand bigint[],
	suspect_losses bigint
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
-- Name: add_activity_v2(bigint, bigint[], bigint[], bytea[], bytea[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bigint[], bytea[], bigint[], bigint[], bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.add_activity_v2(_clock bigint, _width bigint[], _at bigint[], _source bytea[], _consumer bytea[], _accepted bigint[], _repeated bigint[], _refused bigint[], _delivered bigint[], _failed bigint[], _waited bigint[], _longest_wait bigint[], _first_at bigint[], _admitted_at bigint[], _refused_at bigint[], _refusal bytea[], _expired_width bigint[], _expired_before bigint[], _most_expired bigint) RETURNS void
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
    INSERT INTO activity AS a
    SELECT * FROM unnest(_width, _at, _source, _consumer, _accepted, _repeated, _refused, _delivered, _failed, _waited,
        _longest_wait, _first_at, _admitted_at, _refused_at, _refusal)
    ON CONFLICT (width, at, source, consumer) DO UPDATE SET
        accepted = a.accepted + excluded.accepted, repeated = a.repeated + excluded.repeated, refused = a.refused + excluded.refused,
        delivered = a.delivered + excluded.delivered, failed = a.failed + excluded.failed, waited = a.waited + excluded.waited,
        longest_wait = greatest(a.longest_wait, excluded.longest_wait), first_at = least(a.first_at, excluded.first_at),
        admitted_at = greatest(a.admitted_at, excluded.admitted_at), refused_at = greatest(a.refused_at, excluded.refused_at),
        refusal = CASE WHEN excluded.refused_at >= a.refused_at THEN excluded.refusal ELSE a.refusal END;
    FOR _i IN 1 .. cardinality(_expired_width) LOOP
        DELETE FROM activity WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM activity WHERE width = _expired_width[_i] AND at < _expired_before[_i]
            LIMIT _most_expired FOR UPDATE SKIP LOCKED
        ));
    END LOOP;
END $$;


--
-- Name: add_audit_v2(bigint, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.add_audit_v2(_clock bigint, _action oncehook_inbox.action, OUT made bigint) RETURNS bigint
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
    INSERT INTO audit (at, actor, reason, action, source, tenant, event_id, detail)
    SELECT _now, _action.actor, _action.reason, _action.action, _action.source, _action.tenant, _action.event_id, _action.detail
    WHERE _action.action IS NOT NULL RETURNING number INTO made;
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


--
-- Name: add_repeats(bigint, bigint, bigint[], bytea[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.add_repeats(_now bigint, _kept bigint, _seqs bigint[], _delivery_ids bytea[], _correlation_ids bytea[]) RETURNS void
    LANGUAGE plpgsql STRICT
    AS $$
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


--
-- Name: admit_each_v2(bigint, integer, oncehook_inbox.new_events, oncehook_inbox.new_marks, oncehook_inbox.new_repeats); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.admit_each_v2(_clock bigint, _requests integer, _events oncehook_inbox.new_events, _marks oncehook_inbox.new_marks, _repeats oncehook_inbox.new_repeats, OUT at bigint, OUT seqs bigint[], OUT clashed boolean[]) RETURNS record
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


--
-- Name: admit_plain_v2(bigint, bigint, integer[], boolean[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], integer[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], bytea[], text[], integer[], bytea[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.admit_plain_v2(_clock bigint, _kept bigint, _places integer[], _or_repeat boolean[], _source bytea[], _key bytea[], _event_id bytea[], _event_type bytea[], _route bytea[], _scope bytea[], _version bytea[], _delivery_id bytea[], _correlation_id bytea[], _coverage integer[], _content_key bytea[], _order_key bytea[], _order_time bytea[], _headers bytea[], _query bytea[], _body bytea[], _tenant bytea[], _origin text[], _status integer[], _answer_headers bytea[], _answer_body bytea[]) RETURNS TABLE(at bigint, seqs bigint[], added bigint[], place bigint, correlation_id bytea, answer_status integer, answer_headers bytea, answer_body bytea)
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
    _same record;
BEGIN
    at := begin_write(_clock);
    FOR _place IN 1..cardinality(_places) LOOP
        seqs[_place] := nextval('event_seq');
    END LOOP;
    WITH inserted AS (
        INSERT INTO events (
            seq, source, revision, content_rank, key, event_id, event_type, route, scope, version, delivery_id,
            correlation_id, coverage, content_key, order_key, order_time, headers, query, body, tenant, origin,
            answer_status, answer_headers, answer_body, received_at
        )
        SELECT seqs[unnest(_places)], unnest(_source), 1, 0, unnest(_key), unnest(_event_id), unnest(_event_type), unnest(_route),
               unnest(_scope), unnest(_version), unnest(_delivery_id), unnest(_correlation_id), unnest(_coverage), unnest(_content_key),
               unnest(_order_key), unnest(_order_time), unnest(_headers), unnest(_query), unnest(_body), unnest(_tenant), unnest(_origin),
               unnest(_status), unnest(_answer_headers), unnest(_answer_body), at
        ON CONFLICT DO NOTHING RETURNING seq
    )
    SELECT ARRAY(SELECT seq FROM inserted) INTO added;
    -- A place that clashed has no event, and so deals nothing.
    IF added <> '{}' THEN
        INSERT INTO arrivals VALUES (seqs[1], seqs);
    END IF;
    RETURN NEXT;
    IF cardinality(added) = cardinality(seqs) THEN
        RETURN;
    END IF;

    -- Nothing here may wait, so an event that is locked is left to its request's second try. So is one with a large
    -- answer, since rows are sent before the commit.
    SELECT array_agg(n.place::bigint) AS places, array_agg(e.seq) AS seqs, array_agg(n.delivery_id) AS delivery_ids,
           array_agg(n.correlation_id) AS our_ids, array_agg(e.correlation_id) AS their_ids, array_agg(e.answer_status) AS statuses,
           array_agg(e.answer_headers) AS headers, array_agg(e.answer_body) AS bodies
    INTO _same FROM (
        SELECT unnest(_places) AS place, unnest(_or_repeat) AS or_repeat, unnest(_key) AS key, unnest(_event_type) AS event_type,
               unnest(_scope) AS scope, unnest(_version) AS version, unnest(_query) AS query, unnest(_body) AS body,
               unnest(_delivery_id) AS delivery_id, unnest(_correlation_id) AS correlation_id
    ) n, LATERAL (
        SELECT e.seq, e.correlation_id, e.answer_status, e.answer_headers, e.answer_body FROM events e
        WHERE e.key = n.key AND e.revision = 1 AND e.answer_status IS NOT NULL AND length(e.answer_body) <= 1024 AND e.body = n.body
            AND (e.event_type, e.scope, e.version, e.query) IS NOT DISTINCT FROM (n.event_type, n.scope, n.version, n.query)
        FOR NO KEY UPDATE SKIP LOCKED
    ) e WHERE n.or_repeat AND seqs[n.place] <> ALL (added);
    PERFORM add_repeats(at, _kept, _same.seqs, _same.delivery_ids, _same.our_ids);
    RETURN QUERY SELECT NULL::bigint, NULL::bigint[], NULL::bigint[],
        unnest(_same.places), unnest(_same.their_ids), unnest(_same.statuses), unnest(_same.headers), unnest(_same.bodies);
END $$;


--
-- Name: admit_v2(bigint, oncehook_inbox.new_events, oncehook_inbox.new_marks, oncehook_inbox.new_repeats, oncehook_inbox.takeovers, oncehook_inbox.new_quarantine, bigint, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.admit_v2(_clock bigint, _events oncehook_inbox.new_events, _marks oncehook_inbox.new_marks, _repeats oncehook_inbox.new_repeats, _takeovers oncehook_inbox.takeovers, _quarantine oncehook_inbox.new_quarantine, _release bigint, _action oncehook_inbox.action, OUT outcome text, OUT at bigint, OUT seqs bigint[]) RETURNS record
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
        PERFORM lock_dealing();
        PERFORM give(_takeovers.seq, 'default');
        PERFORM lock_order(_takeovers.seq);
    END IF;
    at := begin_write(_clock);
    seqs := '{}';
    outcome := 'clash';
    -- Leaving this block by an exception undoes it.
    BEGIN
        SELECT a.seqs, a.clashed[1] INTO seqs, _clashed FROM admit_each_v2(at, 1, _events, _marks, _repeats) a;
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
            PERFORM add_audit_v2(at, _action);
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
-- Name: announce_v2(bigint, bytea[], bytea[], bytea[], bytea[], bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.announce_v2(_clock bigint, _sources bytea[], _keys bytea[], _pattern_sources bytea[], _patterns bytea[], _keep bigint) RETURNS void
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
    PERFORM lock_source('handlers', '');
    FOR _place IN 1..cardinality(_sources) LOOP
        UPDATE consumers SET seen_at = _now WHERE source = _sources[_place] AND key = _keys[_place];
    END LOOP;
    DELETE FROM handlers WHERE source = ANY (_sources) AND seen_at < _now - _keep AND pattern <> decode('01', 'hex');
    INSERT INTO handlers SELECT DISTINCT *, _now FROM unnest(_pattern_sources, _patterns)
    ON CONFLICT (source, pattern) DO UPDATE SET seen_at = _now;
END $$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: handlers; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.handlers (
    source bytea NOT NULL,
    pattern bytea NOT NULL,
    seen_at bigint NOT NULL
);


--
-- Name: announced_v2(bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.announced_v2(_sources bytea[]) RETURNS SETOF oncehook_inbox.handlers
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
    RETURN QUERY SELECT * FROM handlers WHERE source = ANY (_sources);
END $$;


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
    worker bytea NOT NULL,
    consumer bytea DEFAULT '\x64656661756c74'::bytea NOT NULL,
    said bytea
);


--
-- Name: attempts_of_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.attempts_of_v2(_seq bigint) RETURNS SETOF oncehook_inbox.attempts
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
    RETURN QUERY SELECT * FROM attempts WHERE event = _seq ORDER BY consumer, number;
END $$;


--
-- Name: audit_many_v2(bigint, bigint, oncehook_inbox.action, bytea[], bytea[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.audit_many_v2(_clock bigint, _entry bigint, _action oncehook_inbox.action, _keys bytea[], _sources bytea[], _event_ids bytea[], OUT made bigint) RETURNS bigint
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
    IF _entry IS NULL THEN
        _entry := add_audit_v2(_now, _action);
    ELSE
        UPDATE audit SET detail = _action.detail WHERE number = _entry;
    END IF;
    INSERT INTO audit_events SELECT _entry, * FROM unnest(_keys, _sources, _event_ids) ON CONFLICT DO NOTHING;
    made := _entry;
END $$;


--
-- Name: begin_refused_write(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.begin_refused_write() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM pg_advisory_xact_lock(lock_class('refused'), 0);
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
    -- Only a warning tells of a commit that stopped waiting for its standby.
    IF current_setting('client_min_messages') = 'error' THEN
        PERFORM set_config('client_min_messages', 'warning', true);
    END IF;
    IF random() < 1.0 / 256 THEN
        PERFORM fold_tallies();
    END IF;
    RETURN time_now(_clock);
END $$;


--
-- Name: claim_v2(bigint, oncehook_inbox.search, bigint, bigint, boolean, bigint, bigint, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.claim_v2(_clock bigint, _s oncehook_inbox.search, _limit bigint, _most_running bigint, _takes_suspect boolean, _token bigint, _length bigint, _worker bytea) RETURNS TABLE(seq bigint, received_at bigint, attempt bigint, tries bigint, tried_at bigint, losses bigint, is_superseded boolean, stale boolean, key bytea, event_id bytea, event_type bytea, route bytea, scope bytea, version bytea, delivery_id bytea, correlation_id bytea, coverage integer, tenant bytea, origin text, revision bigint, twin_of bytea, bytes bigint, headers bytea, query bytea, body bytea)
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
    _in_order boolean := EXISTS (SELECT FROM unfinished WHERE source = _s.source AND consumer = _s.consumer AND order_key IS NOT NULL);
    _now bigint;
    _seqs bigint[] := '{}';
    _tenants bytea[];
    _share bigint;
    _any_lost boolean;
    _tried bigint[];
BEGIN
    IF EXISTS (SELECT FROM roster WHERE source = _s.source AND consumer = _s.consumer AND (is_paused OR standing <> 'active')) THEN
        RETURN;
    END IF;
    IF _in_order OR _most_running IS NOT NULL THEN
        PERFORM lock_source('order', _s.source);
    END IF;
    _now := begin_write(_clock);
    _s.in_hand := coalesce(_s.in_hand, '{}');
    IF _most_running IS NOT NULL THEN
        SELECT least(_limit, _most_running - count(*)) INTO _limit FROM unfinished
        WHERE state <> 'accepted' AND state = 'running'
            AND (source = _s.source AND consumer = _s.consumer AND due_at > _now AND NOT inline) IS TRUE;
    END IF;
    IF _takes_suspect AND _limit > 0 THEN
        _seqs := lock_suspect(_s, _in_order);
    END IF;
    _tenants := tenants_in_turn(_s, _limit - cardinality(_seqs));
    FOR _turn IN 1..cardinality(_tenants) LOOP
        _s.tenant := _tenants[_turn];
        _share := ceil((_limit - cardinality(_seqs))::float8 / (cardinality(_tenants) - _turn + 1));
        EXIT WHEN _share < 1;
        _seqs := _seqs || CASE WHEN _in_order THEN lock_ready_in_order(_s, _share) ELSE lock_ready(_s, _share, false) END;
    END LOOP;
    IF _seqs = '{}' THEN
        RETURN;
    END IF;
    SELECT bool_or(state = 'running'), array_agg(CASE WHEN attempts > 0 THEN claimed_at END ORDER BY array_position(_seqs, seq))
    INTO _any_lost, _tried FROM unfinished WHERE seq = ANY (_seqs) AND consumer = _s.consumer;
    IF _any_lost THEN
        PERFORM record_losses(_now, _seqs, _s.consumer);
    END IF;
    RETURN QUERY
    WITH leased AS (
        UPDATE unfinished
        SET state = 'running', attempts = attempts + 1, due_at = _now + _length, lease_token = _token, worker = _worker, claimed_at = _now,
            losses = CASE state WHEN 'running' THEN losses + 1 ELSE 0 END
        WHERE seq = ANY (_seqs) AND consumer = _s.consumer
        RETURNING seq, received_at, attempts, forgiven, losses, order_key, array_position(_seqs, seq) AS place
    )
    SELECT l.seq, l.received_at, attempts, attempts - forgiven, _tried[place], losses,
           attempts > 1 AND EXISTS (
               SELECT FROM events later WHERE later.key = e.key AND later.revision > e.revision
                   AND (SELECT state FROM finished WHERE seq = later.seq AND consumer = _s.consumer) = 'delivered' OFFSET 0
           ),
           order_time IS NOT NULL
               AND coalesce((SELECT latest > order_time FROM order_keys o WHERE o.key = l.order_key AND consumer = _s.consumer), false),
           key, event_id, event_type, route, scope, version, delivery_id, correlation_id, coverage, tenant, origin, revision, twin_of,
           length(body)::bigint, CASE WHEN is_small THEN headers END, CASE WHEN is_small THEN query END, CASE WHEN is_small THEN body END
    FROM leased l, LATERAL (
        SELECT *, length(headers) + length(body) <= _room / cardinality(_seqs) AS is_small FROM events WHERE seq = l.seq LIMIT 1
    ) e
    ORDER BY place;
END $$;


--
-- Name: close_dead_letters(bigint, bigint[], bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.close_dead_letters(_now bigint, _seqs bigint[], _consumer bytea, OUT count bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE finished SET state = 'dismissed', finished_at = _now
    WHERE seq = ANY (_seqs) AND (consumer = coalesce(_consumer, consumer) AND state IN ('terminal_failure', 'unsupported', 'unwanted')) IS TRUE;
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;


--
-- Name: content_keys_of(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.content_keys_of(_key bytea) RETURNS bytea[]
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN ARRAY(SELECT content_key FROM events WHERE key = _key UNION SELECT content_key FROM quarantine WHERE key = _key);
END $$;


--
-- Name: contents_v2(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.contents_v2(_seqs bigint[]) RETURNS TABLE(seq bigint, headers bytea, query bytea, body bytea)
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
-- Name: count_dropped(bytea[], bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.count_dropped(_source bytea[], _count bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO refused_dropped AS d SELECT * FROM unnest(_source, _count)
    ON CONFLICT (source) DO UPDATE SET count = d.count + excluded.count;
END $$;


--
-- Name: count_waiting_v2(bytea, bytea, bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.count_waiting_v2(_source bytea, _consumer bytea, _routes bytea[], OUT counts bigint[]) RETURNS bigint[]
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
    counts := ARRAY(
        SELECT (SELECT count(*) FROM unfinished WHERE due_at = 0 AND source = _source AND consumer = _consumer AND type_key(route) = type_key(wanted))
        FROM unnest(_routes) wanted
    );
END $$;


--
-- Name: counts_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.counts_v2() RETURNS TABLE(source bytea, consumer bytea, state text, count bigint)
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
    SELECT t.source, t.consumer, CASE WHEN kind NOT IN ('spare', 'refused', 'answered') THEN kind END, sum(t.count)::bigint
    FROM tallies t GROUP BY 1, 2, 3 HAVING sum(t.count) <> 0;
END $$;


--
-- Name: deal(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.deal(_step bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    _next arrivals;
    _seqs bigint[] := '{}';
    _dealt bigint[];
BEGIN
    FOR _next IN SELECT * FROM arrivals ORDER BY first_seq LOOP
        _seqs := _seqs || _next.seqs;
        _dealt := _dealt || _next.first_seq;
        EXIT WHEN cardinality(_seqs) >= _step;
    END LOOP;
    DELETE FROM arrivals WHERE first_seq = ANY (_dealt);
    PERFORM give(_seqs, NULL);
    INSERT INTO unindexed
    SELECT seq FROM events WHERE seq = ANY (_seqs) AND (SELECT index_fields IS NOT NULL FROM sources WHERE name = source)
    ON CONFLICT DO NOTHING;
    RETURN cardinality(_seqs) >= _step;
END $$;


--
-- Name: delete_marks_v2(bigint, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_marks_v2(_clock bigint, _age bigint, _limit bigint, OUT count bigint) RETURNS bigint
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
-- Name: delete_order_keys_v2(bigint, bytea, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_order_keys_v2(_clock bigint, _source bytea, _age bigint, _limit bigint, OUT count bigint) RETURNS bigint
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
    DELETE FROM order_keys WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM order_keys WHERE source = _source AND handled_at < _before LIMIT _limit FOR UPDATE SKIP LOCKED
    ));
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;


--
-- Name: delete_part_v2(bigint, text, bigint[], boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_part_v2(_clock bigint, _part text, _seqs bigint[], _unfinished boolean, OUT count bigint) RETURNS bigint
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
        SELECT unnest(array_agg(seq)) FROM (SELECT seq, key FROM events WHERE seq = ANY (_seqs) OFFSET 0) revisions
        GROUP BY key HAVING bool_and(done_at(seq, _unfinished) IS NOT NULL)
    );
    count := cardinality(_seqs);
    DELETE FROM attempts WHERE event = ANY (_seqs);
    DELETE FROM events WHERE seq = ANY (_seqs);
    DELETE FROM repeats WHERE event = ANY (_seqs);
    PERFORM lock_index();
    DELETE FROM index_entries WHERE event = ANY (_seqs);
    DELETE FROM finished WHERE seq = ANY (_seqs);
    FOR _ended IN DELETE FROM unfinished WHERE seq = ANY (_seqs) RETURNING source, consumer, order_key LOOP
        PERFORM unpark(_ended.source, _ended.consumer, _ended.order_key);
    END LOOP;
END $$;


--
-- Name: delete_quarantine_v2(bigint, bytea, bigint, boolean, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.delete_quarantine_v2(_clock bigint, _source bytea, _age bigint, _answered boolean, _limit bigint, OUT count bigint) RETURNS bigint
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
-- Name: dismiss_v2(bigint, bigint[], bytea[], oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.dismiss_v2(_clock bigint, _seqs bigint[], _consumers bytea[], _action oncehook_inbox.action, OUT count bigint) RETURNS bigint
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
    PERFORM lock_events(_seqs);
    SELECT coalesce(sum(close_dead_letters(_now, seqs, consumer)), 0) INTO count
    FROM (SELECT consumer, array_agg(seq) AS seqs FROM unnest(_seqs, _consumers) work (seq, consumer) GROUP BY 1) by_consumer;
    IF count > 0 THEN
        PERFORM add_audit_v2(_now, _action);
    END IF;
END $$;


--
-- Name: done_at(bigint, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.done_at(_seq bigint, _unfinished_too boolean) RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (
        SELECT max(coalesce(finished_at, received_at)) FROM progress WHERE seq = _seq
        HAVING bool_and(state IN ('delivered', 'ignored', 'superseded', 'skipped', 'dismissed') OR (_unfinished_too AND state <> 'running'))
    );
END $$;


--
-- Name: drop_content_v2(bigint, oncehook_inbox.digests, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.drop_content_v2(_clock bigint, _digests oncehook_inbox.digests, _unfinished boolean, OUT count bigint) RETURNS bigint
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
-- Name: end_lapsed_inline_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.end_lapsed_inline_v2(_clock bigint) RETURNS void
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
    _seqs bigint[] := ARRAY(SELECT seq FROM unfinished WHERE inline AND state = 'running' AND due_at <= _now FOR UPDATE SKIP LOCKED);
BEGIN
    PERFORM record_losses(_now, _seqs, 'default');
    UPDATE unfinished SET state = 'retrying', due_at = NULL WHERE seq = ANY (_seqs) AND consumer = 'default';
END $$;


--
-- Name: end_sign_ins_v2(bigint, bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.end_sign_ins_v2(_clock bigint, _keys bytea[]) RETURNS void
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
    DELETE FROM sign_ins WHERE key = ANY (_keys);
END $$;


--
-- Name: enrol_v2(bigint, oncehook_inbox.enrolments, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.enrol_v2(_clock bigint, _new oncehook_inbox.enrolments, _action oncehook_inbox.action, OUT is_written boolean) RETURNS boolean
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
    _next record;
BEGIN
    PERFORM lock_dealing();
    PERFORM FROM sources WHERE name = ANY (_new.source) ORDER BY name FOR NO KEY UPDATE;
    SELECT bool_and(version IS NOT DISTINCT FROM (SELECT roster_version FROM sources WHERE name = source)) INTO is_written
    FROM (SELECT unnest(_new.source) AS source, unnest(_new.version) AS version) seen;
    IF NOT is_written THEN
        RETURN;
    END IF;
    UPDATE sources SET roster_version = roster_version + 1 WHERE name = ANY (_new.source);
    FOR _next IN
        SELECT unnest(_new.source) AS source, unnest(_new.key) AS key, unnest(_new.name) AS name, unnest(_new.standing) AS standing,
               unnest(_new.settles) AS settles, unnest(_new.since) AS since
    LOOP
        INSERT INTO consumers AS c (source, key, name, standing, settle_from, since, seen_at)
        VALUES (_next.source, _next.key, _next.name, _next.standing,
                CASE WHEN _next.settles THEN (SELECT first_seq FROM sources WHERE name = _next.source) END, _next.since, _now)
        ON CONFLICT (source, key) DO UPDATE SET name = excluded.name, standing = excluded.standing,
            settle_from = CASE WHEN _next.settles OR c.standing <> excluded.standing THEN excluded.settle_from ELSE c.settle_from END,
            since = CASE WHEN _next.settles THEN excluded.since ELSE c.since END;
    END LOOP;
    PERFORM add_audit_v2(_now, _action);
END $$;


--
-- Name: erase_v2(bigint, bigint[], oncehook_inbox.digests, bytea, bigint[], bytea[], bytea[], bytea, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.erase_v2(_clock bigint, _seqs bigint[], _digests oncehook_inbox.digests, _key bytea, _entries bigint[], _tombstones bytea[], _values bytea[], _instead bytea, _action oncehook_inbox.action) RETURNS void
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
    DELETE FROM index_entries WHERE event = ANY (_seqs);
    PERFORM close_dead_letters(_now, _seqs, NULL);
    UPDATE attempts SET reason = _instead
    WHERE event = ANY (_seqs) AND (SELECT bool_or(position(value IN reason) > 0) FROM unnest(_values) value);
    DELETE FROM quarantine WHERE key = _key;
    DELETE FROM quarantine WHERE number = ANY (_entries);
    UPDATE events SET erased = true WHERE seq = ANY (_seqs);
    INSERT INTO marks SELECT DISTINCT key, key, 9223372036854775807 FROM unnest(_tombstones) key ON CONFLICT DO NOTHING;
    PERFORM add_audit_v2(_now, _action);
END $$;


--
-- Name: expire_refused_v2(bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.expire_refused_v2(_now bigint, _limit bigint, OUT count bigint) RETURNS bigint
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
    PERFORM begin_refused_write();
    DELETE FROM refused WHERE number = ANY (ARRAY(SELECT number FROM refused WHERE expires_at <= _now ORDER BY number LIMIT _limit));
    GET DIAGNOSTICS count = ROW_COUNT;
END $$;


--
-- Name: expired_v2(bigint, text, bigint, boolean, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.expired_v2(_clock bigint, _part text, _age bigint, _unfinished boolean, _from bigint, _rows bigint) RETURNS TABLE(seq bigint, key bytea, source bytea, count bigint, bytes bigint, is_old boolean, age bigint)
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
    _now bigint := time_now(_clock);
    _before bigint := _now - _age;
    _seqs bigint[];
BEGIN
    IF _part = 'content' THEN
        _seqs := ARRAY(
            (SELECT DISTINCT seq FROM finished WHERE seq >= _from AND has_content ORDER BY seq LIMIT _rows)
            UNION
            (SELECT DISTINCT seq FROM unfinished WHERE seq >= _from AND _unfinished ORDER BY seq LIMIT _rows)
            ORDER BY 1 LIMIT _rows
        );
    ELSIF _part = 'attempts' THEN
        _seqs := ARRAY(SELECT DISTINCT event FROM attempts WHERE event >= _from ORDER BY event LIMIT _rows);
    ELSE
        _seqs := ARRAY(SELECT seq FROM events WHERE seq >= _from ORDER BY seq LIMIT _rows);
    END IF;
    RETURN QUERY
    SELECT seq, key, source, CASE WHEN done < _before AND _part = 'attempts' THEN (SELECT count(*) FROM attempts WHERE event = seq) ELSE 1 END,
           CASE WHEN done < _before AND _part <> 'attempts' THEN (SELECT coalesce(length(body), 0)::bigint FROM events WHERE seq = e.seq) ELSE 0 END,
           received_at < _before, CASE WHEN done < _before THEN _now - done END
    FROM (
        SELECT seq, key, source, received_at, CASE
            WHEN received_at >= _before THEN NULL
            WHEN _part <> 'whole' THEN done_at(seq, _unfinished)
            ELSE (SELECT max(coalesce(done_at(seq, _unfinished), _now)) FROM events WHERE key = one.key)
        END AS done
        FROM facts one WHERE seq = ANY (_seqs) OFFSET 0
    ) e ORDER BY seq;
END $$;


--
-- Name: find_indexed_v2(bytea, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.find_indexed_v2(_key bytea, _from bigint, _limit bigint, OUT seqs bigint[]) RETURNS bigint[]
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
    -- Written as a range, so that the planner cannot walk the index by event and filter it by key.
    seqs := ARRAY(
        SELECT event FROM index_entries WHERE key >= _key AND (key, event) <= (_key, _from) ORDER BY key DESC, event DESC LIMIT _limit
    );
END $$;


--
-- Name: sign_ins; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.sign_ins (
    key bytea NOT NULL,
    role bytea NOT NULL,
    name bytea NOT NULL,
    ends_at bigint NOT NULL
);


--
-- Name: find_sign_ins_v2(bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.find_sign_ins_v2(_keys bytea[]) RETURNS SETOF oncehook_inbox.sign_ins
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
    RETURN QUERY SELECT * FROM sign_ins WHERE key = ANY (_keys);
END $$;


--
-- Name: finish_v2(bigint, bytea, bigint[], bigint[], oncehook_inbox.endings); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.finish_v2(_clock bigint, _consumer bytea, _seqs bigint[], _ending_of bigint[], _e oncehook_inbox.endings, OUT held bigint[]) RETURNS bigint[]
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
    _any_skipped boolean := 'skipped' = ANY (_e.state);
    _now bigint;
    _in_order bigint[];
    _ended record;
BEGIN
    IF _answer.status IS NULL AND NOT _any_skipped THEN
        PERFORM lock_order(_seqs);
    ELSE
        PERFORM lock_events(_seqs);
        -- An inline run that was given up for lost has a response after all.
        DELETE FROM attempts a USING unfinished u
        WHERE seq = ANY (_seqs) AND due_at IS NULL AND lease_token = _e.token[_ending_of[width_bucket(seq, _seqs)]]
            AND _e.is_final[_ending_of[width_bucket(seq, _seqs)]] AND u.consumer = _consumer
            AND a.event = seq AND a.consumer = _consumer AND a.number = u.attempts;
    END IF;
    _now := begin_write(_clock);
    -- Setting up a statement costs as much as running it for a small batch, so each kind has its own.
    IF true = ANY (_e.is_final) THEN
        WITH ended AS (
            DELETE FROM unfinished
            WHERE seq = ANY (_seqs) AND consumer = _consumer AND lease_token = _e.token[_ending_of[width_bucket(seq, _seqs)]]
                AND _e.is_final[_ending_of[width_bucket(seq, _seqs)]]
            RETURNING *, _ending_of[width_bucket(seq, _seqs)] AS n
        ), moved AS (
            INSERT INTO finished
            SELECT seq, received_at, attempts - (_e.state[n] = 'skipped')::integer, _now, inline, true, _e.state[n], source, order_key, consumer
            FROM ended
        ), recorded AS (
            INSERT INTO attempts
            SELECT seq, attempts, claimed_at, greatest(_now - claimed_at, 0), NULL, _e.http_status[n], _e.result[n], _e.reason[n], worker,
                   consumer, _e.said[n]
            FROM ended WHERE _e.state[n] <> 'skipped'
        )
        SELECT array_agg(seq), array_agg(seq) FILTER (WHERE order_key IS NOT NULL) INTO held, _in_order FROM ended;
        IF _any_skipped THEN
            PERFORM mark_if_unwanted(held, _consumer);
        END IF;
    END IF;
    IF false = ANY (_e.is_final) THEN
        WITH ended AS (
            UPDATE unfinished
            SET (state, due_at, forgiven, lease_token) = (
                SELECT _e.state[n], CASE _e.retry_in[n] WHEN 0 THEN 0 ELSE _now + _e.retry_in[n] END,
                       forgiven + _e.is_forgiven[n]::integer, NULL::bigint
                FROM (SELECT _ending_of[width_bucket(seq, _seqs)] AS n) ending
            )
            WHERE seq = ANY (_seqs) AND consumer = _consumer AND lease_token = _e.token[_ending_of[width_bucket(seq, _seqs)]] AND due_at IS NOT NULL
            RETURNING *, _ending_of[width_bucket(seq, _seqs)] AS n
        ), recorded AS (
            INSERT INTO attempts
            SELECT seq, attempts, claimed_at, greatest(_now - claimed_at, 0), _now + _e.retry_in[n], _e.http_status[n], _e.result[n],
                   _e.reason[n], worker, consumer, _e.said[n]
            FROM ended
        )
        SELECT held || array_agg(seq), _in_order || array_agg(seq) FILTER (WHERE order_key IS NOT NULL) INTO held, _in_order FROM ended;
    END IF;
    held := coalesce(held, '{}');
    IF 'deferred' = ANY (_e.result) THEN
        FOR _ended IN SELECT seq, attempts FROM unfinished WHERE seq = ANY (held) AND consumer = _consumer AND attempts > 2 LOOP
            DELETE FROM attempts WHERE event = _ended.seq AND consumer = _consumer AND number = _ended.attempts - 1
                AND result = 'deferred' AND _e.result[_ending_of[width_bucket(_ended.seq, _seqs)]] = 'deferred';
        END LOOP;
    END IF;

    IF _answer.status IS NOT NULL THEN
        UPDATE events SET (answer_status, answer_headers, answer_body) = (
            SELECT _answer.status[n], _answer.headers[n], _answer.body[n] FROM (SELECT _ending_of[width_bucket(seq, _seqs)] AS n) ending
        )
        WHERE seq = ANY (held) AND _answer.status[_ending_of[width_bucket(seq, _seqs)]] IS NOT NULL;
    END IF;
    IF _in_order IS NOT NULL THEN
        FOR _ended IN SELECT * FROM progress WHERE seq = ANY (_in_order) AND consumer = _consumer LOOP
            IF _ended.state = 'delivered' THEN
                INSERT INTO order_keys
                SELECT _ended.order_key, source, order_time, _now, _consumer FROM events WHERE seq = _ended.seq AND order_time IS NOT NULL
                ON CONFLICT (key, consumer) DO UPDATE SET latest = greatest(order_keys.latest, excluded.latest), handled_at = _now;
            END IF;
            PERFORM unpark(_ended.source, _consumer, _ended.order_key);
        END LOOP;
    END IF;
END $$;


--
-- Name: fits(bytea, bytea, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.fits(event_type bytea, route bytea, pattern bytea) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((pattern IS NULL) OR (event_type ~~ pattern) OR (route ~~ (('\x250a'::bytea || pattern) || '\x0a25'::bytea)));


--
-- Name: FUNCTION fits(event_type bytea, route bytea, pattern bytea); Type: COMMENT; Schema: oncehook_inbox; Owner: -
--

COMMENT ON FUNCTION oncehook_inbox.fits(event_type bytea, route bytea, pattern bytea) IS 'A route has a line break on both sides of each name.';


--
-- Name: fold_tallies(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.fold_tallies() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF pg_try_advisory_xact_lock(lock_class('tallies'), 0) THEN
        WITH folded AS (DELETE FROM tallies RETURNING *)
        INSERT INTO tallies (source, consumer, kind, count, bytes)
        SELECT source, consumer, kind, sum(count), sum(bytes) FROM folded GROUP BY 1, 2, 3 HAVING (sum(count), sum(bytes)) <> (0, 0);
    END IF;
END $$;


--
-- Name: give(bigint[], bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.give(_seqs bigint[], _consumer bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO unfinished (seq, consumer, source, tenant, route, order_key, received_at, attempts, forgiven, due_at, inline, state)
    SELECT seq, taker, source, coalesce(tenant, ''), coalesce(route, event_type), order_key, received_at, 0, 0, 0, false, 'accepted'
    FROM (
        SELECT e.*, coalesce(_consumer, c.key, 'default') AS taker FROM facts e LEFT JOIN LATERAL (
            SELECT key FROM consumers WHERE _consumer IS NULL AND source = e.source AND standing = 'active' OFFSET 0
        ) c ON true WHERE seq = ANY (_seqs)
    ) dealt
    WHERE (SELECT true FROM progress WHERE seq = dealt.seq AND consumer = taker LIMIT 1) IS NULL;
END $$;


--
-- Name: held_v2(bigint[], bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.held_v2(_seqs bigint[], _bytes bigint) RETURNS TABLE(place bigint, content_rule bytea, index_fields bytea, headers bytea, query bytea, body bytea, answers bytea[])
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
    FOREACH place IN ARRAY coalesce(_seqs, '{}') LOOP
        SELECT s.content_rule, s.index_fields, e.headers, e.query, e.body, ARRAY(
            SELECT said FROM attempts WHERE event = place AND said IS NOT NULL
            UNION ALL
            SELECT answer_headers || answer_body WHERE answer_body IS NOT NULL AND (SELECT bool_or(inline) FROM progress WHERE seq = place)
        ) INTO content_rule, index_fields, headers, query, body, answers
        FROM events e LEFT JOIN LATERAL (SELECT * FROM sources WHERE name = e.source OFFSET 0) s ON true WHERE seq = place;
        RETURN NEXT;
        _bytes := _bytes - coalesce(length(body), 0) - coalesce(length(answers[cardinality(answers)]), 0);
        EXIT WHEN _bytes <= 0;
    END LOOP;
END $$;


--
-- Name: index_backlog_v2(bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.index_backlog_v2(_up_to bigint, _limit bigint, OUT queued bigint[], OUT older_below bigint, OUT highest bigint) RETURNS record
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
    queued := ARRAY(SELECT event FROM unindexed WHERE event <= _up_to ORDER BY event LIMIT _limit);
    older_below := older_below();
    highest := (SELECT coalesce(max(seq), 0) FROM events);
END $$;


--
-- Name: keep_bookmark_v2(bigint, bytea, bytea, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.keep_bookmark_v2(_clock bigint, _source bytea, _bookmark bytea, _version bigint, OUT is_written boolean, OUT bookmark bytea, OUT bookmark_version bigint, OUT first_ran_at bigint, OUT at bigint) RETURNS record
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
    is_written := false;
    IF _version IS NOT NULL THEN
        PERFORM begin_write(_clock);
        UPDATE sources s SET bookmark = _bookmark, bookmark_version = _version + 1 WHERE name = _source AND s.bookmark_version = _version;
        is_written := FOUND;
    END IF;
    SELECT s.bookmark, s.bookmark_version, s.first_ran_at INTO bookmark, bookmark_version, first_ran_at FROM sources s WHERE name = _source;
    bookmark_version := coalesce(bookmark_version, 0);
    at := time_now(_clock);
END $$;


--
-- Name: keep_refused_v2(bytea[], bytea[], bytea[], text[], bytea[], bigint[], bigint[], bigint[], bytea[], bytea[], bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.keep_refused_v2(_source bytea[], _tenant bytea[], _share bytea[], _code text[], _correlation_id bytea[], _at bigint[], _expires_at bigint[], _weight bigint[], _request bytea[], _dropped_source bytea[], _dropped bigint[]) RETURNS void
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
    PERFORM begin_refused_write();
    INSERT INTO refused (source, tenant, share, code, correlation_id, at, expires_at, weight, request)
    SELECT * FROM unnest(_source, _tenant, _share, _code, _correlation_id, _at, _expires_at, _weight, _request);
    PERFORM count_dropped(_dropped_source, _dropped);
END $$;


--
-- Name: keep_sign_in_v2(bigint, bytea, bytea, bytea, bigint, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.keep_sign_in_v2(_clock bigint, _key bytea, _role bytea, _name bytea, _ends_at bigint, _now bigint, _most bigint) RETURNS void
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
    INSERT INTO sign_ins VALUES (_key, _role, _name, _ends_at) ON CONFLICT DO NOTHING;
    DELETE FROM sign_ins WHERE key = ANY (ARRAY(
        SELECT key FROM sign_ins
        WHERE ends_at < _now OR key IN (SELECT key FROM sign_ins WHERE role = _role ORDER BY ends_at DESC OFFSET _most)
        FOR UPDATE SKIP LOCKED
    ));
END $$;


--
-- Name: activity; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.activity (
    width bigint NOT NULL,
    at bigint NOT NULL,
    source bytea NOT NULL,
    consumer bytea NOT NULL,
    accepted bigint NOT NULL,
    repeated bigint NOT NULL,
    refused bigint NOT NULL,
    delivered bigint NOT NULL,
    failed bigint NOT NULL,
    waited bigint NOT NULL,
    longest_wait bigint NOT NULL,
    first_at bigint NOT NULL,
    admitted_at bigint NOT NULL,
    refused_at bigint NOT NULL,
    refusal bytea NOT NULL
)
WITH (fillfactor='70');


--
-- Name: list_activity_v2(bytea[], bytea[], bigint, bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_activity_v2(_sources bytea[], _consumers bytea[], _width bigint, _times bigint[]) RETURNS TABLE(place bigint, counts oncehook_inbox.activity)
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
    RETURN QUERY SELECT q.number - 1, found.a
    FROM unnest(_sources, _consumers) WITH ORDINALITY q (source, consumer, number), unnest(_times) t (at), LATERAL (
        SELECT a FROM activity a WHERE (a.width, a.at, a.source, a.consumer) = (_width, t.at, q.source, q.consumer) LIMIT 1
    ) found;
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
    detail bytea,
    tenant bytea
);


--
-- Name: list_audit_v2(bigint[], bigint, oncehook_inbox.conditions); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_audit_v2(_places bigint[], _limit bigint, _c oncehook_inbox.conditions) RETURNS SETOF oncehook_inbox.audit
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
    SELECT * FROM audit WHERE number = ANY (_places) AND at >= _c.since AND at < _c.until AND (
        (_c.source IS NULL OR source = _c.source) AND (_c.search IS NULL OR event_id = _c.search) AND (_c.tenant IS NULL OR tenant = _c.tenant)
        OR _c.search IS NOT NULL AND (
            SELECT true FROM audit_events a
            WHERE entry = number AND a.event_id = _c.search AND a.source = coalesce(_c.source, a.source) AND key = coalesce(_c.key, key) LIMIT 1
        )
    )
    ORDER BY number DESC LIMIT _limit;
END $$;


--
-- Name: sources; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.sources (
    name bytea NOT NULL,
    content_rule bytea NOT NULL,
    key_floor bigint NOT NULL,
    first_seq bigint DEFAULT 0 NOT NULL,
    roster_version bigint DEFAULT 0 NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    first_ran_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * (1000)::numeric))::bigint NOT NULL,
    bookmark bytea,
    bookmark_version bigint DEFAULT 0 NOT NULL,
    index_fields bytea,
    unindexed_below bigint
);


--
-- Name: list_bookmarks_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_bookmarks_v2() RETURNS SETOF oncehook_inbox.sources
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
    RETURN QUERY SELECT * FROM sources WHERE bookmark IS NOT NULL ORDER BY name;
END $$;


--
-- Name: consumers; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.consumers (
    source bytea NOT NULL,
    key bytea NOT NULL,
    name bytea NOT NULL,
    standing text NOT NULL COLLATE pg_catalog."C",
    settle_from bigint,
    since bigint,
    paused boolean DEFAULT false NOT NULL,
    seen_at bigint NOT NULL,
    flow bytea,
    flow_version bigint DEFAULT 0 NOT NULL
)
WITH (fillfactor='50');


--
-- Name: roster; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.roster AS
 SELECT consumers.source,
    consumers.key AS consumer,
    consumers.name,
    consumers.standing,
    (consumers.settle_from IS NOT NULL) AS is_settling,
    (consumers.paused OR ( SELECT s.paused
           FROM oncehook_inbox.sources s
          WHERE (s.name = consumers.source))) AS is_paused,
    consumers.seen_at,
    consumers.flow,
    consumers.flow_version
   FROM oncehook_inbox.consumers;


--
-- Name: list_consumers_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_consumers_v2() RETURNS SETOF oncehook_inbox.roster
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
    RETURN QUERY SELECT * FROM roster ORDER BY source, consumer;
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
    body bytea,
    route bytea,
    tenant bytea,
    origin text DEFAULT 'pushed'::text NOT NULL,
    received_at bigint,
    order_key bytea,
    erased boolean DEFAULT false NOT NULL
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
    order_key bytea,
    consumer bytea DEFAULT '\x64656661756c74'::bytea NOT NULL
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
    route bytea NOT NULL,
    order_key bytea,
    worker bytea,
    consumer bytea DEFAULT '\x64656661756c74'::bytea NOT NULL,
    tenant bytea DEFAULT '\x'::bytea NOT NULL,
    ready_at bigint,
    losses bigint DEFAULT 0 NOT NULL
)
WITH (vacuum_truncate='false', vacuum_index_cleanup='on');


--
-- Name: COLUMN unfinished.due_at; Type: COMMENT; Schema: oncehook_inbox; Owner: -
--

COMMENT ON COLUMN oncehook_inbox.unfinished.due_at IS '0 is ready, whatever the clock says.';


--
-- Name: progress; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.progress AS
 SELECT unfinished.seq,
    unfinished.consumer,
    unfinished.source,
    unfinished.state,
    unfinished.inline,
    unfinished.attempts,
    unfinished.received_at,
        CASE unfinished.due_at
            WHEN 0 THEN COALESCE(unfinished.ready_at, unfinished.received_at)
            ELSE unfinished.due_at
        END AS due_at,
    NULL::bigint AS finished_at,
    unfinished.order_key
   FROM oncehook_inbox.unfinished
UNION ALL
 SELECT finished.seq,
    finished.consumer,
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
-- Name: facts; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.facts AS
 SELECT e.seq,
    e.key,
    e.source,
    e.tenant,
    e.origin,
    e.event_id,
    e.revision,
    e.event_type,
    e.route,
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
    e.erased,
    e.answer_status,
    (NOT (EXISTS ( SELECT
           FROM oncehook_inbox.events later
          WHERE ((later.key = e.key) AND (later.revision > e.revision))
         OFFSET 0))) AS is_latest,
    COALESCE(e.received_at, ( SELECT progress.received_at
           FROM oncehook_inbox.progress
          WHERE ((progress.seq = e.seq) AND (progress.consumer = '\x64656661756c74'::bytea))
         LIMIT 1)) AS received_at,
        CASE
            WHEN (e.received_at IS NULL) THEN ( SELECT progress.order_key
               FROM oncehook_inbox.progress
              WHERE ((progress.seq = e.seq) AND (progress.consumer = '\x64656661756c74'::bytea))
             LIMIT 1)
            ELSE e.order_key
        END AS order_key
   FROM oncehook_inbox.events e;


--
-- Name: records; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.records AS
 SELECT e.seq,
    e.key,
    e.source,
    e.tenant,
    e.origin,
    e.event_id,
    e.revision,
    e.event_type,
    e.route,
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
    e.erased,
    e.answer_status,
    e.is_latest,
    e.received_at,
    e.order_key,
    p.consumer,
    COALESCE(( SELECT c.name
           FROM oncehook_inbox.consumers c
          WHERE ((c.source = e.source) AND (c.key = p.consumer))), p.consumer) AS consumer_name,
    p.state,
    p.inline,
    p.attempts,
    p.due_at,
    p.finished_at
   FROM (oncehook_inbox.facts e
     LEFT JOIN LATERAL ( SELECT progress.consumer,
            progress.state,
            progress.inline,
            progress.attempts,
            progress.due_at,
            progress.finished_at
           FROM oncehook_inbox.progress
          WHERE (progress.seq = e.seq)
         OFFSET 0) p ON (true));


--
-- Name: list_events_v2(bigint[], bigint, oncehook_inbox.conditions); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_events_v2(_places bigint[], _limit bigint, _c oncehook_inbox.conditions) RETURNS SETOF oncehook_inbox.records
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
    SELECT r.* FROM (
        SELECT place FROM unnest(_places) place, LATERAL (
            SELECT FROM records WHERE seq = place AND (_c.source IS NULL OR source = _c.source)
                AND (_c.tenant IS NULL OR tenant = _c.tenant) AND (_c.scope IS NULL OR scope = _c.scope)
                AND (_c.consumer IS NULL OR consumer_name = _c.consumer)
                AND (_c.state IS NULL OR state = _c.state) AND fits(event_type, route, _c.event_type)
                AND received_at >= _c.since AND received_at < _c.until
                AND (_c.search IS NULL OR _c.search IN (event_id, delivery_id, correlation_id) OR (
                    SELECT bool_or(_c.search IN (delivery_id, correlation_id)) FROM repeats WHERE event = place
                ))
            LIMIT 1
        ) fitting LIMIT _limit
    ) chosen, LATERAL (SELECT * FROM records WHERE seq = place OFFSET 0) r;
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
    body bytea NOT NULL,
    route bytea,
    tenant bytea,
    origin text DEFAULT 'pushed'::text NOT NULL,
    worth integer DEFAULT 0 NOT NULL
);


--
-- Name: quarantine_records; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.quarantine_records AS
 SELECT quarantine.number,
    quarantine.key,
    quarantine.source,
    quarantine.tenant,
    quarantine.origin,
    quarantine.event_id,
    quarantine.event_type,
    quarantine.route,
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
-- Name: list_quarantine_v2(bigint[], bigint, oncehook_inbox.conditions); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_quarantine_v2(_places bigint[], _limit bigint, _c oncehook_inbox.conditions) RETURNS SETOF oncehook_inbox.quarantine_records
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
        AND fits(event_type, route, _c.event_type) AND last_at >= _c.since AND first_at < _c.until
        AND (_c.tenant IS NULL OR tenant = _c.tenant) AND (_c.scope IS NULL OR scope = _c.scope)
        AND (_c.search IS NULL OR _c.search IN (event_id, delivery_id, correlation_id))
    ORDER BY number DESC LIMIT _limit;
END $$;


--
-- Name: list_sources_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.list_sources_v2() RETURNS SETOF oncehook_inbox.sources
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
    LANGUAGE sql STABLE
    RETURN hashtext(((("current_schema"())::text || ' '::text) || name));


--
-- Name: lock_dealing(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_dealing() RETURNS void
    LANGUAGE sql
    RETURN pg_advisory_xact_lock(oncehook_inbox.lock_class('dealing'::text), 0);


--
-- Name: lock_events(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_events(_seqs bigint[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM lock_order(_seqs);
    PERFORM FROM events WHERE seq = ANY (_seqs) ORDER BY seq FOR NO KEY UPDATE;
    PERFORM FROM unfinished WHERE seq = ANY (_seqs) ORDER BY seq, consumer FOR UPDATE;
END $$;


--
-- Name: lock_index(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_index() RETURNS void
    LANGUAGE sql
    RETURN pg_advisory_xact_lock(oncehook_inbox.lock_class('index'::text), 0);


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
-- Name: lock_ready(oncehook_inbox.search, bigint, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_ready(_s oncehook_inbox.search, _limit bigint, _with_order_keys boolean, OUT seqs bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _routes bytea[] := _s.routes;
    _shares bigint[] := ARRAY[_limit];
BEGIN
    -- Each route's share is settled first, so that no row is locked only to be left.
    IF cardinality(_routes) > 1 THEN
        SELECT array_agg(wanted), array_agg(share) INTO _routes, _shares FROM (
            SELECT wanted, count(*) AS share FROM (
                SELECT wanted FROM unnest(_routes) wanted, LATERAL (
                    SELECT seq FROM unfinished
                    WHERE due_at = 0 AND source = _s.source AND consumer = _s.consumer AND type_key(route) = type_key(wanted)
                        AND tenant >= _s.tenant AND tenant <= _s.tenant
                        AND NOT (state = 'running' AND (losses >= _s.suspect_losses OR seq = ANY (_s.in_hand)))
                        AND (_s.after = 0 OR (seq > _s.after AND overtakes(source, consumer, order_key, seq) IS NOT TRUE))
                    ORDER BY tenant, seq LIMIT _limit
                ) ready ORDER BY seq LIMIT _limit
            ) oldest GROUP BY wanted
        ) shares;
    END IF;
    SELECT coalesce(array_agg(seq ORDER BY seq), '{}') INTO seqs
    FROM (SELECT unnest(_routes) AS wanted, unnest(_shares) AS share) t, LATERAL (
        SELECT seq FROM unfinished
        WHERE due_at = 0 AND source = _s.source AND consumer = _s.consumer AND type_key(route) = type_key(wanted)
            AND tenant >= _s.tenant AND tenant <= _s.tenant
            AND NOT (state = 'running' AND (losses >= _s.suspect_losses OR seq = ANY (_s.in_hand)))
            AND (_s.after = 0 OR (seq > _s.after AND overtakes(source, consumer, order_key, seq) IS NOT TRUE))
            AND (_with_order_keys OR order_key IS NULL)
        ORDER BY tenant, seq LIMIT share FOR UPDATE SKIP LOCKED
    ) ready;
END $$;


--
-- Name: lock_ready_in_order(oncehook_inbox.search, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_ready_in_order(_s oncehook_inbox.search, _limit bigint) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    -- Bounds one claim's time when many ready events must wait for their key.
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
        FOREACH _seq IN ARRAY lock_ready(_s, _limit, true) LOOP
            SELECT * INTO _due FROM unfinished WHERE seq = _seq AND consumer = _s.consumer;
            IF _due.state <> 'running' AND (_due.order_key = ANY (_keys) OR EXISTS (
                SELECT FROM unfinished
                WHERE source = _s.source AND consumer = _s.consumer AND order_key = _due.order_key AND standing(state, due_at) = 1
            )) THEN
                _to_park := _to_park || _seq;
            ELSE
                _picked := _picked || _seq;
                _keys := _keys || _due.order_key;
            END IF;
        END LOOP;
        EXIT WHEN _to_park = '{}';
        UPDATE unfinished SET due_at = NULL WHERE seq = ANY (_to_park) AND consumer = _s.consumer;
        _parked := _parked + cardinality(_to_park);
        EXIT WHEN _parked >= _most_parked;
    END LOOP;
    RETURN _picked;
END $$;


--
-- Name: lock_source(text, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_source(name text, source bytea) RETURNS void
    LANGUAGE sql
    RETURN pg_advisory_xact_lock(oncehook_inbox.lock_class(name), hashtext(encode(source, 'hex'::text)));


--
-- Name: lock_suspect(oncehook_inbox.search, boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_suspect(_s oncehook_inbox.search, _with_order_keys boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN ARRAY(
        SELECT seq FROM unfinished
        WHERE state <> 'accepted' AND state = 'running' AND losses >= _s.suspect_losses AND route = ANY (_s.routes)
            AND (source = _s.source AND consumer = _s.consumer AND due_at = 0 AND (_with_order_keys OR order_key IS NULL)) IS TRUE
            AND seq <> ALL (_s.in_hand)
        ORDER BY seq LIMIT 1 FOR UPDATE SKIP LOCKED
    );
END $$;


--
-- Name: lock_those_that_may_go(bigint[], boolean); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lock_those_that_may_go(_seqs bigint[], _unfinished boolean) RETURNS bigint[]
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM lock_events(_seqs);
    RETURN ARRAY(SELECT seq FROM unnest(_seqs) seq WHERE done_at(seq, _unfinished) IS NOT NULL);
END $$;


--
-- Name: stored_events; Type: VIEW; Schema: oncehook_inbox; Owner: -
--

CREATE VIEW oncehook_inbox.stored_events AS
 SELECT e.seq,
    e.key,
    e.source,
    e.tenant,
    e.origin,
    e.event_id,
    e.revision,
    e.event_type,
    e.route,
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
    e.erased,
    e.answer_status,
    e.is_latest,
    e.received_at,
    e.order_key,
    COALESCE(p.state,
        CASE
            WHEN (e.exact_digest IS NULL) THEN 'accepted'::text
            ELSE 'skipped'::text
        END) AS state,
    (p.inline IS TRUE) AS inline,
    COALESCE(p.attempts, (0)::bigint) AS attempts,
        CASE p.state
            WHEN 'running'::text THEN p.due_at
            ELSE NULL::bigint
        END AS leased_until
   FROM (oncehook_inbox.facts e
     LEFT JOIN LATERAL ( SELECT progress.state,
            progress.inline,
            progress.attempts,
            progress.due_at
           FROM oncehook_inbox.progress
          WHERE ((progress.seq = e.seq) AND (progress.consumer = '\x64656661756c74'::bytea))
         LIMIT 1) p ON (true));


--
-- Name: lookup_v2(bigint, bytea[], bytea[], bytea[], bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.lookup_v2(_clock bigint, _events bytea[], _content_keys bytea[], _marks bytea[], _largest bigint) RETURNS TABLE(mark bytea, mark_value bytea, as_twin boolean, event oncehook_inbox.stored_events, lease_is_live boolean, answer_headers bytea, answer_body bytea, headers bytea, query bytea, body bytea)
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


--
-- Name: mark_if_unwanted(bigint[], bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.mark_if_unwanted(_seqs bigint[], _consumer bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE finished f SET state = 'unwanted' WHERE seq = ANY (_seqs) AND consumer = _consumer
        AND (SELECT bool_and(state = 'skipped') FROM progress WHERE seq = f.seq);
END $$;


--
-- Name: newest_refused_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.newest_refused_v2(OUT newest bigint) RETURNS bigint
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
    SELECT coalesce(max(number), 0) INTO newest FROM refused;
END $$;


--
-- Name: next_due(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.next_due() RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN (SELECT due_at FROM unfinished WHERE due_at > 0 AND NOT inline ORDER BY due_at LIMIT 1);
END $$;


--
-- Name: next_tenant(oncehook_inbox.search, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.next_tenant(_s oncehook_inbox.search, _from bytea) RETURNS bytea
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN (
        SELECT tenant FROM unnest(_s.routes) wanted, LATERAL (
            SELECT tenant FROM unfinished
            WHERE due_at = 0 AND source = _s.source AND consumer = _s.consumer AND type_key(route) = type_key(wanted) AND tenant >= _from
            ORDER BY tenant LIMIT 1
        ) lowest ORDER BY tenant LIMIT 1
    );
END $$;


--
-- Name: note_finding_v2(bigint, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.note_finding_v2(_number bigint, _finding bytea) RETURNS void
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
    PERFORM begin_refused_write();
    UPDATE refused SET finding = _finding WHERE number = _number;
END $$;


--
-- Name: older_below(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.older_below() RETURNS bigint
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT unindexed_below FROM sources WHERE unindexed_below IS NOT NULL ORDER BY 1 DESC LIMIT 1);
END $$;


--
-- Name: overtakes(bytea, bytea, bytea, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.overtakes(_source bytea, _consumer bytea, _order_key bytea, _seq bigint) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT
    AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unfinished WHERE source = _source AND consumer = _consumer AND order_key = _order_key
            AND (seq < _seq AND coalesce(due_at, 0) = 0) IS TRUE
    );
END $$;


--
-- Name: pause_v2(bigint, bytea, bytea, boolean, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.pause_v2(_clock bigint, _source bytea, _key bytea, _paused boolean, _action oncehook_inbox.action) RETURNS void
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
    PERFORM add_audit_v2(_clock, _action);
    UPDATE sources SET paused = _paused WHERE name = _source AND _key IS NULL;
    UPDATE consumers SET paused = _paused WHERE source = _source AND (key = _key OR (_key IS NULL AND NOT _paused));
END $$;


--
-- Name: places_v2(text, text, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.places_v2(_table text, _state text, _from bigint, _rows bigint, OUT places bigint[]) RETURNS bigint[]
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
        places := ARRAY(SELECT DISTINCT seq FROM unfinished WHERE seq <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSIF _state = 'delivered' THEN
        places := ARRAY(SELECT DISTINCT seq FROM finished WHERE seq <= _from ORDER BY 1 DESC LIMIT _rows);
    ELSE
        places := ARRAY(
            (SELECT DISTINCT seq FROM unfinished WHERE state <> 'accepted' AND state = _state AND seq <= _from ORDER BY 1 DESC LIMIT _rows)
            UNION
            (SELECT DISTINCT seq FROM finished WHERE state <> 'delivered' AND state = _state AND seq <= _from ORDER BY 1 DESC LIMIT _rows)
            ORDER BY 1 DESC LIMIT _rows
        );
    END IF;
END $$;


--
-- Name: probe_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.probe_v2(_clock bigint, OUT version integer) RETURNS integer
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
-- Name: quarantine_entry_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.quarantine_entry_v2(_number bigint) RETURNS SETOF oncehook_inbox.quarantine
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
-- Name: quarantine_kind(integer); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.quarantine_kind(worth integer) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE worth WHEN '-1'::integer THEN 'spare'::text WHEN 0 THEN 'refused'::text ELSE 'answered'::text END;


--
-- Name: quarantine_of_v2(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.quarantine_of_v2(_key bytea) RETURNS SETOF oncehook_inbox.quarantine_records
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
-- Name: queue_older_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.queue_older_v2(_step bigint) RETURNS void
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
    _below bigint;
    _floor bigint;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM lock_dealing();
    PERFORM lock_index();
    _below := older_below();
    _floor := coalesce((SELECT seq FROM events WHERE seq < _below ORDER BY seq DESC OFFSET _step - 1 LIMIT 1), 0);
    INSERT INTO unindexed
    SELECT seq FROM events WHERE seq >= _floor AND seq < _below AND seq < (SELECT unindexed_below FROM sources WHERE name = source)
    ON CONFLICT DO NOTHING;
    UPDATE sources SET unindexed_below = CASE WHEN _floor > first_seq THEN _floor END WHERE unindexed_below > _floor;
END $$;


--
-- Name: record_losses(bigint, bigint[], bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.record_losses(_now bigint, _seqs bigint[], _consumer bytea) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO attempts (event, consumer, number, started_at, result, next_at, worker)
    SELECT seq, consumer, attempts, claimed_at, 'lost', _now, worker FROM unfinished
    WHERE seq = ANY (_seqs) AND (state = 'running' AND consumer = coalesce(_consumer, consumer)) IS TRUE;
END $$;


--
-- Name: recorded_v2(bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.recorded_v2(_keys bytea[]) RETURNS TABLE(wanted bytea, is_event boolean)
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
    FOREACH wanted IN ARRAY coalesce(_keys, '{}') LOOP
        is_event := EXISTS (SELECT FROM events WHERE key = wanted);
        IF is_event OR EXISTS (SELECT FROM quarantine WHERE key = wanted) THEN
            RETURN NEXT;
        END IF;
    END LOOP;
END $$;


--
-- Name: refused; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.refused (
    number bigint NOT NULL,
    at bigint NOT NULL,
    expires_at bigint NOT NULL,
    weight bigint NOT NULL,
    source bytea NOT NULL,
    tenant bytea NOT NULL,
    share bytea NOT NULL,
    code text NOT NULL,
    correlation_id bytea NOT NULL,
    finding bytea,
    request bytea NOT NULL
);


--
-- Name: refused_after_v2(bytea, bytea, bigint, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.refused_after_v2(_source bytea, _tenant bytea, _number bigint, _weight bigint, _least bigint) RETURNS SETOF oncehook_inbox.refused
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
    RETURN QUERY SELECT * FROM refused WHERE number = ANY (ARRAY(
        SELECT number FROM (
            SELECT number, sum(weight) OVER (ORDER BY number) - weight AS before
            FROM (SELECT number, weight FROM refused WHERE source = _source AND tenant = _tenant AND number > _number
                  ORDER BY number LIMIT _weight / _least) next
        ) summed WHERE before < _weight
    )) ORDER BY number;
END $$;


--
-- Name: refused_dropped; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.refused_dropped (
    source bytea NOT NULL,
    count bigint NOT NULL
);


--
-- Name: refused_dropped_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.refused_dropped_v2() RETURNS SETOF oncehook_inbox.refused_dropped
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
    RETURN QUERY SELECT * FROM refused_dropped ORDER BY source;
END $$;


--
-- Name: refused_heaps_v2(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.refused_heaps_v2() RETURNS TABLE(source bytea, tenant bytea, share bytea, code text, count bigint, weight bigint, first_at bigint, last_at bigint, first_expiry bigint, newest bigint, finding bytea)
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
BEGIN
    RETURN QUERY
    SELECT source, tenant, share, code, count(*), sum(weight)::bigint, min(at), max(at), min(expires_at), max(number),
        (array_agg(finding ORDER BY number DESC) FILTER (WHERE finding IS NOT NULL))[1]
    FROM refused GROUP BY source, tenant, share, code;
END $$;


--
-- Name: relabel_refused_v2(bigint[], text); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.relabel_refused_v2(_numbers bigint[], _code text) RETURNS void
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
    PERFORM begin_refused_write();
    UPDATE refused SET code = _code, finding = NULL WHERE number = ANY (_numbers);
END $$;


--
-- Name: remember_v2(bigint, bytea[], bytea[], bigint[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.remember_v2(_clock bigint, _names bytea[], _content_rules bytea[], _key_floors bigint[], _index_fields bytea[], OUT seed bytea) RETURNS bytea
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
    -- An event is then dealt either under the new fields, or before the mark for older events is set.
    PERFORM lock_dealing();
    INSERT INTO sources AS s (name, content_rule, key_floor, index_fields, first_seq, first_ran_at)
    SELECT *, (SELECT coalesce(max(seq), 0) FROM events), _now FROM unnest(_names, _content_rules, _key_floors, _index_fields) ORDER BY 1
    ON CONFLICT (name) DO UPDATE SET content_rule = excluded.content_rule, key_floor = excluded.key_floor,
        index_fields = excluded.index_fields, unindexed_below = CASE
            WHEN s.index_fields IS NOT DISTINCT FROM excluded.index_fields THEN s.unindexed_below
            WHEN excluded.index_fields IS NOT NULL THEN excluded.first_seq + 1
        END;
    SELECT f.seed INTO seed FROM format f;
END $$;


--
-- Name: remove_refused_v2(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.remove_refused_v2(_numbers bigint[]) RETURNS void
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
    PERFORM begin_refused_write();
    DELETE FROM refused WHERE number = ANY (_numbers);
END $$;


--
-- Name: renew_v2(bigint, bytea, bigint[], bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.renew_v2(_clock bigint, _consumer bytea, _seqs bigint[], _token bigint, _length bigint, OUT renewed bigint) RETURNS bigint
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
    UPDATE unfinished SET due_at = _now + _length
    WHERE seq = ANY (_seqs) AND consumer = _consumer AND lease_token = _token AND due_at IS NOT NULL;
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
-- Name: repeats_of_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.repeats_of_v2(_seq bigint) RETURNS SETOF oncehook_inbox.repeats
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
-- Name: retry_v2(bigint, bigint[], bytea[], text, oncehook_inbox.action); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.retry_v2(_clock bigint, _seqs bigint[], _consumers bytea[], _only_in text, _action oncehook_inbox.action, OUT count bigint) RETURNS bigint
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
    _was records;
    _superseded bigint := 0;
BEGIN
    PERFORM lock_events(_seqs);
    count := 0;
    FOR _place IN 1..coalesce(cardinality(_seqs), 0) LOOP
        SELECT * INTO _was FROM records WHERE seq = _seqs[_place] AND consumer = _consumers[_place];
        CONTINUE WHEN NOT FOUND OR _was.exact_digest IS NOT NULL OR _was.state = 'running' OR _was.state <> coalesce(_only_in, _was.state);
        IF NOT _was.is_latest THEN
            CONTINUE WHEN _was.state NOT IN ('terminal_failure', 'unsupported', 'unwanted');
            UPDATE finished SET state = 'superseded', finished_at = _now WHERE seq = _was.seq AND consumer = _was.consumer;
            _superseded := _superseded + 1;
            CONTINUE;
        END IF;
        WITH reopened AS (DELETE FROM finished WHERE seq = _was.seq AND consumer = _was.consumer RETURNING *)
        INSERT INTO unfinished (seq, consumer, received_at, attempts, forgiven, inline, state, source, order_key, route, tenant)
        SELECT seq, consumer, received_at, attempts, 0, inline, 'retrying', source, order_key, coalesce(_was.route, _was.event_type),
               coalesce(_was.tenant, '')
        FROM reopened;
        UPDATE unfinished
        SET state = CASE attempts WHEN 0 THEN 'accepted' ELSE 'retrying' END, due_at = CASE WHEN NOT inline THEN 0 END, ready_at = _now,
            forgiven = attempts, lease_token = NULL
        WHERE seq = _was.seq AND consumer = _was.consumer;
        IF _was.inline THEN
            UPDATE events SET answer_status = NULL, answer_headers = NULL, answer_body = NULL WHERE seq = _was.seq;
        END IF;
        count := count + 1;
    END LOOP;
    IF count + _superseded > 0 THEN
        PERFORM add_audit_v2(_now, _action);
    END IF;
END $$;


--
-- Name: revisions_of_v2(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.revisions_of_v2(_key bytea) RETURNS SETOF oncehook_inbox.records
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
-- Name: reword_audit_v2(bigint, bigint[], bytea[], bytea[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.reword_audit_v2(_clock bigint, _numbers bigint[], _reasons bytea[], _tenants bytea[], _details bytea[]) RETURNS void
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
    FOR _place IN 1..coalesce(cardinality(_numbers), 0) LOOP
        UPDATE audit SET reason = _reasons[_place], tenant = _tenants[_place], detail = _details[_place] WHERE number = _numbers[_place];
    END LOOP;
END $$;


--
-- Name: said_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.said_v2(_seq bigint) RETURNS TABLE(consumer_name bytea, number bigint, said bytea)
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
    SELECT r.consumer_name, a.number, a.said FROM records r JOIN attempts a ON event = _seq AND a.consumer = r.consumer
    WHERE seq = _seq AND a.said IS NOT NULL ORDER BY a.consumer, a.number;
END $$;


--
-- Name: set_routes_v2(bigint, bigint[], bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.set_routes_v2(_clock bigint, _seqs bigint[], _routes bytea[]) RETURNS void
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
    PERFORM lock_events(_seqs);
    UPDATE events SET route = _routes[array_position(_seqs, seq)] WHERE seq = ANY (_seqs);
    UPDATE unfinished SET route = _routes[array_position(_seqs, seq)] WHERE seq = ANY (_seqs);
END $$;


--
-- Name: settle_consumers(bigint, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.settle_consumers(_now bigint, _step bigint, _most bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    _c consumers;
    _seen bigint[];
    _seqs bigint[];
BEGIN
    FOR _c IN SELECT * FROM consumers WHERE settle_from IS NOT NULL ORDER BY standing LIMIT _most LOOP
        SELECT array_agg(seq), array_agg(seq) FILTER (WHERE source = _c.source AND exact_digest IS NULL) INTO _seen, _seqs
        FROM (SELECT seq, source, exact_digest FROM events WHERE seq >= _c.settle_from ORDER BY seq LIMIT _step) step;
        PERFORM lock_events(_seqs);
        IF _c.standing = 'active' THEN
            _seqs := ARRAY(
                SELECT seq FROM facts e WHERE seq = ANY (_seqs) AND exact_digest IS NULL
                    AND coalesce(received_at >= _c.since, (SELECT NOT inline FROM unfinished WHERE seq = e.seq AND consumer = 'default'))
                    AND (SELECT true FROM progress WHERE seq = e.seq AND consumer = _c.key LIMIT 1) IS NULL
            );
            PERFORM give(_seqs, _c.key);
            UPDATE finished SET state = 'skipped' WHERE seq = ANY (_seqs) AND (state = 'unwanted') IS TRUE;
        ELSIF _c.standing = 'leaving' THEN
            UPDATE finished SET state = 'skipped', finished_at = _now
            WHERE seq = ANY (_seqs) AND consumer = _c.key AND NOT inline AND (state IN ('terminal_failure', 'unsupported')) IS TRUE;
            WITH closed AS (DELETE FROM unfinished WHERE seq = ANY (_seqs) AND consumer = _c.key AND NOT inline RETURNING *)
            INSERT INTO finished SELECT seq, received_at, attempts, _now, false, true, 'skipped', source, order_key, consumer FROM closed;
            PERFORM mark_if_unwanted(_seqs, _c.key);
        ELSE
            DELETE FROM unfinished u WHERE seq = ANY (_seqs) AND consumer = _c.key AND state = 'accepted'
                AND (SELECT true FROM progress WHERE seq = u.seq AND consumer <> _c.key LIMIT 1);
        END IF;
        UPDATE consumers SET settle_from = _seen[_step] + 1 WHERE source = _c.source AND key = _c.key;
        EXIT WHEN cardinality(_seen) = _step;
        DELETE FROM consumers WHERE source = _c.source AND key = _c.key AND standing <> 'active';
    END LOOP;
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
-- Name: steer_v2(bigint, bytea, bytea, bytea, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.steer_v2(_clock bigint, _source bytea, _key bytea, _flow bytea, _version bigint, OUT is_written boolean, OUT flow bytea, OUT flow_version bigint, OUT at bigint) RETURNS record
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
    PERFORM set_config('synchronous_commit', 'off', true);
    UPDATE consumers c SET flow = _flow, flow_version = _version + 1 WHERE source = _source AND key = _key AND c.flow_version = _version;
    is_written := FOUND;
    SELECT c.flow, c.flow_version INTO flow, flow_version FROM consumers c WHERE source = _source AND key = _key;
    flow_version := coalesce(flow_version, 0);
    at := time_now(_clock);
END $$;


--
-- Name: sum_activity_v2(bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.sum_activity_v2(_width bigint, _since bigint) RETURNS SETOF oncehook_inbox.activity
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
    RETURN QUERY SELECT _width, _since, source, ''::bytea, sum(accepted)::bigint, sum(repeated)::bigint, sum(refused)::bigint,
        sum(delivered)::bigint, sum(failed)::bigint, sum(waited)::bigint, max(longest_wait), min(first_at), max(admitted_at),
        max(refused_at), (array_agg(refusal ORDER BY refused_at DESC))[1]
    FROM activity WHERE width = _width AND at >= _since AND consumer = '' GROUP BY source;
END $$;


--
-- Name: survey_v2(bigint, boolean, bigint, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.survey_v2(_clock bigint, _by_tenant boolean, _step bigint, _most_consumers bigint, _suspect_after bigint) RETURNS TABLE(at bigint, highest bigint, is_behind boolean, due bigint, has_suspects boolean, route bytea, since bigint, member oncehook_inbox.roster)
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
    _now bigint := time_now(_clock);
    _source bytea := '';
    _consumer bytea := '';
    _route bytea := '';
    _tenant bytea := '';
    _sources bytea[] := '{}';
    _member roster;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    is_behind := false;
    IF (SELECT first_seq FROM arrivals ORDER BY first_seq LIMIT 1) IS NOT NULL THEN
        PERFORM lock_dealing();
        is_behind := deal(_step);
    END IF;
    IF EXISTS (SELECT FROM consumers WHERE settle_from IS NOT NULL) THEN
        PERFORM lock_dealing();
        PERFORM settle_consumers(_now, _step, _most_consumers);
        is_behind := is_behind OR EXISTS (SELECT FROM consumers WHERE settle_from IS NOT NULL);
    END IF;
    due := next_due();
    IF due <= _now THEN
        UPDATE unfinished SET ready_at = due_at, due_at = 0 WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM unfinished WHERE due_at > 0 AND due_at <= _now AND NOT inline ORDER BY due_at LIMIT _step FOR UPDATE SKIP LOCKED
        ));
        due := next_due();
        is_behind := is_behind OR (due <= _now) IS TRUE;
    END IF;
    at := _now;
    highest := (SELECT coalesce(max(seq), 0) FROM events);
    has_suspects := EXISTS (
        SELECT FROM unfinished WHERE state <> 'accepted' AND state = 'running' AND (due_at = 0 AND losses + 1 >= _suspect_after) IS TRUE
    );
    RETURN NEXT;

    -- Skips from route to route in the index, so that the number of waiting events does not matter.
    LOOP
        SELECT source, consumer, u.route, type_key(u.route), tenant, coalesce(ready_at, received_at)
        INTO _source, _consumer, route, _route, _tenant, since FROM unfinished u
        WHERE due_at = 0 AND (source, consumer, type_key(u.route), tenant) >= (_source, _consumer, _route, _tenant)
        ORDER BY source, consumer, type_key(u.route), tenant, seq LIMIT 1;
        EXIT WHEN NOT FOUND;
        _member.source := _source;
        _member.consumer := _consumer;
        member := _member;
        RETURN NEXT;
        IF _sources[cardinality(_sources)] IS DISTINCT FROM _source THEN
            _sources := _sources || _source;
        END IF;
        IF _by_tenant THEN
            _tenant := _tenant || '\x00'::bytea;
        ELSE
            _route := _route || '\x00'::bytea;
            _tenant := '';
        END IF;
    END LOOP;
    route := NULL;
    FOR _member IN SELECT * FROM roster WHERE source = ANY (_sources) LOOP
        member := _member;
        RETURN NEXT;
    END LOOP;
END $$;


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
    -- A kept response outlives the payload, and an erasure must still find it.
    PERFORM lock_index();
    DELETE FROM index_entries WHERE event = ANY (ARRAY(
        SELECT seq FROM events e WHERE seq = ANY (_seqs)
            AND (length(answer_body) > 0 AND (SELECT bool_or(inline) FROM progress WHERE seq = e.seq)) IS NOT TRUE
    ));
    UPDATE finished SET has_content = false WHERE seq = ANY (_seqs) AND has_content;
    UPDATE attempts SET said = NULL WHERE event = ANY (_seqs) AND said IS NOT NULL;
    PERFORM record_losses(_now, _seqs, NULL);
    FOR _ended IN
        WITH over AS (DELETE FROM unfinished WHERE seq = ANY (_seqs) RETURNING *)
        INSERT INTO finished SELECT seq, received_at, attempts, _now, inline, false, 'terminal_failure', source, order_key, consumer FROM over
        RETURNING source, consumer, order_key
    LOOP
        PERFORM unpark(_ended.source, _ended.consumer, _ended.order_key);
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


--
-- Name: tally_events(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.tally_events() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    AS $$
BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO tallies (source, consumer, kind, count) SELECT source, consumer, state, count(*) FROM added GROUP BY 1, 2, 3;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO tallies (source, consumer, kind, count) SELECT source, consumer, state, -count(*) FROM removed GROUP BY 1, 2, 3;
    ELSE
        INSERT INTO tallies (source, consumer, kind, count)
        SELECT source, consumer, state, sum(change) FROM (
            SELECT source, consumer, state, 1 AS change FROM added UNION ALL SELECT source, consumer, state, -1 FROM removed
        ) changes GROUP BY 1, 2, 3 HAVING sum(change) <> 0;
    END IF;
    RETURN NULL;
END $$;


--
-- Name: tally_quarantine(); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.tally_quarantine() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'oncehook_inbox', 'pg_temp'
    AS $$
DECLARE
    _sign integer := CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END;
BEGIN
    INSERT INTO tallies
    SELECT source, quarantine_kind(worth), _sign * count(*), _sign * sum(bytes)
    FROM changed GROUP BY 1, 2;
    RETURN NULL;
END $$;


--
-- Name: tenants_in_turn(oncehook_inbox.search, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.tenants_in_turn(_s oncehook_inbox.search, _most bigint, OUT tenants bytea[]) RETURNS bytea[]
    LANGUAGE plpgsql
    AS $$
DECLARE
    _from bytea := _s.tenant || '\x00'::bytea;
    _tenant bytea;
BEGIN
    tenants := '{}';
    WHILE cardinality(tenants) < _most LOOP
        _tenant := next_tenant(_s, _from);
        EXIT WHEN _tenant IS NULL;
        tenants := tenants || _tenant;
        _from := _tenant || '\x00'::bytea;
    END LOOP;
    -- Most sources have no tenants.
    IF _s.tenant = '' AND tenants = '{}' THEN
        tenants := ARRAY[_s.tenant];
        RETURN;
    END IF;
    _from := '';
    WHILE cardinality(tenants) < _most LOOP
        _tenant := next_tenant(_s, _from);
        EXIT WHEN (_tenant <= _s.tenant) IS NOT TRUE;
        tenants := tenants || _tenant;
        _from := _tenant || '\x00'::bytea;
    END LOOP;
END $$;


--
-- Name: time_now(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.time_now(manual bigint) RETURNS bigint
    LANGUAGE sql
    RETURN COALESCE(manual, (floor((date_part('epoch'::text, clock_timestamp()) * (1000)::double precision)))::bigint);


--
-- Name: total(bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.total(numbers bigint[]) RETURNS numeric
    LANGUAGE sql IMMUTABLE
    RETURN (SELECT sum(number.number) AS sum FROM unnest(total.numbers) number(number));


--
-- Name: trim_refused_v2(bytea, bytea, bigint, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.trim_refused_v2(_source bytea, _share bytea, _weight bigint, _least bigint, OUT count bigint, OUT freed bigint) RETURNS record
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
    PERFORM begin_refused_write();
    WITH gone AS (
        DELETE FROM refused WHERE number = ANY (ARRAY(
            SELECT number FROM (
                SELECT number, sum(weight) OVER (ORDER BY number) - weight AS before
                FROM (SELECT number, weight FROM refused WHERE source = _source AND share = _share
                      ORDER BY number LIMIT _weight / _least + 1) oldest
            ) summed WHERE before < _weight
        )) RETURNING weight
    ) SELECT count(*), coalesce(sum(weight), 0) INTO count, freed FROM gone;
    PERFORM count_dropped(ARRAY[_source], ARRAY[count]);
END $$;


--
-- Name: twin_entries_v2(bytea, bytea, bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.twin_entries_v2(_source bytea, _key bytea, _ids bytea[]) RETURNS SETOF oncehook_inbox.quarantine_records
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
    _content_keys bytea[] := content_keys_of(_key);
BEGIN
    RETURN QUERY
    SELECT * FROM quarantine_records WHERE number = ANY (ARRAY(
        SELECT number FROM quarantine WHERE source = _source AND (twin_of = ANY (_ids) OR content_key = ANY (_content_keys))
    ));
END $$;


--
-- Name: twin_events_v2(bytea, bytea, bytea[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.twin_events_v2(_source bytea, _key bytea, _ids bytea[]) RETURNS SETOF oncehook_inbox.records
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
    _content_keys bytea[] := content_keys_of(_key);
    _seqs bigint[] := ARRAY(
        SELECT seq FROM events WHERE content_key = ANY (_content_keys)
        UNION
        SELECT seq FROM events WHERE twin_of IS NOT NULL AND type_key(twin_of) = ANY (ARRAY(SELECT type_key(unnest(_ids))))
    );
BEGIN
    RETURN QUERY SELECT * FROM records WHERE seq = ANY (_seqs) AND source = _source ORDER BY seq;
END $$;


--
-- Name: type_key(bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.type_key(event_type bytea) RETURNS bytea
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (length(event_type) <= 256) THEN event_type ELSE sha256(event_type) END;


--
-- Name: unanswered_v2(bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.unanswered_v2(_clock bigint) RETURNS TABLE(source bytea, failed bigint, lapsed bigint)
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
    RETURN QUERY
    SELECT u.source, count(*) FILTER (WHERE state = 'retrying'), count(*) FILTER (WHERE state = 'running' AND due_at <= _now)
    FROM unfinished u WHERE inline GROUP BY 1;
END $$;


--
-- Name: unpark(bytea, bytea, bytea); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.unpark(_source bytea, _consumer bytea, _order_key bytea) RETURNS void
    LANGUAGE plpgsql STRICT
    AS $$
DECLARE
    _seq bigint;
    _route bytea;
    _from bytea := '';
BEGIN
    LOOP
        SELECT seq, type_key(route) INTO _seq, _route FROM unfinished
        WHERE source = _source AND consumer = _consumer AND order_key = _order_key AND standing(state, due_at) = 2
            AND type_key(route) >= _from
        ORDER BY type_key(route), seq LIMIT 1;
        EXIT WHEN NOT FOUND;
        UPDATE unfinished SET due_at = 0 WHERE seq = _seq AND consumer = _consumer;
        _from := _route || '\x00'::bytea;
    END LOOP;
END $$;


--
-- Name: waiting_v2(bytea, bytea, bytea, bigint); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.waiting_v2(_source bytea, _consumer bytea, _route bytea, _limit bigint, OUT seqs bigint[]) RETURNS bigint[]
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
    seqs := ARRAY(
        SELECT seq FROM unfinished WHERE due_at = 0 AND source = _source AND consumer = _consumer AND type_key(route) = type_key(_route)
        ORDER BY tenant, seq LIMIT _limit
    );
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
-- Name: write_entries_v2(bigint[], bytea[], bytea[], bigint[]); Type: FUNCTION; Schema: oncehook_inbox; Owner: -
--

CREATE FUNCTION oncehook_inbox.write_entries_v2(_events bigint[], _fields bytea[], _keys bytea[], _owners bigint[]) RETURNS void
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
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM lock_index();
    WITH taken AS (
        DELETE FROM unindexed WHERE event = ANY (ARRAY(
            SELECT event FROM unnest(_events, _fields) indexed (event, fields) WHERE (
                SELECT fields IS NOT DISTINCT FROM (SELECT index_fields FROM sources WHERE name = source) FROM events WHERE seq = event LIMIT 1
            ) IS NOT FALSE
        )) RETURNING event
    )
    SELECT array_agg(event) INTO _events FROM taken WHERE (SELECT exact_digest IS NULL FROM events WHERE seq = event LIMIT 1);
    DELETE FROM index_entries WHERE event = ANY (_events);
    INSERT INTO index_entries SELECT * FROM unnest(_keys, _owners) entries (key, event) WHERE event IN (SELECT unnest(_events))
    ON CONFLICT DO NOTHING;
END $$;


--
-- Name: arrivals; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.arrivals (
    first_seq bigint NOT NULL,
    seqs bigint[] NOT NULL
)
WITH (vacuum_truncate='false', vacuum_index_cleanup='on');
ALTER TABLE ONLY oncehook_inbox.arrivals ALTER COLUMN seqs SET STORAGE EXTERNAL;


--
-- Name: audit_events; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.audit_events (
    entry bigint NOT NULL,
    key bytea NOT NULL,
    source bytea NOT NULL,
    event_id bytea NOT NULL
);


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
    probes bigint NOT NULL,
    seed bytea
);


--
-- Name: TABLE format; Type: COMMENT; Schema: oncehook_inbox; Owner: -
--

COMMENT ON TABLE oncehook_inbox.format IS '0.1.0 a68a9b801e16fd98ee6740c46aadfe15 2';


--
-- Name: index_entries; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.index_entries (
    key bytea NOT NULL,
    event bigint NOT NULL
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
    handled_at bigint NOT NULL,
    consumer bytea DEFAULT '\x64656661756c74'::bytea NOT NULL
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
-- Name: refused_number_seq; Type: SEQUENCE; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE oncehook_inbox.refused ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME oncehook_inbox.refused_number_seq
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
    bytes bigint DEFAULT 0 NOT NULL,
    consumer bytea DEFAULT '\x64656661756c74'::bytea NOT NULL
)
WITH (vacuum_truncate='false');

ALTER TABLE ONLY oncehook_inbox.tallies REPLICA IDENTITY FULL;


--
-- Name: unindexed; Type: TABLE; Schema: oncehook_inbox; Owner: -
--

CREATE TABLE oncehook_inbox.unindexed (
    event bigint NOT NULL
)
WITH (vacuum_truncate='false', vacuum_index_cleanup='on');


--
-- Data for Name: activity; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.activity (width, at, source, consumer, accepted, repeated, refused, delivered, failed, waited, longest_wait, first_at, admitted_at, refused_at, refusal) FROM stdin;
60000	1797999900000	\\x	\\x	11	0	1	12	2	0	0	1797999940000	1797999941000	1797999941000	\\x6261645f7369676e6174757265
60000	1797999900000	\\x686f6f6b73	\\x	2	0	0	0	0	0	0	1797999940000	1797999940000	0	\\x
60000	1797999900000	\\x6d656e646564	\\x	0	0	1	0	0	0	0	1797999941000	0	1797999941000	\\x6261645f7369676e6174757265
60000	1797999900000	\\x7061796d656e7473	\\x	2	0	0	0	0	0	0	1797999940000	1797999941000	0	\\x
60000	1797999900000	\\x73686f7073	\\x	7	0	0	12	2	0	0	1797999940000	1797999941000	0	\\x
60000	1797999900000	\\x73686f7073	\\x6175646974	0	0	0	3	2	0	0	1797999940000	0	0	\\x
60000	1797999900000	\\x73686f7073	\\x64656661756c74	0	0	0	5	0	0	0	1797999940000	0	0	\\x
60000	1797999900000	\\x73686f7073	\\x6d61696c	0	0	0	4	0	0	0	1797999940000	0	0	\\x
3600000	1797998400000	\\x686f6f6b73	\\x	2	0	0	0	0	0	0	1797999940000	1797999940000	0	\\x
3600000	1797998400000	\\x6d656e646564	\\x	0	0	1	0	0	0	0	1797999941000	0	1797999941000	\\x6261645f7369676e6174757265
3600000	1797998400000	\\x7061796d656e7473	\\x	2	0	0	0	0	0	0	1797999940000	1797999941000	0	\\x
3600000	1797998400000	\\x73686f7073	\\x	7	0	0	12	2	0	0	1797999940000	1797999941000	0	\\x
3600000	1797998400000	\\x73686f7073	\\x6175646974	0	0	0	3	2	0	0	1797999940000	0	0	\\x
3600000	1797998400000	\\x73686f7073	\\x64656661756c74	0	0	0	5	0	0	0	1797999940000	0	0	\\x
3600000	1797998400000	\\x73686f7073	\\x6d61696c	0	0	0	4	0	0	0	1797999940000	0	0	\\x
86400000	1797984000000	\\x686f6f6b73	\\x	2	0	0	0	0	0	0	1797999940000	1797999940000	0	\\x
86400000	1797984000000	\\x6d656e646564	\\x	0	0	1	0	0	0	0	1797999941000	0	1797999941000	\\x6261645f7369676e6174757265
86400000	1797984000000	\\x7061796d656e7473	\\x	2	0	0	0	0	0	0	1797999940000	1797999941000	0	\\x
86400000	1797984000000	\\x73686f7073	\\x	7	0	0	12	2	0	0	1797999940000	1797999941000	0	\\x
86400000	1797984000000	\\x73686f7073	\\x6175646974	0	0	0	3	2	0	0	1797999940000	0	0	\\x
86400000	1797984000000	\\x73686f7073	\\x64656661756c74	0	0	0	5	0	0	0	1797999940000	0	0	\\x
86400000	1797984000000	\\x73686f7073	\\x6d61696c	0	0	0	4	0	0	0	1797999940000	0	0	\\x
60000	1797999960000	\\x	\\x	14	2	2	4	3	0	0	1798000000000	1798000000000	1798000000000	\\x636f6e666c696374
60000	1797999960000	\\x6269747a6f72636173	\\x	1	0	0	0	0	0	0	1798000000000	1798000000000	0	\\x
60000	1797999960000	\\x68756273706f74	\\x	1	0	0	0	0	0	0	1798000000000	1798000000000	0	\\x
60000	1797999960000	\\x73686f70	\\x	10	1	2	4	3	0	0	1798000000000	1798000000000	1798000000000	\\x636f6e666c696374
60000	1797999960000	\\x73686f70	\\x64656661756c74	0	0	0	4	3	0	0	1798000000000	0	0	\\x
60000	1797999960000	\\x73686f70696679	\\x	2	1	0	0	0	0	0	1798000000000	1798000000000	0	\\x
3600000	1797998400000	\\x	\\x	25	2	3	16	5	0	0	1797999940000	1798000000000	1798000000000	\\x636f6e666c696374
3600000	1797998400000	\\x6269747a6f72636173	\\x	1	0	0	0	0	0	0	1798000000000	1798000000000	0	\\x
3600000	1797998400000	\\x68756273706f74	\\x	1	0	0	0	0	0	0	1798000000000	1798000000000	0	\\x
86400000	1797984000000	\\x	\\x	25	2	3	16	5	0	0	1797999940000	1798000000000	1798000000000	\\x636f6e666c696374
3600000	1797998400000	\\x73686f70	\\x	10	1	2	4	3	0	0	1798000000000	1798000000000	1798000000000	\\x636f6e666c696374
3600000	1797998400000	\\x73686f70	\\x64656661756c74	0	0	0	4	3	0	0	1798000000000	0	0	\\x
3600000	1797998400000	\\x73686f70696679	\\x	2	1	0	0	0	0	0	1798000000000	1798000000000	0	\\x
86400000	1797984000000	\\x6269747a6f72636173	\\x	1	0	0	0	0	0	0	1798000000000	1798000000000	0	\\x
86400000	1797984000000	\\x68756273706f74	\\x	1	0	0	0	0	0	0	1798000000000	1798000000000	0	\\x
86400000	1797984000000	\\x73686f70	\\x	10	1	2	4	3	0	0	1798000000000	1798000000000	1798000000000	\\x636f6e666c696374
86400000	1797984000000	\\x73686f70	\\x64656661756c74	0	0	0	4	3	0	0	1798000000000	0	0	\\x
86400000	1797984000000	\\x73686f70696679	\\x	2	1	0	0	0	0	0	1798000000000	1798000000000	0	\\x
\.


--
-- Data for Name: arrivals; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.arrivals (first_seq, seqs) FROM stdin;
28	{28}
30	{30}
31	{31}
32	{32}
33	{33}
\.


--
-- Data for Name: attempts; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.attempts (event, number, started_at, duration, next_at, http_status, result, reason, worker, consumer, said) FROM stdin;
7	1	1798000000000	0	\N	\N	unsupported	\N	\\x776f726b6572	\\x64656661756c74	\N
2	1	1798000000000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
3	1	1798000000000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
5	1	1798000000000	0	\N	\N	rejected	\\x6e65766572	\\x776f726b6572	\\x64656661756c74	\N
4	1	1798000000000	0	1798000005254	\N	failed	\\x6c61746572	\\x776f726b6572	\\x64656661756c74	\N
9	1	1798000000000	0	\N	201	succeeded	\N	\\x706964203330323535	\\x64656661756c74	\N
10	1	1798000000000	0	\N	\N	panicked	\\x7468652068616e646c6572206661696c6564	\\x706964203330323535	\\x64656661756c74	\N
19	1	1798000000000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
26	1	1797999940000	0	\N	\N	ignored	\N	\\x776f726b6572	\\x6175646974	\N
26	1	1797999940000	0	\N	\N	ignored	\N	\\x776f726b6572	\\x6d61696c	\N
22	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6175646974	\N
23	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6175646974	\N
25	1	1797999940000	0	\N	\N	rejected	\\x6e65766572	\\x776f726b6572	\\x6175646974	\N
24	1	1797999940000	0	1797999945330	\N	failed	\\x3632333436333465366361333066356132656432323233633336393437633434	\\x776f726b6572	\\x6175646974	\N
22	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
23	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
24	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
25	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
22	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6d61696c	\N
23	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6d61696c	\N
24	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6d61696c	\N
25	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6d61696c	\N
27	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x6175646974	\N
27	1	1797999940000	0	\N	\N	succeeded	\N	\\x776f726b6572	\\x64656661756c74	\N
\.


--
-- Data for Name: audit; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.audit (number, at, actor, reason, action, source, event_id, detail, tenant) FROM stdin;
1	1798000000000	\\x6f6e2d63616c6c	\\x74657374696e67	\\x6572617365	\\x73686f70	\\x657261736564	\N	\N
2	1798000000000	\\x6f6e2d63616c6c	\\x74657374696e67	\\x72656c65617365	\\x73686f70	\\x6163636570746564	\\x71756172616e74696e6520656e74727920312028636f6e666c6963742920626563616d65207265766973696f6e2032	\N
3	1797999940000	\\x6f6e2d63616c6c	\\x74657374696e67	\\x6469736d697373	\\x73686f7073	\\x6469736d6973736564	\\x776173207465726d696e616c5f6661696c75726520666f72206175646974	\\x62
4	1797999940000	\\x6f6e2d63616c6c	\\x74657374696e67	\\x7061757365	\\x73686f7073	\N	\\x6d61696c	\N
\.


--
-- Data for Name: audit_events; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.audit_events (entry, key, source, event_id) FROM stdin;
\.


--
-- Data for Name: consumers; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.consumers (source, key, name, standing, settle_from, since, paused, seen_at, flow, flow_version) FROM stdin;
\\x6269747a6f72636173	\\x64656661756c74	\\x64656661756c74	active	\N	\N	f	1798000000000	\N	0
\\x73686f70	\\x64656661756c74	\\x64656661756c74	active	\N	\N	f	1798000000000	\N	0
\\x73686f7073	\\x6175646974	\\x6175646974	active	\N	\N	f	1797999940000	\N	0
\\x73686f7073	\\x64656661756c74	\\x64656661756c74	active	\N	\N	f	1797999940000	\N	0
\\x73686f7073	\\x6d61696c	\\x6d61696c	active	\N	\N	t	1797999940000	\N	0
\.


--
-- Data for Name: events; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.events (seq, revision, content_rank, coverage, answer_status, key, source, event_id, event_type, scope, version, delivery_id, correlation_id, content_key, twin_of, order_time, exact_digest, canonical_digest, answer_headers, answer_body, headers, query, body, route, tenant, origin, received_at, order_key, erased) FROM stdin;
1	1	0	31	202	\\x2cab439e0520fe21d1b1b75e7c95cf7b	\\x73686f70	\\x7072756e6564	\\x7072756e6564	\N	\N	\N	\\x30316132633636392d326663382d373663632d613563612d366635396532336166333632	\N	\N	\N	\\x278e8f0826a0b50099ba5d06df81c0385cbf80c38e71ff37afad775c66de0476	\\x27e69de2cfcc5cbf31e42354e18fe3cb2249abb54b1f3d49a10ea78bf8471668	\\x	\\x	\N	\N	\N	\N	\N	pushed	1795321600000	\N	f
3	1	0	31	202	\\x3e1f419c2fd378eb97f07c8a8a11c6d1	\\x73686f70	\\x64656c697665726564	\\x64656c697665726564	\N	\N	\N	\\x30316132633636392d333061342d373136332d623932642d396535633665346332656537	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a2264656c697665726564222c226e6f7465223a22222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a2264656c697665726564227d	\N	\N	pushed	1798000000000	\N	f
4	1	0	31	202	\\xbc17ccf5059332df84e4006b9204a36e	\\x73686f70	\\x7265747279696e67	\\x7265747279696e67	\N	\N	\N	\\x30316132633636392d333061362d373731362d386362362d333262356664646339353864	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a227265747279696e67222c226e6f7465223a22222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a227265747279696e67227d	\N	\N	pushed	1798000000000	\N	f
5	1	0	31	202	\\x7f57d81aede9c421bfccce6281879c91	\\x73686f70	\\x6661696c6564	\\x6661696c6564	\N	\N	\N	\\x30316132633636392d333061372d373664392d393732362d633866376432376634636234	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a226661696c6564222c226e6f7465223a22222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a226661696c6564227d	\N	\N	pushed	1798000000000	\N	f
6	1	0	31	202	\\xbbb722943b78a785006a6943aca291b9	\\x73686f70	\\x6163636570746564	\\x6163636570746564	\N	\N	\N	\\x30316132633636392d333061392d373633362d383335352d306463326532343432653663	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a226163636570746564222c226e6f7465223a22222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a226163636570746564227d	\N	\N	pushed	1798000000000	\N	f
7	1	0	3	202	\\x0144cb0fcca1eae87320ed2dc201e89c	\\x6269747a6f72636173	\\x756e737570706f72746564	\\x6f726465722e63726561746564	\\x3031396263313030303030303730303038303030303030303030303030306231	\N	\\x756e737570706f72746564	\\x30316132633636392d333061612d373265342d616332652d633830626434396364623837	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d776562686f6f6b2d64656c69766572792d69643a756e737570706f727465640a782d776562686f6f6b2d6576656e743a6f726465722e637265617465640a782d776562686f6f6b2d737562736372697074696f6e2d69643a30313962633130303030303037303030383030303030303030303030303062310a782d776562686f6f6b2d74696d657374616d703a323032362d31322d32335430343a32363a34302e303030303030302b30303a30300a	\N	\\x7b226f726465724964223a226f72645f31303031222c22746f74616c223a34322e30302c2263757272656e6379223a22455552227d	\N	\N	pushed	1798000000000	\N	f
30	1	0	17	202	\\xe8cda1021f2d0a7be5143734ba3898d7	\\x686f6f6b73	\\x7477696e	\\x7265706f7369746f72795f6469737061746368	\N	\N	\\x7477696e	\\x30316132633636392d333334362d373038652d626535302d623661373834616230373465	\N	\\x6669727374	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d6769746875622d64656c69766572793a7477696e0a782d6769746875622d6576656e743a7265706f7369746f72795f64697370617463680a	\N	\\x7b22616374696f6e223a226465706c6f79227d	\\x0a7265706f7369746f72795f64697370617463680a7265706f7369746f72795f64697370617463682e6465706c6f790a	\N	pushed	1797999940000	\N	f
2	1	0	31	202	\\xa3766a032510188d2e73b490fd5ae483	\\x73686f70	\\x657261736564	\\x657261736564	\N	\N	\N	\\x30316132633636392d333061312d373735622d616335612d373431633539313061316634	\N	\N	\N	\\x9cb572fe268f0b07a7b114d526d32e37ef04acebcef36b46f9033e95530490a1	\\xe312dd3d12489ca60d14c200dfd3c5d222eb83d30af0a90abb25506879a36225	\\x	\\x	\N	\N	\N	\N	\N	pushed	1798000000000	\N	t
9	1	0	31	201	\\xd929629f78670385a525585bebf81c78	\\x73686f70	\\x696e6c696e65	\\x696e6c696e65	\N	\N	\N	\\x30316132633636392d333132342d373264392d616331642d656434386233633731356235	\N	\N	\N	\N	\N	\\x657461673a6b6570740a	\\x646f6e65	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a22696e6c696e65222c226e6f7465223a22222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a22696e6c696e65227d	\N	\N	pushed	1798000000000	\N	f
10	1	0	31	\N	\\x2558e6f820209e6ecc4b5ed929346ac2	\\x73686f70	\\x756e616e737765726564	\\x756e616e737765726564	\N	\N	\N	\\x30316132633636392d333133302d373463652d613038342d663336383638633338373036	\N	\N	\N	\N	\N	\N	\N	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a22756e616e737765726564222c226e6f7465223a22222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a22756e616e737765726564227d	\N	\N	pushed	1798000000000	\N	f
13	2	0	31	\N	\\xbbb722943b78a785006a6943aca291b9	\\x73686f70	\\x6163636570746564	\\x6163636570746564	\N	\N	\N	\\x30316132633636392d333133352d373438632d383562652d363930373333343932366138	\N	\N	\N	\N	\N	\N	\N	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a226163636570746564222c226e6f7465223a2272656c6561736564222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a226163636570746564227d	\N	\N	pushed	1798000000000	\N	f
14	1	0	1	200	\\x5e997b8f38933a5a3e6f9daa8433f7c6	\\x73686f70696679	\\x6669727374	\\x6f72646572732f637265617465	\\x61	\N	\N	\\x30316132633636392d333135322d373639302d393061612d383331386461316436333436	\\x489fb1861f650adbca0ea240bfba2a98	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d73686f706966792d73686f702d646f6d61696e3a610a782d73686f706966792d776562686f6f6b2d69643a66697273740a782d73686f706966792d746f7069633a6f72646572732f6372656174650a	\N	\\x7b226f72646572223a20317d	\\x0a6f72646572732f6372656174650a4f52444552535f4352454154450a	\N	pushed	1798000000000	\N	f
16	1	1	1	200	\\x4381ee669a50308c40148e2930834816	\\x73686f70696679	\\x72656c6162656c6c6564	\\x6f72646572732f70616964	\\x61	\N	\N	\\x30316132633636392d333135382d373338652d616462392d346266623438323033656361	\\x489fb1861f650adbca0ea240bfba2a98	\\x6669727374	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d73686f706966792d73686f702d646f6d61696e3a610a782d73686f706966792d776562686f6f6b2d69643a72656c6162656c6c65640a782d73686f706966792d746f7069633a6f72646572732f706169640a	\N	\\x7b226f72646572223a20317d	\\x0a6f72646572732f706169640a4f52444552535f504149440a	\N	pushed	1798000000000	\N	f
18	1	0	31	202	\\x1b06dcceabf31472d087e1103fb9f69a	\\x68756273706f74	\\x313a66393930313465353435316134313737666562303139393362336463343532396638386334323162	\\x	\N	\N	\N	\\x30316132633636392d333136622d373532372d613134342d373861336465663537646536	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d68756273706f742d726571756573742d74696d657374616d703a313739383030303030303030300a	\\x6170703d636166c3a9	\\x7b226576656e744964223a20317d	\N	\N	pushed	1798000000000	\N	f
19	1	0	31	202	\\x96e46ac22bc02b8efd6397f481892cc0	\\x73686f70	\\x68616e646c6564	\\x6f726465726564	\N	\N	\N	\\x30316132633636392d333136652d373038372d623538372d313663666430386462613563	\N	\N	\\x8000000000000000000000012a05f200	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226163636f756e745f6b6579223a2261222c2263726561746564223a352c226964223a2268616e646c6564222c2274797065223a226f726465726564227d	\N	\N	pushed	1798000000000	\\x12555ed22b3488c8f80dd7a34df2cbe7	f
20	1	0	31	202	\\x3af4d598681373665fef6277a1f0ec99	\\x73686f70	\\x72756e6e696e67	\\x6f726465726564	\N	\N	\N	\\x30316132633636392d333137342d373531652d383333622d303637643430333834613531	\N	\N	\\x80000000000000000000000165a0bc00	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226163636f756e745f6b6579223a2261222c2263726561746564223a362c226964223a2272756e6e696e67222c2274797065223a226f726465726564227d	\N	\N	pushed	1798000000000	\\x12555ed22b3488c8f80dd7a34df2cbe7	f
21	1	0	31	202	\\xf65791bbc4913a10bb989af5b07840c1	\\x73686f70	\\x7061726b6564	\\x6f726465726564	\N	\N	\N	\\x30316132633636392d333137362d373165652d386164632d376532353532303731303963	\N	\N	\\x800000000000000000000000ee6b2800	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226163636f756e745f6b6579223a2261222c2263726561746564223a342c226964223a227061726b6564222c2274797065223a226f726465726564227d	\N	\N	pushed	1798000000000	\\x12555ed22b3488c8f80dd7a34df2cbe7	f
22	1	0	31	202	\\x9f21159903f939908a13620c0255aafc	\\x73686f7073	\\x70616964	\\x70616964	\N	\N	\N	\\x30316132633636392d333162612d373030632d383065642d643661376230333732623162	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b22637573746f6d6572223a226f662061222c226964223a2270616964222c2274797065223a2270616964227d	\N	\\x61	pushed	1797999940000	\N	f
23	1	0	31	202	\\x02950b9d250cad41192904993023c490	\\x73686f7073	\\x70616964	\\x70616964	\N	\N	\N	\\x30316132633636392d333232382d373539372d626230652d373532303730313262363638	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b22637573746f6d6572223a226f662062222c226964223a2270616964222c2274797065223a2270616964227d	\N	\\x62	pushed	1797999940000	\N	f
24	1	0	31	202	\\xa489e337c5f5c0190957dba334adf01d	\\x73686f7073	\\x72657472696564	\\x72657472696564	\N	\N	\N	\\x30316132633636392d333232622d373762382d383339322d346439656661633639333438	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b22637573746f6d6572223a226f662061222c226964223a2272657472696564222c2274797065223a2272657472696564227d	\N	\\x61	pushed	1797999940000	\N	f
25	1	0	31	202	\\x131fc70ff60f4cfabe2cf387a0efc4a6	\\x73686f7073	\\x6469736d6973736564	\\x6469736d6973736564	\N	\N	\N	\\x30316132633636392d333232642d373465612d616331632d343438663261393864393636	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b22637573746f6d6572223a226f662062222c226964223a226469736d6973736564222c2274797065223a226469736d6973736564227d	\N	\\x62	pushed	1797999940000	\N	f
26	1	0	31	202	\\x13152bf2adb661370d4cbc2a47e5a63f	\\x73686f7073	\\x69676e6f726564	\\x69676e6f726564	\N	\N	\N	\\x30316132633636392d333232662d373539382d396230372d616566666365623134343137	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b22637573746f6d6572223a226f662061222c226964223a2269676e6f726564222c2274797065223a2269676e6f726564227d	\N	\\x61	pushed	1797999940000	\N	f
27	1	0	0	\N	\\x5a4d81b2d69fa62294016126d09c62f5	\\x73686f7073	\\x61646d6974746564	\\x61646d6974746564	\N	\N	\N	\\x30316132633636392d333332332d373337342d386631312d326338393533373763336237	\N	\N	\N	\N	\N	\N	\N	\\x	\N	\\x7b7d	\N	\\x62	admitted	1797999940000	\N	f
28	1	0	17	202	\\x1a19b9e442d1f99354c23470a098aad7	\\x686f6f6b73	\\x6669727374	\\x7265706f7369746f72795f6469737061746368	\N	\N	\\x6669727374	\\x30316132633636392d333334342d373562322d626663302d316537386133613837306461	\\x2c0304073592ea7cb3b6e3794b6da70b	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d6769746875622d64656c69766572793a66697273740a782d6769746875622d6576656e743a7265706f7369746f72795f64697370617463680a	\N	\\x7b22616374696f6e223a226465706c6f79227d	\\x0a7265706f7369746f72795f64697370617463680a7265706f7369746f72795f64697370617463682e6465706c6f790a	\N	pushed	1797999940000	\N	f
31	1	0	31	202	\\x10819dd190e5efa4e8251732d10fa3e9	\\x7061796d656e7473	\\x707573686564	\\x61	\N	\N	\N	\\x30316132633636392d333335302d373465642d616539642d656566343435663135383565	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a22707573686564222c2274797065223a2261227d	\N	\N	pushed	1797999940000	\N	f
32	1	0	0	\N	\\x7b0dc1e72e0161389278a1f81c761088	\\x7061796d656e7473	\\x66657463686564	\\x61	\N	\N	\N	\\x30316132633636392d333335652d373034332d383238642d653231376232653163326536	\N	\N	\N	\N	\N	\N	\N	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b2263726561746564223a313739373939393934302c226964223a2266657463686564222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a2261227d	\N	\N	fetched	1797999941000	\N	f
33	1	0	31	202	\\xac490e506176462faa29ab2e3d038888	\\x73686f7073	\\x717565756564	\\x717565756564	\N	\N	\N	\\x30316132633636392d333336392d373736382d613533312d613761626133326163653137	\N	\N	\N	\N	\N	\\x	\\x	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b22637573746f6d6572223a226f662062222c226964223a22717565756564222c2274797065223a22717565756564227d	\N	\\x62	pushed	1797999941000	\N	f
\.


--
-- Data for Name: finished; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.finished (seq, received_at, attempts, finished_at, inline, has_content, state, source, order_key, consumer) FROM stdin;
1	1795321600000	1	1795321600000	f	f	delivered	\\x73686f70	\N	\\x64656661756c74
7	1798000000000	1	1798000000000	f	t	unsupported	\\x6269747a6f72636173	\N	\\x64656661756c74
3	1798000000000	1	1798000000000	f	t	delivered	\\x73686f70	\N	\\x64656661756c74
5	1798000000000	1	1798000000000	f	t	terminal_failure	\\x73686f70	\N	\\x64656661756c74
2	1798000000000	1	1798000000000	f	f	delivered	\\x73686f70	\N	\\x64656661756c74
9	1798000000000	1	1798000000000	t	t	delivered	\\x73686f70	\N	\\x64656661756c74
19	1798000000000	1	1798000000000	f	t	delivered	\\x73686f70	\\x12555ed22b3488c8f80dd7a34df2cbe7	\\x64656661756c74
26	1797999940000	0	1797999940000	f	t	ignored	\\x73686f7073	\N	\\x64656661756c74
26	1797999940000	1	1797999940000	f	t	ignored	\\x73686f7073	\N	\\x6175646974
26	1797999940000	1	1797999940000	f	t	ignored	\\x73686f7073	\N	\\x6d61696c
22	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6175646974
23	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6175646974
22	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x64656661756c74
23	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x64656661756c74
24	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x64656661756c74
25	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x64656661756c74
22	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6d61696c
23	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6d61696c
24	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6d61696c
25	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6d61696c
25	1797999940000	1	1797999940000	f	t	dismissed	\\x73686f7073	\N	\\x6175646974
27	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x6175646974
27	1797999940000	1	1797999940000	f	t	delivered	\\x73686f7073	\N	\\x64656661756c74
\.


--
-- Data for Name: format; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.format (version, probes, seed) FROM stdin;
2	0	\\x63623637343638302d623665302d343164392d383566362d343031666239613263363164
\.


--
-- Data for Name: handlers; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.handlers (source, pattern, seen_at) FROM stdin;
\\x6269747a6f72636173	\\x2a	1798000000000
\\x73686f70	\\x01	1798000000000
\\x73686f70	\\x64656c697665726564	1798000000000
\\x73686f70	\\x657261736564	1798000000000
\\x73686f70	\\x6661696c6564	1798000000000
\\x73686f70	\\x6f726465726564	1798000000000
\\x73686f70	\\x7072756e6564	1798000000000
\\x73686f70	\\x7265747279696e67	1798000000000
\\x73686f7073	\\x2a64	1797999940000
\.


--
-- Data for Name: index_entries; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.index_entries (key, event) FROM stdin;
\.


--
-- Data for Name: marks; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.marks (key, value, expires_at) FROM stdin;
\\xbd09c5b6ed13a2ea8fa92b2851698ed0	\\x8fa1c13694e043b92a067593776da0e5	1798259501000
\\xc1769f43d3b0c60dca6c263214bdf6fa	\\xc1769f43d3b0c60dca6c263214bdf6fa	9223372036854775807
\\xd48c610ca1ac9deebe9f037c9212d830	\\xd48c610ca1ac9deebe9f037c9212d830	9223372036854775807
\.


--
-- Data for Name: order_keys; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.order_keys (key, source, latest, handled_at, consumer) FROM stdin;
\\x12555ed22b3488c8f80dd7a34df2cbe7	\\x73686f70	\\x8000000000000000000000012a05f200	1798000000000	\\x64656661756c74
\.


--
-- Data for Name: quarantine; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.quarantine (number, count, first_at, last_at, bytes, coverage, fingerprint, key, source, event_id, event_type, scope, version, delivery_id, correlation_id, content_key, order_key, order_time, code, reason, twin_of, headers, query, body, route, tenant, origin, worth) FROM stdin;
2	1	1798000000000	1798000000000	107	31	\\x1ad0a1d718675dc351ae347e75316bbc	\\xbbb722943b78a785006a6943aca291b9	\\x73686f70	\\x6163636570746564	\\x6163636570746564	\N	\N	\N	\\x30316132633636392d333134312d373035332d623537322d623962663330653162383431	\N	\N	\N	conflict	\\x746865206964206973206b6e6f776e2c2077697468206f7468657220636f6e74656e74	\N	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a	\N	\\x7b226964223a226163636570746564222c226e6f7465223a2271756172616e74696e6564222c2270656e64696e675f776562686f6f6b73223a312c2274797065223a226163636570746564227d	\N	\N	pushed	0
3	1	1798000000000	1798000000000	122	1	\\xbf2dec411ca6f7381fbfe00598887254	\\x45f69ccc12923b29b62176e107a13d73	\\x73686f70696679	\\x7477696e	\\x6f72646572732f637265617465	\\x61	\N	\N	\\x30316132633636392d333135642d373431662d626265652d376134363363393633336361	\\x489fb1861f650adbca0ea240bfba2a98	\N	\N	duplicate	\\x746865207369676e6564206279746573206f6620612073746f726564206576656e7420756e6465722061206e65772069642c2074797065206f722073636f70653a206c696b656c792061207265706c6179	\\x6669727374	\\x636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a782d73686f706966792d73686f702d646f6d61696e3a610a782d73686f706966792d776562686f6f6b2d69643a7477696e0a782d73686f706966792d746f7069633a6f72646572732f6372656174650a	\N	\\x7b226f72646572223a20317d	\\x0a6f72646572732f6372656174650a4f52444552535f4352454154450a	\N	pushed	-1
\.


--
-- Data for Name: refused; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.refused (number, at, expires_at, weight, source, tenant, share, code, correlation_id, finding, request) FROM stdin;
1	1797999941000	1798259141000	4096	\\x6d656e646564	\\x	\\x	bad_signature	\\x30316132633636392d333336372d373433622d613731392d373930326563343763313938	\N	\\x504f53540a2f0a30303030303030303030303030303030303030303030303030303030303030300a636f6e74656e742d747970653a6170706c69636174696f6e2f6a736f6e0a7374726970652d7369676e61747572653a743d313739373939393934312c76313d363238653230333939393062306534313238316532616132626431653732626435313030336666613331663437663064343133343035636563663934333639360a0a7b226964223a227265636f7665726564222c2274797065223a2261227d
\.


--
-- Data for Name: refused_dropped; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.refused_dropped (source, count) FROM stdin;
\.


--
-- Data for Name: repeats; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.repeats (event, number, at, delivery_id, correlation_id) FROM stdin;
3	2	1798000000000	\N	\\x30316132633636392d333131662d373731622d383836662d623265363530616630373236
14	2	1798000000000	\N	\\x30316132633636392d333135642d373431662d626265652d376134363363393633336361
\.


--
-- Data for Name: sign_ins; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.sign_ins (key, role, name, ends_at) FROM stdin;
\\x0707070707070707070707070707070707070707070707070707070707070707	\\x6f70657261746f72	\\x6f6e2d63616c6c	9223372036854775807
\.


--
-- Data for Name: sources; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.sources (name, content_rule, key_floor, first_seq, roster_version, paused, first_ran_at, bookmark, bookmark_version, index_fields, unindexed_below) FROM stdin;
\\x68756273706f74	\\x5b5b22617474656d70744e756d626572225d2c5b5d5d	525600000	0	0	f	1795321600000	\N	0	\N	\N
\\x73686f70696679	\\x	14700000	0	0	f	1795321600000	\N	0	\N	\N
\\x6269747a6f72636173	\\x	2592300000	0	1	f	1795321600000	\N	0	\N	\N
\\x73686f70	\\x5b5b2270656e64696e675f776562686f6f6b73225d2c5b5d5d	2592300000	0	1	f	1795321600000	\N	0	\N	\N
\\x686f6f6b73	\\x5b5b5d2c5b5d2c7b22666f726d5f6a736f6e223a227061796c6f6164222c226d61785f756e7061636b6564223a32363231343430302c2272656461637465645f656d61696c73223a6e756c6c2c227369676e617475726573223a5b5d7d5d	259500000	21	0	f	1797999940000	\N	0	\N	\N
\\x73686f7073	\\x5b5b2270656e64696e675f776562686f6f6b73225d2c5b5d5d	2592300000	21	1	f	1797999940000	\N	0	\\x7b22637573746f6d6572223a5b22637573746f6d6572225d7d	\N
\\x7061796d656e7473	\\x5b5b2270656e64696e675f776562686f6f6b73225d2c5b5d5d	2592300000	21	0	f	1797999940000	\\x7b22706f736974696f6e223a313739373939393934313030302c2272656163686564223a313739373939393934313030302c2273756273637269626564223a7b222a223a313739373939393934313030307d2c226c65617365223a6e756c6c2c226e6f745f6265666f7265223a302c226576657279223a6e756c6c2c2266697273745f626567616e5f6174223a313739373939393934313030302c22626567616e5f6174223a313739373939393934313030302c22676f6f645f6174223a313739373939393934313030302c226661696c757265223a6e756c6c2c226661696c75726573223a302c227265636f7665726564223a312c226c6f7374223a307d	4	\N	\N
\.


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.tallies (source, kind, count, bytes, consumer) FROM stdin;
\\x73686f7073	running	-3	0	\\x6175646974
\\x73686f7073	delivered	2	0	\\x6175646974
\\x73686f7073	terminal_failure	1	0	\\x6175646974
\\x73686f7073	retrying	1	0	\\x6175646974
\\x73686f7073	running	-1	0	\\x6175646974
\\x73686f7073	running	-4	0	\\x64656661756c74
\\x73686f7073	delivered	4	0	\\x64656661756c74
\\x73686f7073	running	-4	0	\\x6d61696c
\\x73686f7073	delivered	4	0	\\x6d61696c
\\x73686f7073	dismissed	1	0	\\x6175646974
\\x73686f7073	terminal_failure	-1	0	\\x6175646974
\\x73686f7073	accepted	1	0	\\x6175646974
\\x73686f7073	accepted	1	0	\\x64656661756c74
\\x73686f7073	accepted	1	0	\\x6d61696c
\\x73686f7073	accepted	-1	0	\\x6175646974
\\x73686f7073	running	1	0	\\x6175646974
\\x73686f7073	accepted	-1	0	\\x64656661756c74
\\x73686f7073	running	1	0	\\x64656661756c74
\\x6269747a6f72636173	unsupported	1	0	\\x64656661756c74
\\x73686f70	accepted	1	0	\\x64656661756c74
\\x73686f70	delivered	3	0	\\x64656661756c74
\\x73686f70	retrying	1	0	\\x64656661756c74
\\x73686f70	terminal_failure	1	0	\\x64656661756c74
\\x73686f70	running	1	0	\\x64656661756c74
\\x73686f70	running	-1	0	\\x64656661756c74
\\x73686f70	delivered	1	0	\\x64656661756c74
\\x73686f70	running	1	0	\\x64656661756c74
\\x73686f70	retrying	1	0	\\x64656661756c74
\\x73686f70	running	-1	0	\\x64656661756c74
\\x73686f70	refused	1	104	\\x64656661756c74
\\x73686f70	refused	1	107	\\x64656661756c74
\\x73686f70	refused	-1	-104	\\x64656661756c74
\\x73686f70	accepted	1	0	\\x64656661756c74
\\x73686f70696679	spare	1	122	\\x64656661756c74
\\x68756273706f74	accepted	1	0	\\x64656661756c74
\\x73686f70	accepted	3	0	\\x64656661756c74
\\x73686f70696679	accepted	2	0	\\x64656661756c74
\\x73686f70	accepted	-1	0	\\x64656661756c74
\\x73686f70	running	1	0	\\x64656661756c74
\\x73686f70	running	-1	0	\\x64656661756c74
\\x73686f70	delivered	1	0	\\x64656661756c74
\\x73686f70	accepted	-1	0	\\x64656661756c74
\\x73686f70	running	1	0	\\x64656661756c74
\\x73686f7073	ignored	1	0	\\x64656661756c74
\\x73686f7073	accepted	5	0	\\x6175646974
\\x73686f7073	accepted	4	0	\\x64656661756c74
\\x73686f7073	accepted	5	0	\\x6d61696c
\\x73686f7073	accepted	-5	0	\\x6175646974
\\x73686f7073	running	5	0	\\x6175646974
\\x73686f7073	accepted	-5	0	\\x6d61696c
\\x73686f7073	running	5	0	\\x6d61696c
\\x73686f7073	accepted	-4	0	\\x64656661756c74
\\x73686f7073	running	4	0	\\x64656661756c74
\\x73686f7073	running	-1	0	\\x6175646974
\\x73686f7073	ignored	1	0	\\x6175646974
\\x73686f7073	running	-1	0	\\x6d61696c
\\x73686f7073	ignored	1	0	\\x6d61696c
\\x73686f7073	running	-1	0	\\x6175646974
\\x73686f7073	delivered	1	0	\\x6175646974
\\x73686f7073	running	-1	0	\\x64656661756c74
\\x73686f7073	delivered	1	0	\\x64656661756c74
\.


--
-- Data for Name: unfinished; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.unfinished (seq, received_at, attempts, forgiven, due_at, lease_token, claimed_at, inline, state, source, route, order_key, worker, consumer, tenant, ready_at, losses) FROM stdin;
24	1797999940000	1	0	1797999945330	\N	1797999940000	f	retrying	\\x73686f7073	\\x72657472696564	\N	\\x776f726b6572	\\x6175646974	\\x61	\N	0
27	1797999940000	0	0	0	\N	\N	f	accepted	\\x73686f7073	\\x61646d6974746564	\N	\N	\\x6d61696c	\\x62	\N	0
6	1798000000000	0	0	0	\N	\N	f	accepted	\\x73686f70	\\x6163636570746564	\N	\N	\\x64656661756c74	\\x	\N	0
4	1798000000000	1	0	1798000005254	\N	1798000000000	f	retrying	\\x73686f70	\\x7265747279696e67	\N	\\x776f726b6572	\\x64656661756c74	\\x	\N	0
10	1798000000000	1	0	\N	\N	1798000000000	t	retrying	\\x73686f70	\\x756e616e737765726564	\N	\\x706964203330323535	\\x64656661756c74	\\x	\N	0
13	1798000000000	0	0	0	\N	\N	f	accepted	\\x73686f70	\\x6163636570746564	\N	\N	\\x64656661756c74	\\x	\N	0
14	1798000000000	0	0	0	\N	\N	f	accepted	\\x73686f70696679	\\x0a6f72646572732f6372656174650a4f52444552535f4352454154450a	\N	\N	\\x64656661756c74	\\x	\N	0
16	1798000000000	0	0	0	\N	\N	f	accepted	\\x73686f70696679	\\x0a6f72646572732f706169640a4f52444552535f504149440a	\N	\N	\\x64656661756c74	\\x	\N	0
18	1798000000000	0	0	0	\N	\N	f	accepted	\\x68756273706f74	\\x	\N	\N	\\x64656661756c74	\\x	\N	0
21	1798000000000	0	0	\N	\N	\N	f	accepted	\\x73686f70	\\x6f726465726564	\\x12555ed22b3488c8f80dd7a34df2cbe7	\N	\\x64656661756c74	\\x	\N	0
20	1798000000000	1	0	1798000030000	7873183391859154817	1798000000000	f	running	\\x73686f70	\\x6f726465726564	\\x12555ed22b3488c8f80dd7a34df2cbe7	\\x776f726b6572	\\x64656661756c74	\\x	\N	0
\.


--
-- Data for Name: unindexed; Type: TABLE DATA; Schema: oncehook_inbox; Owner: -
--

COPY oncehook_inbox.unindexed (event) FROM stdin;
22
23
24
25
26
27
\.


--
-- Name: audit_number_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.audit_number_seq', 4, true);


--
-- Name: event_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.event_seq', 33, true);


--
-- Name: quarantine_number_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.quarantine_number_seq', 3, true);


--
-- Name: refused_number_seq; Type: SEQUENCE SET; Schema: oncehook_inbox; Owner: -
--

SELECT pg_catalog.setval('oncehook_inbox.refused_number_seq', 1, true);


--
-- Name: activity activity_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.activity
    ADD CONSTRAINT activity_pkey PRIMARY KEY (width, at, source, consumer);


--
-- Name: arrivals arrivals_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.arrivals
    ADD CONSTRAINT arrivals_pkey PRIMARY KEY (first_seq);


--
-- Name: attempts attempts_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.attempts
    ADD CONSTRAINT attempts_pkey PRIMARY KEY (event, consumer, number);


--
-- Name: audit_events audit_events_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.audit_events
    ADD CONSTRAINT audit_events_pkey PRIMARY KEY (entry, key);


--
-- Name: audit audit_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.audit
    ADD CONSTRAINT audit_pkey PRIMARY KEY (number);


--
-- Name: consumers consumers_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.consumers
    ADD CONSTRAINT consumers_pkey PRIMARY KEY (source, key);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (key, revision);


--
-- Name: finished finished_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.finished
    ADD CONSTRAINT finished_pkey PRIMARY KEY (seq, consumer);


--
-- Name: format format_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);


--
-- Name: handlers handlers_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.handlers
    ADD CONSTRAINT handlers_pkey PRIMARY KEY (source, pattern);


--
-- Name: index_entries index_entries_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.index_entries
    ADD CONSTRAINT index_entries_pkey PRIMARY KEY (key, event);


--
-- Name: marks marks_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (key);


--
-- Name: order_keys order_keys_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.order_keys
    ADD CONSTRAINT order_keys_pkey PRIMARY KEY (key, consumer);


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
-- Name: refused_dropped refused_dropped_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.refused_dropped
    ADD CONSTRAINT refused_dropped_pkey PRIMARY KEY (source);


--
-- Name: refused refused_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.refused
    ADD CONSTRAINT refused_pkey PRIMARY KEY (number);


--
-- Name: repeats repeats_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.repeats
    ADD CONSTRAINT repeats_pkey PRIMARY KEY (event, number);


--
-- Name: sign_ins sign_ins_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (key);


--
-- Name: sources sources_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (name);


--
-- Name: unfinished unfinished_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.unfinished
    ADD CONSTRAINT unfinished_pkey PRIMARY KEY (seq, consumer);


--
-- Name: unindexed unindexed_pkey; Type: CONSTRAINT; Schema: oncehook_inbox; Owner: -
--

ALTER TABLE ONLY oncehook_inbox.unindexed
    ADD CONSTRAINT unindexed_pkey PRIMARY KEY (event);


--
-- Name: consumers_settling; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX consumers_settling ON oncehook_inbox.consumers USING btree (standing) WHERE (settle_from IS NOT NULL);


--
-- Name: events_by_content; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE UNIQUE INDEX events_by_content ON oncehook_inbox.events USING btree (content_key, content_rank) WHERE (content_key IS NOT NULL);


--
-- Name: events_by_seq; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX events_by_seq ON oncehook_inbox.events USING btree (seq);


--
-- Name: events_by_twin; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX events_by_twin ON oncehook_inbox.events USING btree (oncehook_inbox.type_key(twin_of)) WHERE (twin_of IS NOT NULL);


--
-- Name: finished_unusual; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX finished_unusual ON oncehook_inbox.finished USING btree (state, seq) WHERE (state <> 'delivered'::text);


--
-- Name: finished_with_content; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX finished_with_content ON oncehook_inbox.finished USING btree (seq) WHERE has_content;


--
-- Name: index_entries_by_event; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX index_entries_by_event ON oncehook_inbox.index_entries USING btree (event);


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
-- Name: quarantine_by_worth; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX quarantine_by_worth ON oncehook_inbox.quarantine USING btree (source, worth, number);


--
-- Name: refused_by_share; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX refused_by_share ON oncehook_inbox.refused USING btree (source, share, number);


--
-- Name: refused_by_tenant; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX refused_by_tenant ON oncehook_inbox.refused USING btree (source, tenant, number);


--
-- Name: sources_reindexing; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX sources_reindexing ON oncehook_inbox.sources USING btree (unindexed_below) WHERE (unindexed_below IS NOT NULL);


--
-- Name: unfinished_in_order; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_in_order ON oncehook_inbox.unfinished USING btree (source, consumer, order_key, oncehook_inbox.standing(state, due_at), oncehook_inbox.type_key(route), seq) WHERE (order_key IS NOT NULL);


--
-- Name: unfinished_ready; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_ready ON oncehook_inbox.unfinished USING btree (source, consumer, oncehook_inbox.type_key(route), tenant, seq) WHERE (due_at = 0);


--
-- Name: unfinished_timed; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_timed ON oncehook_inbox.unfinished USING btree (due_at) WHERE ((due_at > 0) AND (NOT inline));


--
-- Name: unfinished_unanswered; Type: INDEX; Schema: oncehook_inbox; Owner: -
--

CREATE INDEX unfinished_unanswered ON oncehook_inbox.unfinished USING btree (source) WHERE inline;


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


