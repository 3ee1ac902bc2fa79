-- The usual requests, each of which brings one new event for the workers. `admit_each` could take them, but its
-- nested arguments and its other writes cost the server a quarter more.
--
-- The rows are sorted by key, so that two nodes cannot deadlock. `_places` counts them from 1 in their order of arrival.
-- The first result has `seqs` by place, and `added` with those that did not clash. Each other has a place that was noted
-- as a repeat, and what its event was answered.
CREATE FUNCTION admit_plain_vN(
    _clock bigint, _kept bigint, _places integer[], _or_repeat boolean[], _source bytea[],
    _key bytea[], _event_id bytea[], _event_type bytea[], _route bytea[], _scope bytea[], _version bytea[], _delivery_id bytea[],
    _correlation_id bytea[], _coverage integer[], _content_key bytea[], _order_key bytea[], _order_time bytea[],
    _headers bytea[], _query bytea[], _body bytea[], _tenant bytea[], _origin text[],
    _status integer[], _answer_headers bytea[], _answer_body bytea[]
) RETURNS TABLE (
    at bigint, seqs bigint[], added bigint[],
    place bigint, correlation_id bytea, answer_status integer, answer_headers bytea, answer_body bytea
) LANGUAGE plpgsql AS $$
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
