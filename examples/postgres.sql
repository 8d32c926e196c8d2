-- Makes PostgreSQL apply a changelog's records as Kafka Connect's JDBC sink inserts them.
-- Run it once, as a superuser, in a database of its own and before the sink starts.

-- Add a row for each supertable that has a composite key, before its first record.
CREATE TABLE composite_keys (stable text PRIMARY KEY, field text NOT NULL);

CREATE FUNCTION apply_change() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    target text := format('%I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME);
    same_rows text := 'tbname = ($1).tbname';
    written text;
    updated bigint;
BEGIN
    IF NEW._op = 'delete' AND NEW.ts <= NEW._until THEN
        EXECUTE format('DELETE FROM %s WHERE %s AND ts BETWEEN ($1).ts AND ($1)._until', target, same_rows)
            USING NEW;
        RETURN NULL;
    END IF;
    -- What is left is a write of one row, or a delete of no time, which has new tags for all of them.
    IF NEW._op = 'write' THEN
        same_rows := same_rows || ' AND ts = ($1).ts' || coalesce(
            (SELECT format(' AND %1$I = ($1).%1$I', field) FROM composite_keys WHERE stable = TG_TABLE_NAME), '');
    END IF;
    SELECT string_agg(format('%1$I = ($1).%1$I', name), ', ') INTO written
        FROM jsonb_object_keys(to_jsonb(NEW)) AS name
        WHERE name <> ALL (ARRAY['ts', '_op', '_until', '_unset'] || string_to_array(NEW._unset, ','));
    EXECUTE format('UPDATE %s SET %s WHERE %s', target, written, same_rows) USING NEW;
    GET DIAGNOSTICS updated = ROW_COUNT;
    RETURN CASE WHEN NEW._op = 'write' AND updated = 0 THEN NEW END;
END $$;

-- The sink creates a table for each supertable, and adds columns to it. This prepares each new one.
CREATE FUNCTION prepare_copy() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE
    target regclass;
BEGIN
    FOR target IN
        SELECT objid FROM pg_event_trigger_ddl_commands() JOIN pg_attribute ON attrelid = objid
        WHERE object_type = 'table' AND attname = '_op'
    LOOP
        EXECUTE format('CREATE INDEX ON %s (tbname, ts)', target);
        EXECUTE format('CREATE TRIGGER apply BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION apply_change()', target);
    END LOOP;
END $$;

CREATE EVENT TRIGGER prepare_copy ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION prepare_copy();
