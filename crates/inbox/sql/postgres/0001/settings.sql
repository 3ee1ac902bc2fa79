-- Every query above is meant to walk an index. A plan is kept for as long as its connection, and a queue
-- goes from empty to huge faster than its statistics, so the planner is left no other choice.
--
-- These are the functions that the store calls. The others run inside them, under the same settings.
DO $$
DECLARE
    _function regproc;
BEGIN
    FOREACH _function IN ARRAY '{
        add_audit, probe, counts, admit_each, admit, lookup, remember, backlog, claim, renew, finish,
        retry, erase, expired, drop_content, delete_part, delete_marks, delete_quarantine, delete_order_keys,
        places, list_events, list_quarantine, list_audit, list_sources, revisions_of, attempts_of, repeats_of,
        quarantine_of, quarantine_entry, contents
    }'::regproc[] LOOP
        EXECUTE format(
            'ALTER FUNCTION %s SET search_path = oncehook_inbox, pg_temp SET plan_cache_mode = force_generic_plan
             SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashagg = off SET jit = off SET lock_timeout = 5000',
            _function
        );
    END LOOP;
END $$;
