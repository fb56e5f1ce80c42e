// Kinds of record: their keys, and the check that keeps a foreign value from being trusted.
import { quote, SoloistError } from '../base/errors.js';
import type { StoredRecord } from '../stores/contract.js';

export interface Check {
  (value: unknown): boolean;
  readonly fields?: Record<string, Check>;
}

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

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** The name of every field that this release checks, in any record. */
const KNOWN_FIELDS = new Set<string>();

/** Other fields pass, so that a later release can add some. */
export function fields(checks: Record<string, Check>): Check {
  const [names, each] = [Object.keys(checks), Object.values(checks)];
  for (const name of names) KNOWN_FIELDS.add(name);
  // Every read passes through here, mostly in code that is not yet optimized, where an index is the cheapest loop.
  const check: Check = (value) => {
    if (!isObject(value)) return false;
    for (let at = 0; at < names.length; at++) if (!(each[at] as Check)(value[names[at] as string])) return false;
    return true;
  };
  return Object.assign(check, { fields: checks });
}

/**
 * Whether a value that failed its check may be of a later release, rather than damaged: it has a field that this
 * release does not know, or a structure with another shape inside. Deleting cannot be undone, so doubt counts as yes.
 */
function mayBeLater(value: unknown, { fields }: Check): boolean {
  if (!fields) return Array.isArray(value) && value.length > 0 && value.every((item) => typeof item === 'object');
  const isNew = ([name, field]: [string, unknown]) =>
    !KNOWN_FIELDS.has(name) || (typeof field === 'object' && field !== null && fields[name]?.(field) === false);
  return isObject(value) && Object.entries(value).some(isNew);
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

  /** Undefined for a record that cannot be used. */
  read(record: StoredRecord): T | undefined {
    try {
      const value: unknown = JSON.parse(record.value);
      return this.#check(value) ? this.#codec.revive(value) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Why `read` gave nothing: SOLOIST_FORMAT for what a later release may have written, or else SOLOIST_CORRUPT. */
  refusal({ key, value }: StoredRecord): SoloistError {
    try {
      if (mayBeLater(JSON.parse(value), this.#check)) return unknownShape(key);
    } catch {
      // It is not even JSON.
    }
    return corrupt(key);
  }

  /** Undefined, which deletes a record, stays so. */
  encode(value: T | undefined): string | undefined {
    return value === undefined ? undefined : this.#codec.encode(value);
  }
}

function unknownShape(key: string): SoloistError {
  return new SoloistError(
    'SOLOIST_FORMAT',
    `The record ${quote(key)} has a shape or a time zone that this process does not know, so it is left alone.`,
    "Upgrade Soloist and Node.js here. If no later release wrote it, delete it with the store's own tools.",
  );
}

function corrupt(key: string): SoloistError {
  return new SoloistError(
    'SOLOIST_CORRUPT',
    `The record ${quote(key)} is not one that Soloist wrote, so it is left alone.`,
    'Find what wrote it, then remove it with `soloist prune`.',
  );
}
