// Kinds of record: their keys, and the check that keeps a foreign value from being trusted.
import { quote, SoloistError } from '../base/errors.js';
import type { StoredRecord } from '../stores/contract.js';

export type Check = (value: unknown) => boolean;

export const text: Check = (value) => typeof value === 'string';
export const number: Check = (value) => typeof value === 'number' && Number.isFinite(value);
export const instant: Check = (value) => typeof value === 'number' && Math.abs(value) <= 8.64e15;
export const flag: Check = (value) => typeof value === 'boolean';
export const optional =
  (check: Check): Check =>
  (value) =>
    value === undefined || check(value);
export const listOf =
  (check: Check): Check =>
  (value) =>
    Array.isArray(value) && value.every((item) => check(item));
export const tuple =
  (...checks: Check[]): Check =>
  (value) =>
    Array.isArray(value) && checks.every((check, index) => check(value[index]));

/** Other fields pass, so that a later release can add some. */
export function fields(checks: Record<string, Check>): Check {
  const entries = Object.entries(checks);
  return (value) =>
    typeof value === 'object' &&
    value !== null &&
    !Array.isArray(value) &&
    entries.every(([name, check]) => check((value as Record<string, unknown>)[name]));
}

/** For a kind whose form in memory is not simply its JSON, parsed. */
interface Codec<T> {
  /** Is given what has passed the check. */
  revive(parsed: unknown): T;
  encode(value: T): string;
}

export class Kind<T> {
  readonly name: string;
  readonly #check: Check;
  readonly #codec: Codec<T>;

  constructor(
    name: string,
    check: Check,
    codec: Codec<T> = { revive: (parsed) => parsed as T, encode: JSON.stringify },
  ) {
    this.name = name;
    this.#check = check;
    this.#codec = codec;
  }

  key(name: string): string {
    return `${this.name}/${name}`;
  }

  owns(record: StoredRecord): boolean {
    return record.key.startsWith(this.key(''));
  }

  nameOf(record: StoredRecord): string {
    return record.key.slice(this.name.length + 1);
  }

  /** Undefined for a corrupt record. */
  read(record: StoredRecord): T | undefined {
    try {
      const value: unknown = JSON.parse(record.value);
      return this.#check(value) ? this.#codec.revive(value) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Undefined, which deletes a record, stays so. */
  encode(value: T | undefined): string | undefined {
    return value === undefined ? undefined : this.#codec.encode(value);
  }
}

export function corrupt(key: string): SoloistError {
  return new SoloistError(
    'SOLOIST_CORRUPT',
    `The record ${quote(key)} is not one that Soloist wrote, so it is left alone.`,
    'Find what wrote it, then remove it with `soloist prune`.',
  );
}
