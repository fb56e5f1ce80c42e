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

/** As pg_policy names them. */
const COMMANDS = { SELECT: 'r', INSERT: 'a', UPDATE: 'w', DELETE: 'd' };
type Command = keyof typeof COMMANDS;

/**
 * Fails its transaction if row-level security leaves the role no policy for one of the commands. The server would pass
 * over the rows in silence, so a live session would seem dead, or the end of a run stored. It returns no column.
 */
export function requirePolicies(table: string, commands = Object.keys(COMMANDS) as Command[]): string {
  const oid = `${literal(table)}::regclass`;
  const hasAll = `SELECT array_agg(polcmd) @> '{${commands.map((command) => COMMANDS[command])}}' OR bool_or(polcmd = '*')
    FROM pg_policy, unnest(polroles) holder
    WHERE polrelid = ${oid} AND polpermissive AND (holder = 0 OR pg_has_role(holder, 'USAGE'))`;
  // With this setting off, a statement that policies would filter is refused instead.
  return `SELECT FROM set_config('row_security', (NOT row_security_active(${oid}) OR (${hasAll}) IS TRUE)::text, true);
    SELECT FROM ${table} LIMIT 0`;
}
