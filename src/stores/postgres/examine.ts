import type { Finding } from '../contract.js';
import type { Database } from '../sql/database.js';
import { examineRights, type Rights, tableRights } from '../sql/rights.js';
import { finding } from '../sql/store.js';
import { literal } from './connection.js';
import { requirePolicies } from './fragments.js';
import { grantRemedy, tablesIn } from './schema.js';

export function rightsIn(schema: string): Rights {
  const tables = tablesIn(schema);
  const tries = { ...tableRights(tables), 'EXECUTE on pg_notify': "SELECT pg_notify('', '') LIMIT 0" };
  const further = `${requirePolicies(tables.sessions)}; ${requirePolicies(tables.records)};
    ${requirePolicies(tables.counters, ['SELECT', 'INSERT', 'UPDATE'])}`;
  return { tries, remedy: grantRemedy(schema), further };
}

/** The rows of pg_class for Soloist's tables. Reading them needs no right on the tables. */
const ourTables = (schema: string) => `pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  AND n.nspname = ${literal(schema)} AND c.relkind = 'r' AND c.relname LIKE 'soloist!_%' ESCAPE '!'`;

/** Supabase serves tables over HTTP as these two roles, to anyone who has the project's public key. */
export async function examineExposure(database: Database, schema: string): Promise<Finding> {
  const [[tables] = []] = await database.query(`SELECT string_agg(DISTINCT c.oid::regclass::text, ', ')
    FROM ${ourTables(schema)}, pg_roles r
    WHERE r.rolname IN ('anon', 'authenticated') AND NOT c.relrowsecurity AND has_schema_privilege(r.oid, n.oid, 'USAGE')
      AND has_table_privilege(r.oid, c.oid, 'SELECT, INSERT, UPDATE, DELETE')`);
  return finding(
    'exposure',
    !tables,
    "The roles of Supabase's API cannot reach the tables.",
    'warning',
    `Anyone with the public key of Supabase's API may be able to read or change jobs and locks. Run: REVOKE ALL ON ${tables} FROM anon, authenticated;`,
  );
}

export async function examine(database: Database, schema: string): Promise<Finding[]> {
  const [[unlogged, prisma, readOnly, fsync, replicas, synchronous] = []] = await database.query(`SELECT
    (SELECT string_agg(c.relname, ', ') FROM ${ourTables(schema)} WHERE c.relpersistence <> 'p'),
    to_regclass(${literal(`"${schema}"._prisma_migrations`)}),
    current_setting('transaction_read_only'), current_setting('fsync'), (SELECT count(*) FROM pg_stat_replication),
    current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') <> 'local'`);
  return [
    ...(readOnly === 'off' ? [await examineRights(database, rightsIn(schema))] : []),
    finding(
      'primary',
      readOnly === 'off',
      'The server takes writes.',
      'problem',
      'The server is read-only. Connect to the primary.',
    ),
    finding(
      'durability',
      fsync === 'on',
      'Commits are flushed to disk.',
      'warning',
      'fsync is off, so a power cut can give a lock two holders, or run a tick twice.',
    ),
    finding(
      'persistence',
      !unlogged,
      'The tables outlive a crash.',
      'warning',
      `A crash or a failover empties unlogged tables. Run ALTER TABLE … SET LOGGED on ${unlogged}.`,
    ),
    await examineExposure(database, schema),
    finding(
      'migrations',
      !prisma,
      'Prisma Migrate does not manage this schema.',
      'warning',
      `Prisma Migrate manages the schema ${schema}: it takes Soloist's tables for drift, and offers to drop them. Give Soloist a schema of its own with ?schema=soloist, or declare its tables as external.`,
    ),
    finding(
      'replication',
      replicas === '0' || synchronous === 't',
      'No replica is attached, or commits wait for one.',
      'warning',
      'Commits wait for no replica, so a failover can give a lock two holders, or run a tick twice. Set synchronous_standby_names.',
    ),
  ];
}
