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
