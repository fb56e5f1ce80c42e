// Pieces of SQL that the statements share.
import { randomUUID } from 'node:crypto';
import { literal } from './connection.js';

// now() would be the start of the transaction, before any wait for a lock.
export const MICROS = '(extract(epoch FROM clock_timestamp()) * 1000000)::bigint';

// A text column cannot hold NUL.
export const encode = (name: string) => (/[%\0]/.test(name) ? name.replace(/[%\0]/g, encodeURIComponent) : name);

/**
 * An array of texts that are not empty. The server parses one constant much faster than hundreds. The separator is in no
 * text, and its first character is not repeated in it, so no end of a text can be taken for its start.
 */
export function texts(list: readonly (string | undefined)[]): string {
  let separator = '\x1f';
  while (list.some((text) => text?.includes(separator))) separator = `\x1f${randomUUID()}`;
  return `string_to_array(${literal(list.join(separator))}, ${literal(separator)}, '')`;
}

/**
 * Fails its transaction if row-level security leaves the role no policy for some command. The server would pass over the
 * rows in silence, so the end of a run would seem stored, and the timer would run again. It returns no column.
 */
export function requirePolicies(table: string): string {
  const oid = `${literal(table)}::regclass`;
  const hasAll = `SELECT bool_or(polcmd = '*') OR count(DISTINCT polcmd) = 4 FROM pg_policy, unnest(polroles) holder
    WHERE polrelid = ${oid} AND polpermissive AND (holder = 0 OR pg_has_role(holder, 'USAGE'))`;
  // With this setting off, a statement that policies would filter is refused instead.
  return `SELECT FROM set_config('row_security', (NOT row_security_active(${oid}) OR (${hasAll}) IS TRUE)::text, true);
    SELECT FROM ${table} LIMIT 0`;
}
