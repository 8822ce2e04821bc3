CREATE TABLE mcs_state (format bigint NOT NULL, swaps bigint NOT NULL);
INSERT INTO mcs_state VALUES (1, 0);

CREATE TABLE mcs_machines (
    key text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL,
    armed boolean NOT NULL,
    unlisted_seen bigint,
    record text NOT NULL,
    history text NOT NULL
) WITH (fillfactor = 70);
CREATE INDEX ON mcs_machines (key) WHERE armed;
CREATE INDEX ON mcs_machines (unlisted_seen) WHERE unlisted_seen IS NOT NULL;

CREATE TABLE mcs_identities (
    identity text COLLATE "C",
    key text COLLATE "C" REFERENCES mcs_machines ON DELETE CASCADE,
    PRIMARY KEY (identity, key)
);
CREATE INDEX ON mcs_identities (key);

CREATE TABLE mcs_notes (name text COLLATE "C" PRIMARY KEY, text text NOT NULL);

CREATE TABLE mcs_replicas (
    id text PRIMARY KEY,
    files text NOT NULL,
    backend integer NOT NULL,
    seen timestamptz NOT NULL
);
CREATE TABLE mcs_leader (replica text, clock_lead bigint NOT NULL);
INSERT INTO mcs_leader VALUES (NULL, 0);

-- A replica is gone once its connection is, unless that ended with a restart of the database.
CREATE VIEW mcs_running_replicas AS
    SELECT id, files FROM mcs_replicas
    WHERE seen > clock_timestamp() - interval '10 seconds'
        AND (seen < pg_postmaster_start_time() OR EXISTS (SELECT FROM pg_stat_get_activity(backend)));

-- Returns the format, and whether the changes were made. A null record or text removes, and a null version means new.
CREATE FUNCTION mcs_swap(
    known_format bigint, most_unlisted bigint,
    keys text[], versions bigint[], armings boolean[], sightings bigint[], records text[], histories text[],
    identities text[], identity_keys text[],
    read_names text[], read_texts text[], names text[], texts text[],
    OUT stored_format bigint, OUT is_swapped boolean
) LANGUAGE plpgsql SET lock_timeout = '2s' SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    new_version bigint;
BEGIN
    -- Swaps take turns at this row, so none can deadlock, and each sees all that came before it.
    UPDATE mcs_state SET swaps = swaps + 1 RETURNING format, swaps INTO STRICT stored_format, new_version;
    is_swapped := stored_format = known_format
        AND NOT EXISTS (
            SELECT FROM unnest(keys, versions) AS was (key, version) LEFT JOIN mcs_machines AS stored USING (key)
            WHERE stored.version IS DISTINCT FROM was.version)
        AND NOT EXISTS (
            SELECT FROM unnest(read_names, read_texts) AS was (name, text) LEFT JOIN mcs_notes AS stored USING (name)
            WHERE stored.text IS DISTINCT FROM was.text);
    IF NOT is_swapped THEN
        RETURN;
    END IF;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    WITH change AS (
        SELECT * FROM unnest(keys, armings, sightings, records, histories) AS _ (key, armed, seen, record, history)
    ), removal AS (
        DELETE FROM mcs_machines WHERE key IN (SELECT key FROM change WHERE record IS NULL)
    )
    INSERT INTO mcs_machines SELECT key, new_version, armed, seen, record, history FROM change WHERE record IS NOT NULL
    ON CONFLICT (key) DO UPDATE SET (version, armed, unlisted_seen, record, history) =
        (excluded.version, excluded.armed, excluded.unlisted_seen, excluded.record, excluded.history);

    DELETE FROM mcs_identities AS stored WHERE key = ANY (keys) AND NOT EXISTS (
        SELECT FROM unnest(identities, identity_keys) AS kept (identity, key)
        WHERE kept.identity = stored.identity AND kept.key = stored.key);
    INSERT INTO mcs_identities SELECT * FROM unnest(identities, identity_keys) ON CONFLICT DO NOTHING;

    IF EXISTS (SELECT FROM unnest(sightings) AS seen WHERE seen IS NOT NULL) THEN
        DELETE FROM mcs_machines WHERE key IN (
            SELECT key FROM mcs_machines WHERE unlisted_seen IS NOT NULL ORDER BY unlisted_seen DESC OFFSET most_unlisted);
    END IF;

    IF cardinality(names) > 0 THEN
        DELETE FROM mcs_notes WHERE name = ANY (names);
        INSERT INTO mcs_notes SELECT * FROM unnest(names, texts) AS note (name, text) WHERE text IS NOT NULL;
    END IF;
END $$;

-- The shared clock is the database's, in microseconds, and as far ahead of that as any replica's has been.
CREATE FUNCTION mcs_attend(
    own_id text, own_files text, may_lead boolean, own_clock bigint,
    OUT leads boolean, OUT clock bigint, OUT files_of_others text[]
) LANGUAGE plpgsql SET lock_timeout = '2s' AS $$
DECLARE
    leader text;
    ahead bigint;
BEGIN
    SELECT replica, clock_lead INTO STRICT leader, ahead FROM mcs_leader FOR UPDATE;
    INSERT INTO mcs_replicas VALUES (own_id, own_files, pg_backend_pid(), clock_timestamp())
    ON CONFLICT (id) DO UPDATE SET (files, backend, seen) = (excluded.files, excluded.backend, excluded.seen);
    DELETE FROM mcs_replicas WHERE seen < clock_timestamp() - interval '1 hour';

    IF leader = own_id OR NOT EXISTS (SELECT FROM mcs_running_replicas WHERE id = leader) THEN
        leader := CASE WHEN may_lead THEN own_id END;
    END IF;
    leads := leader IS NOT DISTINCT FROM own_id;
    files_of_others := ARRAY(SELECT files FROM mcs_running_replicas WHERE id <> own_id);

    clock := extract(epoch FROM clock_timestamp()) * 1000000;
    ahead := greatest(ahead, own_clock - clock);
    clock := clock + ahead;
    UPDATE mcs_leader SET (replica, clock_lead) = (leader, ahead)
    WHERE (replica, clock_lead) IS DISTINCT FROM (leader, ahead);
END $$;
