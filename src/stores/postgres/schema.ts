// The stored layout, format 1. Imports no driver.
import { checkIdentifier, type SchemaOptions, type Tables, tablesWith } from '../sql/names.js';

/** Never the search path, which can differ between roles and would split one cluster in two. */
export function schemaOf({ schema = 'public' }: SchemaOptions): string {
  return checkIdentifier(schema, 'schema');
}

export function tablesIn(schema: string): Tables {
  return tablesWith(`"${schema}".`);
}

export const timersIn = (schema: string) => `"${schema}".soloist_timers`;

/** What goes before the entries of a cluster, which is given as SQL. No encoded name holds these two characters. */
export const entriesFrom = (cluster: string) => `(${cluster} || '%/')`;

/** The index entry of a timer's row: `timers/SET/KEY` with the slot `LANE/AT` is at `due/SET/LANE/AT/KEY`. */
export const ENTRY = `(${entriesFrom('cluster')} || 'due/' || overlay(substr(name, 8) PLACING '/' || slot FROM strpos(substr(name, 8), '/') FOR 0))`;

// CREATE INDEX IF NOT EXISTS would need the table's owner, and a lock, even where the index exists.
export function createTimers(schema: string): string {
  const timers = timersIn(schema);
  return `DO $$ BEGIN IF to_regclass('${timers}') IS NULL THEN
  CREATE TABLE ${timers} (
    cluster  text COLLATE "C",
    name     text COLLATE "C",
    revision bigint NOT NULL,
    value    text NOT NULL,
    slot     text COLLATE "C",
    PRIMARY KEY (cluster, name)
  );
  CREATE INDEX ON ${timers} (${ENTRY});
END IF; END $$;
`;
}

// In these, no index covers a column that changes, and over half of each page is left free, so that a batch can
// rewrite all the rows of a page in place (HOT), with no index entry and nothing for vacuum to do.
export function createTables(schema: string): string {
  const { sessions, records, counters } = tablesIn(schema);
  return `-- CREATE SCHEMA IF NOT EXISTS would need a right on the database even where the schema exists.
DO $$ BEGIN IF to_regnamespace('"${schema}"') IS NULL THEN CREATE SCHEMA "${schema}"; END IF; END $$;

CREATE TABLE IF NOT EXISTS ${sessions} (
  cluster    text COLLATE "C",
  id         text COLLATE "C",
  node       text NOT NULL,
  ttl_ms     bigint NOT NULL,
  expires_at timestamptz NOT NULL,
  PRIMARY KEY (cluster, id)
) WITH (fillfactor = 40);

CREATE TABLE IF NOT EXISTS ${records} (
  cluster  text COLLATE "C",
  name     text COLLATE "C",
  revision bigint NOT NULL,
  value    text NOT NULL,
  PRIMARY KEY (cluster, name)
) WITH (fillfactor = 40);

CREATE TABLE IF NOT EXISTS ${counters} (
  cluster text COLLATE "C",
  name    text COLLATE "C",
  value   bigint NOT NULL,
  PRIMARY KEY (cluster, name)
) WITH (fillfactor = 40);
`;
}

/** The SQL to run by hand where the nodes' role may not create tables. Safe to run again. */
export function schemaSql(options: SchemaOptions = {}): string {
  const schema = schemaOf(options);
  return `${createTables(schema)}
-- Only timers need this table.
${createTimers(schema)}
-- Then, with the nodes' role in place of app:
-- GRANT USAGE ON SCHEMA "${schema}" TO app;
-- GRANT SELECT, INSERT, UPDATE, DELETE ON ${[...Object.values(tablesIn(schema)), timersIn(schema)].join(', ')} TO app;
`;
}

export function grantRemedy(schema: string): string {
  const command = `soloist sql postgres${schema === 'public' ? '' : ` --schema ${schema}`}`;
  return `Have an administrator run the SQL and the grants that \`${command}\` prints.`;
}
