// What an operator's command reads before it acts.
import { configError, quote, SoloistError } from '../base/errors.js';
import { checkName, suggest } from '../base/input.js';
import type { Link } from '../records/link.js';
import type { RoleRecord } from '../roles/records.js';
import type { Member, Roster } from '../roles/roster.js';
import { type Reading, RosterReader } from '../roles/roster-reader.js';
import type { StoredRecord } from '../stores/contract.js';

/** How often a command that waits for nodes looks again. */
export const LOOK_AGAIN_MS = 50;
const MOST_READS = 10;

export class Survey {
  readonly link: Link;
  readonly #reader: RosterReader;

  constructor(link: Link) {
    this.link = link;
    this.#reader = new RosterReader(link);
  }

  async roster(onCorrupt?: (record: StoredRecord) => void): Promise<Roster> {
    return (await this.read(onCorrupt)).roster;
  }

  /** A command hears no announcements, so it reads again if it catches a node rewriting its pages. */
  async read(onCorrupt: (record: StoredRecord) => void = () => {}): Promise<Reading> {
    let reading = await this.#reader.read(onCorrupt);
    for (let reads = 1; reading.rewriting && reads < MOST_READS; reads++) reading = await this.#reader.read(() => {});
    return reading;
  }

  now(): Promise<number> {
    return this.link.call('now', () => this.link.store.now());
  }

  /** Makes a change and tells the nodes. They are told after a failure too, as the write may have landed. */
  async change<T>(keys: readonly string[], write: () => Promise<T>): Promise<T> {
    let result: T;
    try {
      result = await write();
    } catch (error) {
      if ((error as SoloistError).code === 'SOLOIST_UNREACHABLE') await this.announce(keys).catch(() => {});
      throw error;
    }
    await this.announce(keys);
    return result;
  }

  announce(keys: readonly string[]): Promise<void> {
    return this.link.call('announce', () => this.link.store.announce(keys));
  }

  /** Undefined deletes the record. False if it has changed since it was read. */
  async replace({ key, version }: StoredRecord, value: string | undefined): Promise<boolean> {
    const outcome = await this.link.write({ key, version, value });
    if (outcome.status === 'unknown') throw outcome.error;
    return outcome.status === 'applied';
  }
}

export function leaderOf(roster: Roster, record: RoleRecord | undefined): Member | undefined {
  return roster.member(record?.holder?.session);
}

export function notFound(what: string, name: string, known: Iterable<string>): SoloistError {
  return new SoloistError(
    'SOLOIST_NOT_FOUND',
    `There is no ${what} ${quote(name)}.`,
    suggest(name, [...new Set(known)]),
  );
}

export function checkKnown(what: string, name: string, known: Iterable<string>): void {
  const names = [...known];
  if (!names.includes(checkName(name, what))) throw notFound(what, name, names);
}

/** Only an absent list means "all". */
export function checkList(names: unknown, option: string): void {
  if (names !== undefined && !Array.isArray(names)) throw configError(`${option}: this is not a list.`, 'Pass [NAME].');
}
