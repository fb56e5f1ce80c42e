import { digest } from '../base/hash.js';
import type { Link } from '../records/link.js';
import type { SessionState, StoredRecord } from '../stores/contract.js';
import { MEMBERS, PAGES, type Page, RULES } from './records.js';
import { type Duties, type Life, Roster, toDuties } from './roster.js';

const NO_DUTIES = toDuties('', []);

export interface Reading {
  roster: Roster;
  sessions: SessionState[];
  /** A node that was caught rewriting its pages, so that the roster may lack its duties. */
  rewriting: string | undefined;
}

/** Reads the roster from the store, fetching only the pages that it has not seen. */
export class RosterReader {
  readonly #link: Link;
  #pages = new Map<string, Page>();
  #lives = new Map<string, Life>();

  constructor(link: Link) {
    this.#link = link;
  }

  async read(onCorrupt: (record: StoredRecord) => void): Promise<Reading> {
    const link = this.#link;
    const [sessions, members, rules] = await Promise.all([
      link.call('listSessions', () => link.store.listSessions()),
      link.readAll(MEMBERS, onCorrupt),
      link.readAll(RULES, onCorrupt),
    ]);
    const pages = new Map<string, Page>();
    const known = new Map([...this.#lives.values()].map(({ duties }) => [duties.id, duties])).set('', NO_DUTIES);
    const lives = new Map<string, Life>();
    let rewriting: string | undefined;
    for (const { id: session, node: name, expired } of sessions) {
      if (expired) continue;
      const { ready = true, stuck = [], pages: digests = [] } = members.get(session) ?? {};
      await Promise.all(digests.map((wanted, index) => this.#fetch(pages, wanted, `${session}/${index}`)));
      const current = assemble(digests, pages, known);
      if (!current) rewriting = name;
      // A node that is rewriting its pages announces each, so its earlier duties stand until the next read.
      const duties = current ?? this.#lives.get(session)?.duties ?? NO_DUTIES;
      lives.set(session, { session, name, ready, stuck, duties });
    }
    this.#pages = pages;
    this.#lives = lives;
    return { roster: new Roster([...lives.values()], rules), sessions, rewriting };
  }

  async #fetch(pages: Map<string, Page>, wanted: string, name: string): Promise<void> {
    let page = pages.get(wanted) ?? this.#pages.get(wanted);
    if (!page) {
      const record = await this.#link.get(PAGES.key(name));
      if (record && digest(record.value) === wanted) page = PAGES.read(record);
    }
    if (page) pages.set(wanted, page);
  }
}

function assemble(digests: readonly string[], pages: Map<string, Page>, known: Map<string, Duties>) {
  const id = digests.join();
  const found = digests.map((wanted) => pages.get(wanted));
  if (!known.has(id) && found.every((page) => page !== undefined)) known.set(id, toDuties(id, found));
  return known.get(id);
}
