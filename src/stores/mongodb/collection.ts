// The stored layout, format 1, and the ways to read it. Everything is in one collection, and each _id begins with
// the cluster's name:
//
//   CLUSTER/KIND/NAME     a record: revision and value. A timer has lane and at too, which the one index covers.
//   CLUSTER/_session/ID   node, ttlMs, expiresAt, renewals and mark
//   CLUSTER/_changes      the change counter, and its latest announcements
//   CLUSTER/_hint         the last hint
//   CLUSTER/_floor        at or above the revision of every record that has been removed
import type { Document } from 'mongodb';
import { configError, hasCode, SoloistError } from '../../base/errors.js';
import type { OpenOptions } from '../contract.js';
import { notCreated } from '../driver.js';
import { codeOf, grant, NO_COLLECTION, UNAUTHORIZED } from './errors.js';
import type { Commands, Link } from './link.js';

export const COLLECTION = 'soloist';
export const BY_ID = { _id: 1 };
export const BY_LANE = { lane: 1, at: 1, _id: 1 };
export const NOTHING = { _id: '' };
/** More than any reply holds, so that only its size makes a second round trip. */
const BATCH = 1_000_000;
const CLOCK_KEPT_MS = 10_000;

type Level = 'majority' | 'linearizable';

/** The names that begin with `prefix`, which ends with a slash. 0 is the character after it. */
export const under = (prefix: string) => ({ $gte: prefix, $lt: `${prefix.slice(0, -1)}0` });

export const isByLane = ({ key }: Document) => JSON.stringify(key) === JSON.stringify(BY_LANE);

export class Collection {
  readonly link: Link;
  /** What each _id and lane of this cluster begins with. */
  readonly prefix: string;
  readonly #isNode: boolean;
  #readOnly = false;
  #clock = { ms: 0, at: Number.NEGATIVE_INFINITY };

  constructor(link: Link, { cluster, create }: OpenOptions) {
    this.link = link;
    this.prefix = `${cluster.replace(/[%/]/g, encodeURIComponent)}/`;
    this.#isNode = create;
  }

  /** The server's time in milliseconds. */
  async now({ hello }: Commands): Promise<number> {
    this.#clock = { ms: (await hello()).localTime.getTime(), at: performance.now() };
    return this.#clock.ms;
  }

  /** The server's time in microseconds, from a recent reading. It may be behind by a round trip. */
  async micros(commands: Commands): Promise<number> {
    if (performance.now() > this.#clock.at + CLOCK_KEPT_MS) await this.now(commands);
    return Math.floor(1000 * (this.#clock.ms + performance.now() - this.#clock.at));
  }

  /** Reads what a failover cannot undo. A primary that has been deposed, and does not know it, may be behind. */
  find(commands: Commands, query: Document, level: Level = 'majority'): Promise<Document[]> {
    return commands.read({ find: COLLECTION, batchSize: BATCH, ...query, ...this.concern(level) });
  }

  /** Reads what a crash cannot undo either. Unless `level` is lowered, it sees every write that was acknowledged. */
  async findDurable(commands: Commands, query: Document, level: Level = 'linearizable'): Promise<Document[]> {
    for (;;) {
      const { epoch, replicated } = this.link;
      const found = await this.find(commands, query, level);
      if (replicated || this.#readOnly || (level === 'majority' && found.length === 0)) return found;
      // A single server shows a write before its journal has it. A write that changes nothing waits for the journal.
      await commands.write({ delete: COLLECTION, deletes: [{ q: NOTHING, limit: 1 }] }).catch((error) => {
        if (this.#isNode || codeOf(error) !== UNAUTHORIZED) throw error;
        this.#readOnly = true;
      });
      // The wait proves nothing if the server has crashed and come back since the read.
      if (this.link.epoch === epoch) return found;
    }
  }

  aggregate(commands: Commands, pipeline: Document[], hint?: Document): Promise<Document[]> {
    return commands.read({
      aggregate: COLLECTION,
      pipeline,
      cursor: { batchSize: BATCH },
      ...(hint && { hint }),
      ...this.concern(),
    });
  }

  concern(level: Level = 'majority'): Document {
    return { readConcern: { level: this.link.replicated ? level : 'local' } };
  }

  /** The collection's indexes, of which there are none while it is missing. */
  indexes({ read }: Commands): Promise<Document[]> {
    return read({ listIndexes: COLLECTION }).catch((error) =>
      codeOf(error) === NO_COLLECTION ? [] : Promise.reject(error),
    );
  }

  /** Has `maker` make the collection and its index if they are missing. Looking first spares a user who may not. */
  async build(maker = this.link): Promise<void> {
    const { link } = this;
    const indexes = await link.call((commands) => this.indexes(commands));
    // The index of _id always has the collection's collation, and no command can choose another.
    if (indexes.some(({ name, collation }) => name === '_id_' && collation)) {
      throw configError(
        `The collection ${COLLECTION} at ${link.description} has a collation, under which different names can be equal.`,
        'Drop it, and let Soloist make it again.',
      );
    }
    if (indexes.some(isByLane)) return;
    if (!this.#isNode) {
      if (indexes.length === 0) throw notCreated(link.description);
      return;
    }
    // A time limit would abort each try at a long build, and by default a build waits for every member.
    const create = { createIndexes: COLLECTION, indexes: [{ key: BY_LANE, name: 'lanes' }], maxTimeMS: 0 };
    await maker
      .call(({ run }) =>
        run({ ...create, writeConcern: { w: 'majority' }, ...(link.replicated && { commitQuorum: 'majority' }) }),
      )
      .catch((error) => {
        if (hasCode(error, 'SOLOIST_FORBIDDEN')) throw lacking(link, ['createIndex']);
        throw error;
      });
  }
}

export function lacking({ description, database }: Link, actions: string[]): SoloistError {
  const problem = `At ${description}, this user lacks ${actions.join(', ')} on the collection ${COLLECTION}.`;
  return new SoloistError('SOLOIST_FORBIDDEN', problem, grant(database));
}
