// Records. A revision is the greater of the server's clock in microseconds, which outlives lost data, and of one more
// than the key's last, which outlives a clock set back. The writer chooses it, so it need not be read back.
import { randomInt } from 'node:crypto';
import type { Document } from 'mongodb';
import type { SoloistError } from '../../base/errors.js';
import type { Outcome, StoredRecord, Write } from '../contract.js';
import { addressable, damaged } from '../damage.js';
import { splitBySize } from '../parts.js';
import { setOf } from '../timers/keys.js';
import { type Blanks, revisionIn } from './blanks.js';
import { BY_ID, COLLECTION, type Collection, under } from './collection.js';
import { DUPLICATE, NOT_CONVERTIBLE } from './errors.js';
import { type Commands, UNSAFE } from './link.js';

/** Keeps a command under the server's 16 MiB, however it is encoded. */
const COMMAND_CHARACTERS = 2_000_000;
/** A create starts again if the blank that it found is removed under it. */
const ROUNDS = 4;

// The server counts the updates of a batch that matched, and does not say which. It does say which failed. So each is
// an upsert that tests its own condition, and otherwise evaluates this, which fails as no _id is a number. That also
// leaves _id alone in the filter, which the server looks up without planning.
const REFUSE = { $toInt: '$_id' };

const STORED_NUMBER = { $convert: { input: '$revision', to: 'double', onError: 0, onNull: 0 } };
const IS_DAMAGED = {
  $ne: ['$revision', { $max: [1, { $min: [Number.MAX_SAFE_INTEGER, { $floor: STORED_NUMBER }] }] }],
};

/** What a write must find in order to apply, and the revision that it must pass. */
interface Expected {
  readonly condition: Document;
  readonly last: number;
}

export class Records {
  readonly #collection: Collection;
  readonly #blanks: Blanks;

  constructor(collection: Collection, blanks: Blanks) {
    this.#collection = collection;
    this.#blanks = blanks;
  }

  toRecord(document: Document | undefined): StoredRecord | undefined {
    if (!document || this.#blanks.has(document)) return undefined;
    const key = document._id.slice(this.#collection.prefix.length);
    const value = typeof document.value === 'string' ? document.value : '';
    const revision = revisionIn(document.revision);
    return revision > 0 ? { key, value, version: revision, revision } : damaged(key, 'damaged', value);
  }

  async get(keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
    const found = await this.#collection.link.call((commands) => this.#read(commands, keys));
    return found.map((document) => this.toRecord(document));
  }

  async list(kind: string): Promise<StoredRecord[]> {
    const collection = this.#collection;
    const query = { filter: { _id: under(`${collection.prefix}${kind}/`) }, hint: BY_ID };
    const found = await collection.link.call((commands) => collection.findDurable(commands, query));
    return addressable(
      found.flatMap((document) => this.toRecord(document) ?? []),
      (keys) => this.get(keys),
    );
  }

  async write(writes: readonly Write[]): Promise<Outcome[]> {
    const send = async (part: Write[]) => {
      const outcomes = new Map<Write, Outcome>();
      const error = await this.#collection.link
        .call((commands) => this.#write(commands, part, outcomes))
        .catch((failure) => failure);
      return part.map((write): Outcome => outcomes.get(write) ?? { status: 'unknown', error: error as SoloistError });
    };
    const parts = splitBySize(writes, COMMAND_CHARACTERS, ({ value }) => value?.length ?? 1);
    return (await Promise.all(parts.map(send))).flat();
  }

  async #read(commands: Commands, keys: readonly string[]): Promise<(Document | undefined)[]> {
    if (keys.length === 0) return [];
    const ids = keys.map((key) => this.#collection.prefix + key);
    const found = await this.#collection.findDurable(commands, { filter: { _id: { $in: ids } } });
    const byId = new Map(found.map((document) => [document._id, document]));
    return ids.map((id) => byId.get(id));
  }

  async #write(commands: Commands, writes: Write[], outcomes: Map<Write, Outcome>): Promise<void> {
    for (let round = 1, left = writes; left.length > 0; round++) {
      const expected = await this.#reserve(
        commands,
        left.filter(({ version }) => version === undefined),
        outcomes,
      );
      for (const write of left) {
        if (write.version === undefined) continue;
        const last = typeof write.version === 'number' ? write.version : await this.#renumber(commands, write.key);
        expected.set(write, { condition: { $eq: ['$revision', last] }, last });
      }
      await this.#apply(commands, [...expected], outcomes);
      const refused = left.filter((write) => !outcomes.has(write));
      const found = await this.#read(
        commands,
        refused.map(({ key }) => key),
      );
      for (const [index, write] of refused.entries()) {
        const current = this.toRecord(found[index]);
        if (current || write.version !== undefined || round === ROUNDS)
          outcomes.set(write, { status: 'conflict', current });
      }
      left = refused.filter((write) => !outcomes.has(write));
    }
  }

  /** Finds or makes a blank for each create. One whose key has a record is refused here. */
  async #reserve(commands: Commands, creates: Write[], outcomes: Map<Write, Outcome>): Promise<Map<Write, Expected>> {
    const expected = new Map<Write, Expected>();
    if (creates.length === 0) return expected;
    const collection = this.#collection;
    const lane = this.#blanks.newLane(await collection.micros(commands));
    const documents = creates.map(({ key }) => ({ _id: collection.prefix + key, lane, at: 0 }));
    // If a failover loses a blank, the write that expects it is refused.
    const { refused } = await commands.write({ insert: COLLECTION, documents, writeConcern: UNSAFE }, DUPLICATE);
    const taken = creates.filter((_, index) => refused.has(index));
    const found = await this.#read(
      commands,
      taken.map(({ key }) => key),
    );
    const blanks = new Map(creates.map((write, index): [Write, Document | undefined] => [write, documents[index]]));
    for (const [index, write] of taken.entries()) {
      const current = this.toRecord(found[index]);
      if (current) outcomes.set(write, { status: 'conflict', current });
      blanks.set(write, current ? undefined : found[index]);
    }
    // A blank that a delete left knows the key's last revision. Any other relies on the floor.
    const needsFloor = [...blanks.values()].some((blank) => blank && !revisionIn(blank.at));
    const floor = needsFloor ? await this.#blanks.floor(commands) : 0;
    for (const [write, blank] of blanks) {
      if (blank)
        expected.set(write, {
          condition: { $eq: ['$lane', { $literal: blank.lane }] },
          last: revisionIn(blank.at) || floor,
        });
    }
    return expected;
  }

  /** Gives a damaged record a revision that only this write knows, and that is below any drawn from the clock. */
  async #renumber({ write }: Commands, key: string): Promise<number> {
    const revision = randomInt(1, 2 ** 47);
    const q = { _id: this.#collection.prefix + key, $expr: IS_DAMAGED, lane: { $not: this.#blanks.lanes } };
    await write({ update: COLLECTION, updates: [{ q, u: { $set: { revision, value: 'damaged' } } }] });
    return revision;
  }

  async #apply(commands: Commands, batch: [Write, Expected][], outcomes: Map<Write, Outcome>): Promise<void> {
    if (batch.length === 0) return;
    const { prefix } = this.#collection;
    const micros = await this.#collection.micros(commands);
    const revisionOf = ({ last }: Expected) => Math.max(micros, last + 1);
    const deletes = batch.filter(([{ value }]) => value === undefined);
    const blankLane = deletes.length > 0 ? this.#blanks.newLane(micros) : '';
    const fieldsOf = ({ key, value, to }: Write, expected: Expected): Document => {
      if (value === undefined) return { lane: blankLane, at: expected.last };
      const slot = to && { lane: `${prefix}${setOf(key)}/${to.lane}`, at: to.at };
      return { revision: revisionOf(expected), value, ...slot };
    };
    const updates = batch.map(([write, expected]) => {
      const _id = prefix + write.key;
      const next = { $literal: { _id, ...fieldsOf(write, expected) } };
      return { q: { _id }, u: [{ $replaceWith: { $cond: [expected.condition, next, REFUSE] } }], upsert: true };
    });
    try {
      const { refused } = await commands.write({ update: COLLECTION, updates }, NOT_CONVERTIBLE);
      for (const [index, [write, expected]] of batch.entries()) {
        const revision = revisionOf(expected);
        if (!refused.has(index)) outcomes.set(write, { status: 'applied', version: revision, revision });
      }
    } finally {
      if (blankLane) this.#blanks.discard(blankLane, Math.max(...deletes.map(([, { last }]) => last)));
    }
  }
}
