-- Chooses ready events and leases them.
--
-- `tenant >= x AND tenant <= x` keeps the tenant in the ORDER BY, which only `unfinished_ready` can then serve.

-- An event whose lease has ended is a suspect if it has had `suspect_losses` before.
CREATE TYPE search AS (source bytea, consumer bytea, routes bytea[], tenant bytea, after bigint, in_hand bigint[], suspect_losses bigint);

-- Whether a ready event is neither a suspect nor in the worker's hand. The planner inlines this.
CREATE FUNCTION is_ordinary(_s search, _state text, _losses bigint, _seq bigint) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN NOT (_state = 'running' AND (_losses >= _s.suspect_losses OR _seq = ANY (_s.in_hand)));

CREATE FUNCTION overtakes(_source bytea, _consumer bytea, _order_key bytea, _seq bigint) RETURNS boolean LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM unfinished WHERE source = _source AND consumer = _consumer AND order_key = _order_key
            AND (seq < _seq AND coalesce(due_at, 0) = 0) IS TRUE
    );
END $$;

-- Locks a tenant's oldest ready events that nobody else is claiming, and gives them in that order. None is a suspect.
CREATE FUNCTION lock_ready(_s search, _limit bigint, _with_order_keys boolean, OUT seqs bigint[], OUT any_tried boolean)
LANGUAGE plpgsql AS $$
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
                        AND is_ordinary(_s, state, losses, seq)
                        AND (_s.after = 0 OR (seq > _s.after AND overtakes(source, consumer, order_key, seq) IS NOT TRUE))
                    ORDER BY tenant, seq LIMIT _limit
                ) ready ORDER BY seq LIMIT _limit
            ) oldest GROUP BY wanted
        ) shares;
    END IF;
    SELECT coalesce(array_agg(seq ORDER BY seq), '{}'), bool_or(attempts > 0) INTO seqs, any_tried
    FROM (SELECT unnest(_routes) AS wanted, unnest(_shares) AS share) t, LATERAL (
        SELECT seq, attempts FROM unfinished
        WHERE due_at = 0 AND source = _s.source AND consumer = _s.consumer AND type_key(route) = type_key(wanted)
            AND tenant >= _s.tenant AND tenant <= _s.tenant
            AND is_ordinary(_s, state, losses, seq)
            AND (_s.after = 0 OR (seq > _s.after AND overtakes(source, consumer, order_key, seq) IS NOT TRUE))
            AND (_with_order_keys OR order_key IS NULL)
        ORDER BY tenant, seq LIMIT share FOR UPDATE SKIP LOCKED
    ) ready;
END $$;

-- Few events are running, and many may be ready.
CREATE FUNCTION lock_suspect(_s search, _with_order_keys boolean) RETURNS bigint[] LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        SELECT seq FROM unfinished
        WHERE state <> 'accepted' AND state = 'running' AND losses >= _s.suspect_losses AND route = ANY (_s.routes)
            AND (source = _s.source AND consumer = _s.consumer AND due_at = 0 AND (_with_order_keys OR order_key IS NULL)) IS TRUE
            AND seq <> ALL (_s.in_hand)
        ORDER BY seq LIMIT 1 FOR UPDATE SKIP LOCKED
    );
END $$;

-- Like lock_ready, but parks each event whose ordering key is running or was just picked.
CREATE FUNCTION lock_ready_in_order(_s search, _limit bigint) RETURNS bigint[] LANGUAGE plpgsql AS $$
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
        FOREACH _seq IN ARRAY (lock_ready(_s, _limit, true)).seqs LOOP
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

-- A tenant whose events would all be passed over gets no turn, since the turn moves on only with a claimed event.
CREATE FUNCTION next_tenant(_s search, _from bytea) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    RETURN (
        SELECT tenant FROM unnest(_s.routes) wanted, LATERAL (
            SELECT tenant FROM unfinished
            WHERE due_at = 0 AND source = _s.source AND consumer = _s.consumer AND type_key(route) = type_key(wanted) AND tenant >= _from
                AND is_ordinary(_s, state, losses, seq)
            ORDER BY tenant LIMIT 1
        ) lowest ORDER BY tenant LIMIT 1
    );
END $$;

-- Up to `_most` tenants that have ready events, in turn from the one after `_s.tenant`.
CREATE FUNCTION tenants_in_turn(_s search, _most bigint, OUT tenants bytea[]) LANGUAGE plpgsql AS $$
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

-- Few events need these two. As subqueries, they would be set up for every claim.
CREATE FUNCTION has_later_delivered(_key bytea, _revision bigint, _consumer bytea) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM events later WHERE key = _key AND revision > _revision
            AND (SELECT state FROM finished WHERE seq = later.seq AND consumer = _consumer) = 'delivered'
    );
END $$;

CREATE FUNCTION has_later_handled(_order_key bytea, _order_time bytea, _consumer bytea) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT latest > _order_time FROM order_keys WHERE key = _order_key AND consumer = _consumer) IS TRUE;
END $$;

-- Rows are sent before the commit, so a client that stalled with more than a socket holds would keep its
-- locks. Large content is therefore left out, for the client to read afterwards.
CREATE FUNCTION claim_vN(
    _clock bigint, _s search, _limit bigint, _most_running bigint, _takes_suspect boolean, _token bigint, _length bigint, _worker bytea
) RETURNS TABLE (
    seq bigint, received_at bigint, attempt bigint, tries bigint, tried_at bigint, losses bigint, is_superseded boolean, stale boolean,
    key bytea, event_id bytea, event_type bytea, route bytea, scope bytea, version bytea, delivery_id bytea, correlation_id bytea,
    coverage integer, tenant bytea, origin text, revision bigint, twin_of bytea, bytes bigint, headers bytea, query bytea, body bytea
) LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    _room constant bigint := 128 * 1024;
    _is_closed boolean;
    _in_order boolean;
    _now bigint;
    _seqs bigint[] := '{}';
    _tenants bytea[];
    _share bigint;
    _ready record;
    _may_be_tried boolean;
    _any_lost boolean;
    _tried bigint[];
BEGIN
    SELECT EXISTS (SELECT FROM roster WHERE source = _s.source AND consumer = _s.consumer AND (is_paused OR standing <> 'active')),
           EXISTS (SELECT FROM unfinished WHERE source = _s.source AND consumer = _s.consumer AND order_key IS NOT NULL)
    INTO _is_closed, _in_order;
    IF _is_closed THEN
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
    _may_be_tried := _in_order OR _seqs <> '{}';
    _tenants := tenants_in_turn(_s, _limit - cardinality(_seqs));
    FOR _turn IN 1..cardinality(_tenants) LOOP
        _s.tenant := _tenants[_turn];
        _share := ceil((_limit - cardinality(_seqs))::float8 / (cardinality(_tenants) - _turn + 1));
        EXIT WHEN _share < 1;
        IF _in_order THEN
            _seqs := _seqs || lock_ready_in_order(_s, _share);
        ELSE
            _ready := lock_ready(_s, _share, false);
            _seqs := _seqs || _ready.seqs;
            _may_be_tried := _may_be_tried OR _ready.any_tried;
        END IF;
    END LOOP;
    IF _seqs = '{}' THEN
        RETURN;
    END IF;
    IF _may_be_tried THEN
        SELECT bool_or(state = 'running'), array_agg(CASE WHEN attempts > 0 THEN claimed_at END ORDER BY array_position(_seqs, seq))
        INTO _any_lost, _tried FROM unfinished WHERE seq = ANY (_seqs) AND consumer = _s.consumer;
    END IF;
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
           attempts > 1 AND has_later_delivered(key, revision, _s.consumer),
           order_time IS NOT NULL AND has_later_handled(l.order_key, order_time, _s.consumer),
           key, event_id, event_type, route, scope, version, delivery_id, correlation_id, coverage, tenant, origin, revision, twin_of,
           length(body)::bigint, CASE WHEN is_small THEN headers END, CASE WHEN is_small THEN query END, CASE WHEN is_small THEN body END
    FROM leased l, LATERAL (
        SELECT *, length(headers) + length(body) <= _room / cardinality(_seqs) AS is_small FROM events WHERE seq = l.seq LIMIT 1
    ) e
    ORDER BY place;
END $$;
