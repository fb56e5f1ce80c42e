// One process's reads and writes of timers, and the hints that tell nodes of one that is due before their next poll.
import type { SoloistError } from '../base/errors.js';
import { Batcher } from '../records/batcher.js';
import type { Link } from '../records/link.js';
import { StoreClock } from '../session/store-clock.js';
import { LATE_CREATE_MS, type Outcome, type Slot, type Write } from '../stores/contract.js';
import { setOf } from '../stores/timers/keys.js';
import {
  isOneOff,
  placeholder,
  type Seen,
  see,
  slotOf,
  TIMERS,
  type TimerRecord,
  WAITING_LANES,
  written,
} from './record.js';

/** A process that is no node reads the store's clock again after this long. */
const CLOCK_KEPT_MS = 10_000;
/** Twice the longest pause between polls, unless the store has its own. */
const SOON_MS = 1000;
/** How long nodes leave a placeholder alone. It doubles at each try, so that they cannot starve a slow writer. */
const PLACEHOLDER_MS = 2000;
const HINT = /^due\/([^/]+)\/(\w)\/(\d+)$/;

type Time = number | Promise<number>;
/** `now` is after the record was read: from `calledAt` on, a tick may have run and left no record. */
export type Edit = (seen: Seen, now: number, calledAt: number) => TimerRecord | undefined;
/** Takes up to `maxBatch` distinct keys. */
export type Update = (keys: readonly string[], time: Time, edit: Edit) => Promise<unknown>;
type OnSoon = (set: string, slot: Slot) => void;
type Keys = ReadonlyMap<string, unknown>;

/** A call on many keys. Neither promise rejects. */
interface List {
  readonly keys: Promise<Keys>;
  readonly done: Promise<unknown>;
}

async function afterLists(lists: readonly List[], sharesKey: (keys: Keys) => boolean): Promise<void> {
  for (const { keys, done } of lists) if (sharesKey(await keys)) await done;
}

/** One key of an update: what it was last seen to be, and how many placeholders have been sent for it. */
interface Change {
  seen: Seen;
  placeholders: number;
}

/**
 * While a create is on its way, another process can create the same timer, and its tick can run and leave no record. The
 * create would then land with a cursor from before that tick. A replace cannot, so such a timer replaces a placeholder.
 */
function mayTickBeforeCreated(timer: TimerRecord, now: number): boolean {
  const { retry, trigger, due = Infinity, jitterMs = 0 } = timer;
  return !isOneOff(timer) && (!!retry || !!trigger || due - jitterMs < now + LATE_CREATE_MS);
}

function toWrite({ key, version, slot }: Seen, timer: TimerRecord | undefined): Write {
  return { key, version, value: TIMERS.encode(timer), from: slot, to: timer && slotOf(key, timer) };
}

/** The set and the slot that a hinted key names, if it is a timer's hint. */
export function readHint(key: string): [set: string, slot: Slot] | undefined {
  const [, set, lane = '', at] = HINT.exec(key) ?? [];
  return set === undefined ? undefined : [set, { lane, at: Number(at) }];
}

export class TimerStore {
  readonly link: Link;
  readonly #clock: StoreClock;
  readonly #onSoon: OnSoon | undefined;
  readonly #ownsClock: boolean;
  /** Readings of the store's time that are taken after they are asked for. `#clock` can lag by a slow reply. */
  readonly #readings: Batcher<string, number>;
  /** The last call on each key that has one in progress. */
  readonly #turns = new Map<string, Promise<unknown>>();
  readonly #lists = new Set<List>();
  /** The earliest time to hint, by set and lane. */
  readonly #unsent = new Map<string, number>();
  #nextHints: Promise<void> | undefined;
  #lastHints: Promise<unknown> = Promise.resolve();
  #synced: { at: number; done: Promise<void> } | undefined;

  /** A node passes its clock, which it keeps in step, and hears of each timer that it has made due soon. */
  constructor(link: Link, clock?: StoreClock, onSoon?: OnSoon) {
    this.#onSoon = onSoon;
    this.link = link;
    this.#clock = clock ?? new StoreClock(link);
    this.#ownsClock = !clock;
    this.#readings = new Batcher(link.runtime, link.store.maxBatch, String, async ({ length }) =>
      Array(length).fill(await link.call('now', () => link.store.now())),
    );
  }

  /** The store's time. It may be awaited late, or never. */
  now(): Time {
    if (!this.#ownsClock) return this.#clock.now();
    const time = this.#readClock();
    time.catch(() => {});
    return time;
  }

  async #readClock(): Promise<number> {
    const { runtime } = this.link;
    const calledAt = runtime.monotonic();
    if (!this.#synced || calledAt > this.#synced.at + CLOCK_KEPT_MS) {
      this.#synced = { at: calledAt, done: this.#clock.sync() };
    }
    await this.#synced.done.catch((error) => {
      this.#synced = undefined;
      throw error;
    });
    return this.#syncedNow();
  }

  #syncedNow(): number {
    return this.#roundedUp(this.#clock.now());
  }

  /** One reading of a coarse clock can be a whole step behind, and a timer must not be early. A node has many readings. */
  #roundedUp(time: number): number {
    return time + (this.#ownsClock ? this.link.store.clockResolutionMs - 1 : 0);
  }

  /** For checks that need no store call. Until a process that is no node has read the store's clock, it has only its own. */
  roughNow(): number {
    const now = this.#clock.now();
    return Number.isFinite(now) ? now : Date.now();
  }

  write(seen: Seen, timer: TimerRecord | undefined): Promise<Outcome> {
    return this.link.write(toWrite(seen, timer));
  }

  /**
   * Changes one timer, again after each conflict, and resolves to what it was before. Calls on one key take effect in
   * the order in which they were made. An unknown outcome is thrown: sent again, a create could land twice.
   */
  update(key: string, time: Time, edit: Edit): Promise<Seen> {
    const lists = [...this.#lists];
    const apply = () => this.#update([key], time, edit).then(([seen]) => seen as Seen);
    const run = lists.length === 0 ? apply : () => afterLists(lists, (keys) => keys.has(key)).then(apply);
    const turn = this.#turns.get(key)?.then(run, run) ?? run();
    const forget = () => this.#turns.get(key) === turn && this.#turns.delete(key);
    this.#turns.set(key, turn);
    turn.then(forget, forget);
    return turn;
  }

  /** Takes one turn on all the keys, in the order of this call, though they are known only once they are `checked`. */
  async updateMany<K extends Keys>(checked: Promise<K>, work: (keys: K, update: Update) => Promise<void>) {
    const turns = [...this.#turns];
    const lists = [...this.#lists];
    const done = checked.then(async (keys) => {
      await Promise.allSettled(turns.filter(([key]) => keys.has(key)).map(([, turn]) => turn));
      await afterLists(lists, (others) => [...keys.keys()].some((key) => others.has(key)));
      await work(keys, (...given) => this.#update(...given));
    });
    const list = { keys: checked.catch(() => new Map()), done: done.catch(() => {}) };
    this.#lists.add(list);
    await done.finally(() => this.#lists.delete(list));
  }

  /** Tells the nodes of a timer that they would otherwise find too late. Never rejects. */
  hint(key: string, slot: Slot): Promise<void> | undefined {
    const { store } = this.link;
    const soonMs = store.pollMs === undefined ? SOON_MS : 2 * store.pollMs;
    if (slot.at > this.#clock.now() + soonMs || !WAITING_LANES.includes(slot.lane)) return undefined;
    const set = setOf(key);
    this.#onSoon?.(set, slot);
    if (!store.hint) return undefined;
    const lane = `due/${set}/${slot.lane}`;
    this.#unsent.set(lane, Math.min(slot.at, this.#unsent.get(lane) ?? Infinity));
    this.#nextHints ??= this.#sendHints();
    return this.#nextHints;
  }

  /**
   * Changes up to a batch of timers, and resolves to what each was before. A key is always read first: a create sent for a
   * timer that exists could land after its last run or its delete. One key's unknown outcome does not stop the others.
   */
  async #update(keys: readonly string[], time: Time, edit: Edit): Promise<Seen[]> {
    const records = await this.link.getAll(keys);
    const calledAt = await time;
    const all = keys.map((key, index): Change => ({ seen: see(key, records[index]), placeholders: 0 }));
    const hints = new Set<Promise<void> | undefined>();
    let failure: SoloistError | undefined;
    for (let left = all; left.length > 0; ) {
      const steps = await this.#decide(left, edit, calledAt);
      const outcomes = steps.length > 0 ? await this.link.writeAll(steps.map(({ write }) => write)) : [];
      left = [];
      steps.forEach(({ change, write: { key, to }, first }, index) => {
        const outcome = outcomes[index] as Outcome;
        if (outcome.status === 'unknown') failure ??= outcome.error;
        else if (outcome.status === 'conflict' || first) {
          change.seen =
            outcome.status === 'conflict' ? see(key, outcome.current) : written(key, first, outcome.version);
          left.push(change);
        } else if (to) hints.add(this.hint(key, to));
      });
    }
    // The hints are waited for, since the caller may close or exit next.
    await Promise.all(hints);
    if (failure) throw failure;
    return all.map(({ seen }) => seen);
  }

  /** The next write of each key that needs one. `first` is the placeholder that it writes in place of the timer. */
  async #decide(changes: readonly Change[], edit: Edit, calledAt: number) {
    const now = Math.max(calledAt, this.#syncedNow());
    const steps: { change: Change; write: Write; first: TimerRecord | undefined }[] = [];
    let reading: number | undefined;
    for (const change of changes) {
      const { seen } = change;
      let timer = edit(seen, now, calledAt);
      // A placeholder or a one-off does not say which ticks ran before it, so the new cursor must not lag.
      if (seen.timer && isOneOff(seen.timer) && timer && !isOneOff(timer)) {
        reading ??= this.#roundedUp(await this.#readings.add(seen.key));
        timer = edit(seen, Math.max(now, reading), calledAt);
      }
      if (timer ? timer === seen.timer : seen.version === undefined) continue;
      const needsPlaceholder = timer && seen.version === undefined && mayTickBeforeCreated(timer, now);
      const first = needsPlaceholder
        ? placeholder(now + PLACEHOLDER_MS * 2 ** change.placeholders++, timer?.set)
        : undefined;
      steps.push({ change, write: toWrite(seen, first ?? timer), first });
    }
    return steps;
  }

  /** One call is in flight at a time, and the next carries all that came meanwhile. */
  async #sendHints(): Promise<void> {
    const { link } = this;
    await Promise.all([this.#lastHints, new Promise<void>((resolve) => link.runtime.defer(resolve))]);
    const keys = [...this.#unsent].map(([lane, at]) => `${lane}/${at}`);
    this.#unsent.clear();
    this.#nextHints = undefined;
    this.#lastHints = link.call('hint', async () => link.store.hint?.(keys)).catch((error) => link.report(error));
    await this.#lastHints;
  }
}
