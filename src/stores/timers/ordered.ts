// The timer index on a store whose keys are ordered. Beside the records `timers/SET/NAME` it keeps two kinds of row:
//
//   due/SET/LANE/AT/NAME   an index entry, with no content. AT has a fixed width, so a lane is in order of time.
//   sizes/SET/SHARD        a share of the set's size. There are several, so that writers seldom wait for each other.
import type { Indexed, LaneQuery, Slot, StoredRecord, TimerIndex, Write } from '../contract.js';
import { isIndexed, moves, nameOf, setOf, timerKey } from './keys.js';

/** From the first key, and up to but without the second. Both are encoded. */
export type Range = readonly [from: string, to: string];

/** `key` is as the store has it, still encoded. */
export interface Row {
  readonly key: string;
  readonly record: StoredRecord | undefined;
}

export interface EntryQuery {
  /** An entry's record has the key `records`, followed by the entry's key from the index `nameAt` on. */
  readonly records: string;
  readonly nameAt: number;
  /** The first `limit` entries of these together are wanted, in the order of their keys from the index `timeAt` on. */
  readonly ranges: readonly Range[];
  readonly timeAt: number;
  readonly limit: number;
  /** No more than this many are taken from any one range. */
  readonly each: number;
  /** The first entry of each of these is wanted too, without its record. */
  readonly peeks: readonly Range[];
}

export interface OrderedKeys {
  /** A key as the store has it. Encoded keys are ordered by code point, and a prefix stays a prefix. */
  encode(key: string): string;
  decode(text: string): string;
  /** The first records of a range, in order. */
  records(range: Range, limit: number): Promise<Row[]>;
  /** In any order, from one snapshot. */
  entries(query: EntryQuery): Promise<Row[]>;
  count(ranges: readonly Range[]): Promise<number>;
  /** The key and the share of each size row. */
  sizes(range: Range): Promise<(readonly [string, number])[]>;
}

const TIME_DIGITS = 15;
const LATEST = 10 ** TIME_DIGITS - 1;
const SIZE_SHARDS = 8;
const SPARE_ENTRIES = 20;

const lanePrefix = (set: string, lane: string) => `due/${set}/${lane}/`;
export const slotText = ({ lane, at }: Slot) => `${lane}/${String(Math.min(at, LATEST)).padStart(TIME_DIGITS, '0')}`;
const slotPrefix = (set: string, lane: string, at: number) => `due/${set}/${slotText({ lane, at })}/`;

const entryKey = (key: string, { lane, at }: Slot) => slotPrefix(setOf(key), lane, at) + nameOf(key);
export const sizeKey = (set: string, shard: number) => `sizes/${set}/${shard}`;
export const someShard = () => Math.floor(Math.random() * SIZE_SHARDS);

/** The keys of the entries that a write removes and adds. */
export function entriesOf(write: Write): [removed?: string, added?: string] {
  if (!isIndexed(write) || !moves(write)) return [];
  return [write.from && entryKey(write.key, write.from), write.to && entryKey(write.key, write.to)];
}

/** The least text above all that begin with `prefix`, which must hold some character other than the highest. */
export function above(prefix: string): string {
  const points = [...prefix.replace(/\u{10FFFF}+$/u, '')];
  const next = (points.pop()?.codePointAt(0) as number) + 1;
  return points.join('') + String.fromCodePoint(next === 0xd800 ? 0xe000 : next);
}

const within = (prefix: string): Range => [prefix, above(prefix)];
const compareBytes = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b));
const dueRanges = ({ set, lanes, since = 0, until }: LaneQuery) =>
  lanes.map((lane): Range => [slotPrefix(set, lane, since), slotPrefix(set, lane, until + 1)]);

/** Whether a lane gave its whole share before the end of `due`, so that its next entry may belong there. */
function mayLackEarlier(due: readonly Indexed[], share: number, limit: number): boolean {
  const end = due.length < limit ? Infinity : (due.at(-1) as Indexed).slot.at;
  const counts = new Map<string, number>();
  for (const { slot } of due) if (slot.at < end) counts.set(slot.lane, (counts.get(slot.lane) ?? 0) + 1);
  return [...counts.values()].includes(share);
}

export function orderedIndex(store: OrderedKeys): TimerIndex {
  function shapeOf(set: string) {
    const timeAt = lanePrefix(set, '0').length;
    return { records: timerKey(set, ''), timeAt, nameAt: timeAt + TIME_DIGITS + 1 };
  }

  async function readDue(query: LaneQuery & { readonly limit: number }, each: number) {
    const { set, lanes, until, limit } = query;
    const shape = shapeOf(set);
    const { records, timeAt, nameAt } = shape;
    const peeks = lanes.map((lane): Range => [slotPrefix(set, lane, until + 1), above(lanePrefix(set, lane))]);
    const due: Indexed[] = [];
    let next = Infinity;
    for (const { key, record } of await store.entries({ ...shape, ranges: dueRanges(query), limit, each, peeks })) {
      const slot = { lane: key[timeAt - 2] as string, at: Number(key.slice(timeAt, nameAt - 1)) };
      if (slot.at <= until) due.push({ key: records + store.decode(key.slice(nameAt)), slot, record });
      else if (slot.at < next) next = slot.at;
    }
    return { due: due.sort((a, b) => a.slot.at - b.slot.at), next };
  }

  return {
    async listTimers({ set, lane, prefix, after, limit }) {
      const base = lane === undefined ? timerKey(set, '') : slotPrefix(set, lane, 0);
      const [first, end] = within(store.encode(base + prefix));
      const seen = after === undefined ? undefined : store.encode(base + after);
      const range: Range = [seen !== undefined && compareBytes(seen, first) > 0 ? seen : first, end];
      const room = { limit: limit + 1, each: limit + 1 };
      const rows =
        lane === undefined
          ? await store.records(range, limit + 1)
          : (await store.entries({ ...shapeOf(set), ranges: [range], ...room, peeks: [] })).sort((a, b) =>
              compareBytes(a.key, b.key),
            );
      return rows
        .filter(({ key }) => key !== seen)
        .slice(0, limit)
        .map(({ key, record }) => ({ key: timerKey(set, store.decode(key.slice(base.length))), record }));
    },

    // Timers fall evenly into lanes, so a share of each nearly always holds the earliest, and costs a fraction to read.
    async dueTimers(query) {
      const { lanes, limit } = query;
      const share = Math.min(limit, Math.ceil((1.5 * limit) / lanes.length) + SPARE_ENTRIES);
      const found = await readDue(query, share);
      return share < limit && mayLackEarlier(found.due, share, limit) ? readDue(query, limit) : found;
    },

    countTimers: (query) => store.count(dueRanges(query)),

    async timerSets() {
      const sizes = new Map<string, number>();
      for (const [key, share] of await store.sizes(within('sizes/'))) {
        const set = key.split('/')[1] as string;
        sizes.set(set, (sizes.get(set) ?? 0) + share);
      }
      return new Map([...sizes].filter(([, size]) => size > 0));
    },
  };
}

/** Merges what each range gave, for a store that reads them one by one. */
export function earliestOf(keys: string[], { timeAt, nameAt, limit }: EntryQuery): string[] {
  const timed = keys.map((key) => ({ key, at: Number(key.slice(timeAt, nameAt - 1)) }));
  return timed
    .sort((a, b) => a.at - b.at)
    .slice(0, limit)
    .map(({ key }) => key);
}
