// A set of timers, as any process reads and changes it.
import { configError, quote, SoloistError } from '../base/errors.js';
import { checkName, checkOptions, oneOf } from '../base/input.js';
import type { Link } from '../records/link.js';
import type { Listed, PageQuery } from '../stores/contract.js';
import { nameOf, timerKey } from '../stores/timers/keys.js';
import { tooManyTimers } from '../stores/timers/unindexed.js';
import { describeTimer, exportTimer, fullName } from './describe.js';
import * as edits from './edits.js';
import {
  checkKey,
  IMPORT_OPTIONS,
  MANY_OPTIONS,
  type Request,
  SET_OPTIONS,
  toKeyedRequest,
  toRequest,
} from './options.js';
import { corruptTimer, isCorrupt, RESTING, type Seen, see, setId, stateOf, type TimerRecord } from './record.js';
import type { Edit, TimerStore, Update } from './timer-store.js';
import type { ExportedTimer, TimerInfo, TimerListOptions, TimerOptions, TimerSet } from './types.js';

/** A reader who wants a few pays for a few, and one who wants all makes few calls. */
const FIRST_PAGE = 100;
const LARGEST_PAGE = 800;
/** Between slices, the event loop has its turn and the session is renewed. */
const CHECKED_AT_A_TIME = 5000;
/** A longer list is sent a batch at a time, which costs less than a call for each key. */
const SHORT_LIST = 500;
/** Enough to keep the store busy, and to leave it a connection for the node's other work. */
const BATCHES_IN_FLIGHT = 2;

export async function* pages(link: Link, query: Omit<PageQuery, 'limit'>): AsyncGenerator<Listed[]> {
  for (let { after } = query, limit = FIRST_PAGE; ; limit = Math.min(LARGEST_PAGE, 2 * limit)) {
    const page = await link.call('listTimers', () => link.store.listTimers({ ...query, after, limit }));
    yield page;
    if (page.length < limit) return;
    after = nameOf((page.at(-1) as Listed).key);
  }
}

const exists = (seen: Seen) => seen.version !== undefined && !seen.timer?.deleted;

export class TimerSetClient<Data> implements TimerSet<Data> {
  readonly name: string;
  readonly #id: string;
  readonly #store: TimerStore;

  constructor(store: TimerStore, name: string) {
    this.name = checkName(name, 'timer set');
    this.#id = setId(name);
    this.#store = store;
  }

  async set(key: string, options: TimerOptions<Data>): Promise<void> {
    const stored = timerKey(this.#id, checkKey(key));
    const request = toRequest(options, SET_OPTIONS, this.#store.roughNow());
    await this.#store.update(stored, this.#store.now(), this.#setting(new Map([[stored, request]])));
  }

  setMany(timers: Iterable<TimerOptions<Data> & { key: string }>): Promise<void> {
    return this.#setAll(timers, MANY_OPTIONS);
  }

  import(timers: Iterable<ExportedTimer<Data>>): Promise<void> {
    return this.#setAll(timers, IMPORT_OPTIONS);
  }

  async get(key: string): Promise<TimerInfo<Data> | undefined> {
    const stored = timerKey(this.#id, checkKey(key));
    const seen = see(stored, await this.#store.link.get(stored));
    return exists(seen) ? (describeTimer(this.name, key, seen.timer) as TimerInfo<Data>) : undefined;
  }

  async delete(key: string): Promise<boolean> {
    const stored = timerKey(this.#id, checkKey(key));
    return exists(await this.#store.update(stored, this.#store.now(), ({ timer }) => edits.remove(timer)));
  }

  pause(key: string): Promise<void> {
    return this.#change(key, (_name, timer) => edits.pause(timer));
  }

  resume(key: string): Promise<void> {
    return this.#change(key, edits.resume);
  }

  trigger(key: string): Promise<void> {
    return this.#change(key, (...given) => edits.trigger(...given, this.#store.link.runtime.uniqueId()));
  }

  async *list(options: TimerListOptions = {}): AsyncGenerator<TimerInfo<Data>> {
    checkOptions(options, ['prefix', 'state', 'after'], 'list');
    for await (const page of this.#scan(options)) {
      for (const { key, timer } of page) yield describeTimer(this.name, nameOf(key), timer) as TimerInfo<Data>;
    }
  }

  async *export(options: Omit<TimerListOptions, 'state'> = {}): AsyncGenerator<ExportedTimer<Data>> {
    checkOptions(options, ['prefix', 'after'], 'export');
    for await (const page of this.#scan(options)) {
      for (const { key, timer } of page) yield exportTimer(nameOf(key), timer) as ExportedTimer<Data>;
    }
  }

  async *#scan({ prefix = '', state, after }: TimerListOptions): AsyncGenerator<Seen[]> {
    for (const [option, value] of Object.entries({ prefix, after })) {
      if (value === undefined || (typeof value === 'string' && value.isWellFormed())) continue;
      throw configError(`${option}: ${quote(value)} is not text.`, 'Pass a key, or the beginning of one.');
    }
    if (state !== undefined) oneOf(state, 'state', ['waiting', 'running', 'paused', 'failed']);
    const lane = state === undefined || state === 'waiting' ? undefined : RESTING[state].lane;
    const wanted = (seen: Seen) => exists(seen) && (!state || state === (seen.timer ? stateOf(seen.timer) : 'failed'));
    for await (const page of pages(this.#store.link, { set: this.#id, lane, prefix, after })) {
      yield page.map(({ key, record }) => see(key, record)).filter(wanted);
    }
  }

  #setting(requests: ReadonlyMap<string, Request>): Edit {
    const set = this.#id === this.name ? undefined : this.name;
    const prefix = fullName(this.name, '');
    return ({ key, timer }, now, calledAt) =>
      edits.set(prefix + nameOf(key), timer, (requests.get(key) as Request)(calledAt, set), now);
  }

  async #setAll(timers: Iterable<ExportedTimer<Data>>, known: readonly string[]): Promise<void> {
    const { maxBatch, maxTimers } = this.#store.link.store;
    if (typeof timers !== 'object' || !timers?.[Symbol.iterator]) {
      throw configError('The timers are not a list.', 'Pass [{ key, at, data }].');
    }
    if (!Array.isArray(timers) || timers.length > Math.min(maxBatch, SHORT_LIST) || maxTimers !== undefined) {
      return this.#store.updateMany(this.#checkAll(timers, known), (requests, update) => this.#send(requests, update));
    }
    // Short lists take a turn on each key, so that thousands of them at once need not be compared with each other.
    const now = this.#store.roughNow();
    const requests = new Map(Array.from(timers, (timer, index) => this.#check(timer, index, known, now)));
    return this.#send(requests, async (keys, time, edit) => {
      const results = await Promise.allSettled(keys.map((key) => this.#store.update(key, time, edit)));
      for (const result of results) if (result.status === 'rejected') throw result.reason;
    });
  }

  #check(timer: ExportedTimer<Data>, index: number, known: readonly string[], now: number): [string, Request] {
    const [key, request] = toKeyedRequest(timer, index, known, now);
    return [timerKey(this.#id, key), request];
  }

  async #checkAll(timers: Iterable<ExportedTimer<Data>>, known: readonly string[]): Promise<Map<string, Request>> {
    const { runtime, store } = this.#store.link;
    const now = this.#store.roughNow();
    const requests = new Map<string, Request>();
    let index = 0;
    for (const timer of timers) {
      requests.set(...this.#check(timer, index++, known, now));
      if (requests.size > (store.maxTimers ?? Infinity)) throw tooManyTimers(store);
      if (index % CHECKED_AT_A_TIME === 0) await new Promise<void>((resolve) => runtime.defer(resolve));
    }
    if (requests.size > 0 && store.maxTimers !== undefined) await this.#checkRoom(requests, store.maxTimers);
    return requests;
  }

  async #send(requests: ReadonlyMap<string, Request>, update: Update): Promise<void> {
    if (requests.size === 0) return;
    const { store } = this.#store.link;
    const time = this.#store.now();
    const keys = [...requests.keys()];
    const edit = this.#setting(requests);
    let failure: { error: unknown } | undefined;
    let sent = 0;
    const sendBatches = async () => {
      while (!failure && sent < keys.length) {
        sent += store.maxBatch;
        await update(keys.slice(sent - store.maxBatch, sent), time, edit).catch((error) => {
          failure ??= { error };
        });
      }
    };
    await Promise.all(Array.from({ length: BATCHES_IN_FLIGHT }, sendBatches));
    if (failure) throw failure.error;
  }

  /** So that a list which does not fit is refused whole. */
  async #checkRoom(requests: ReadonlyMap<string, Request>, most: number): Promise<void> {
    const { link } = this.#store;
    let total = requests.size;
    for (const size of (await link.call('timerSets', () => link.store.timerSets())).values()) total += size;
    if (total <= most) return;
    for await (const page of pages(link, { set: this.#id, prefix: '' })) {
      total -= page.filter(({ key }) => requests.has(key)).length;
    }
    if (total > most) throw tooManyTimers(link.store);
  }

  async #change(key: string, edit: (name: string, timer: TimerRecord, now: number) => TimerRecord | undefined) {
    await this.#store.update(timerKey(this.#id, checkKey(key)), this.#store.now(), (seen, now) => {
      if (isCorrupt(seen)) throw corruptTimer(this.name, key);
      if (seen.timer && exists(seen)) return edit(fullName(this.name, key), seen.timer, now);
      const problem = `There is no timer ${quote(key)} in ${quote(this.name)}.`;
      throw new SoloistError(
        'SOLOIST_NOT_FOUND',
        problem,
        'Check the key. A one-off is removed once it has succeeded.',
      );
    });
  }
}
