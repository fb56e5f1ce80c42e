// The rights that a node needs. They can come by roles, wildcards and single columns, so each is tried, on no rows.
import { hasCode, SoloistError } from '../../base/errors.js';
import type { Finding, OpenOptions, Store } from '../contract.js';
import type { Database, Endpoint } from './database.js';
import type { Tables } from './names.js';
import { type Dialect, finding, openSqlStore } from './store.js';

export interface Rights {
  /** For each right, as an administrator would name it, a statement that needs it alone. */
  readonly tries: Record<string, string>;
  /** The remedy that the endpoint gives for a missing one. */
  readonly remedy: string;
  /** A statement for what else can deny them. It runs once all are there, and its own error names the cause. */
  readonly further?: string;
}

export function rightsOn(table: string, fixed: string[], changing: string[], deletes: boolean): Rights['tries'] {
  const columns = ['cluster', ...fixed, ...changing];
  const name = table.replaceAll('"', '');
  return {
    [`SELECT on ${name}`]: `SELECT ${columns} FROM ${table} LIMIT 0`,
    [`INSERT on ${name}`]: `INSERT INTO ${table} (${columns}) SELECT ${columns.map(() => 'NULL')} LIMIT 0`,
    [`UPDATE on ${name}`]: `UPDATE ${table} SET ${changing.map((column) => `${column} = NULL`)} WHERE FALSE`,
    ...(deletes && { [`DELETE on ${name}`]: `DELETE FROM ${table} WHERE FALSE` }),
  };
}

export function tableRights({ sessions, records, counters }: Tables): Rights['tries'] {
  return {
    ...rightsOn(sessions, ['id', 'node', 'ttl_ms'], ['expires_at'], true),
    ...rightsOn(records, ['name'], ['revision', 'value'], true),
    ...rightsOn(counters, ['name'], ['value'], false),
  };
}

/** Says which are missing, if any are. Rejects with NOT_FOUND while the tables are. */
async function lacking(database: Database, { tries, remedy, further }: Rights): Promise<string | undefined> {
  const refusal = (sql: string) =>
    database.query(sql).then(
      () => undefined,
      (error) => (hasCode(error, 'SOLOIST_FORBIDDEN') && error.remedy === remedy ? error : Promise.reject(error)),
    );
  const refused = await refusal(Object.values(tries).join(';'));
  if (!refused) {
    if (further) await database.query(further);
    return undefined;
  }
  const missing: string[] = [];
  for (const [right, sql] of Object.entries(tries)) {
    const unsure = (error: unknown) => (hasCode(error, 'SOLOIST_NOT_FOUND') ? undefined : Promise.reject(error));
    if (await refusal(sql).catch(unsure)) missing.push(right);
  }
  // The cause may lie above the tables, in the schema or the database, and then only the server's words name it.
  const readsNothing = Object.keys(tries).every((right) => !right.startsWith('SELECT') || missing.includes(right));
  if (readsNothing) throw refused;
  return missing.length > 0 ? `lacks ${missing.join(', ')}.` : undefined;
}

export async function checkRights(database: Database, rights: Rights, description: string): Promise<void> {
  const lacks = await lacking(database, rights);
  if (lacks) throw new SoloistError('SOLOIST_FORBIDDEN', `At ${description}, this user ${lacks}`, rights.remedy);
}

export async function examineRights(database: Database, rights: Rights): Promise<Finding> {
  const lacks = await lacking(database, rights);
  const fine = 'The user has every right that a node needs.';
  return finding('rights', !lacks, fine, 'problem', `The user ${lacks} ${rights.remedy}`);
}

/** As `openSqlStore`, and refuses a node that lacks a right. Those who only look are not checked. */
export async function openWithRights(
  endpoint: Endpoint,
  sql: Dialect,
  options: OpenOptions,
  rights: Rights,
  extend?: (store: Store, database: Database) => Promise<Store>,
): Promise<Store> {
  let onceBuilt: (() => Promise<void>) | undefined;
  const store = await openSqlStore(endpoint, sql, options, async (plain, database) => {
    const extended = (await extend?.(plain, database)) ?? plain;
    const check = () => checkRights(database, rights, endpoint.description);
    if (!options.create) return extended;
    await check().catch((error) => {
      if (!hasCode(error, 'SOLOIST_NOT_FOUND')) throw error;
      onceBuilt = check;
    });
    return extended;
  });
  await onceBuilt?.().catch((error) => store.close().then(() => Promise.reject(error)));
  return store;
}
