import { configError, quote } from '../../base/errors.js';

export interface SchemaOptions {
  /** The schema that holds the tables. MySQL calls it a database. */
  readonly schema?: string | undefined;
}

export interface Tables {
  readonly sessions: string;
  readonly records: string;
  readonly counters: string;
}

/** Checks the name of a schema or table. What passes needs no escaping: in quotes, in a comment or in a shell. */
export function checkIdentifier(name: unknown, option: string): string {
  if (typeof name === 'string' && /^[\p{L}\p{N}_][\p{L}\p{N}_-]*$/u.test(name) && Buffer.byteLength(name) <= 63) {
    return name;
  }
  throw configError(`${option}: ${quote(name)} is not a name.`, 'Use up to 63 bytes of letters, digits, _ and -.');
}

export function tablesWith(prefix: string): Tables {
  return {
    sessions: `${prefix}soloist_sessions`,
    records: `${prefix}soloist_records`,
    counters: `${prefix}soloist_counters`,
  };
}

/**
 * The counter that one deletion raises. A revision is the greatest of the clock in microseconds, which outlives
 * lost data, and of one more than the record's last revision or any floor, which outlive a clock set back.
 * There are several floors only so that deletions seldom wait for each other's commit.
 */
export function someFloor(): string {
  return `floor${Math.floor(Math.random() * 16)}`;
}
