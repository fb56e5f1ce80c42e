// One `handle` call: it decides when to read the index, and which lanes, and gives what is due to its runner.
//
// A node reads its own partitions, so that nodes seldom conflict. That is only advice: it also takes what has waited too
// long in the others, whose nodes may be dead or full. The conditional write alone decides who runs a timer.
import { type Deferred, deferred } from '../base/deferred.js';
import type { Timer } from '../base/runtime.js';
import type { Session } from '../session/session-manager.js';
import type { Outcome, Slot } from '../stores/contract.js';
import type { WorkerSettings } from './options.js';
import { PARTITIONS, RESTING, SUSPECT, setId, WAITING_LANES } from './record.js';
import { Runner, type Shared } from './runner.js';
import { pages } from './timer-set.js';
import type { TimerHandler } from './types.js';

/** How much longer than this node's own timers another node's must have waited before this one takes it. */
const PATIENCE_MS = 250;
/** After this many reads the loop waits for a timer, so that a long backlog lets a manual clock's turn end. */
const READS_IN_A_ROW = 50;
const MOST_READ = 1000;
const LONGEST_REST_MS = 10;
const NOTHING = { due: [], next: Infinity };

/** Some lanes, and what is known of them. */
class Lanes {
  names: readonly string[] = [];
  /** The earliest timer that is known to wait there, by the store's clock. */
  earliest = Infinity;
  /** When they are read from their start even so, on the monotonic clock. */
  pollAt = Number.NEGATIVE_INFINITY;
  /** How many entries the last read brought that could not be taken. The next one reads past them. */
  passed = 0;
}

function throwUnknown(outcomes: readonly (Outcome | undefined)[]): void {
  for (const outcome of outcomes) if (outcome?.status === 'unknown') throw outcome.error;
}

export class Worker {
  readonly set: string;
  readonly id: string;
  readonly runner: Runner;
  stopped = false;
  readonly #shared: Shared;
  readonly #isFit: () => boolean;
  readonly #own = new Lanes();
  readonly #others = new Lanes();
  #assigned = false;
  #busy = false;
  #reads = 0;
  #restUntil = Number.NEGATIVE_INFINITY;
  #timer: { at: number; handle: Timer } | undefined;
  #drained: Deferred | undefined;

  constructor(shared: Shared, set: string, settings: WorkerSettings, handler: TimerHandler, isFit: () => boolean) {
    this.set = set;
    this.id = setId(set);
    this.#shared = shared;
    this.#isFit = isFit;
    this.runner = new Runner(shared, set, settings, handler, {
      mayStart: () => this.session !== undefined,
      left: (key, slot, ours) => {
        // A worker that has been stopped may have a successor on this node, which the hint reaches too.
        if (this.stopped || (ours && !(this.session && this.#own.names.includes(slot.lane))))
          void shared.store.hint(key, slot);
        this.expect(slot);
      },
      changed: () => this.wake(),
    });
  }

  /** The session to claim with, if this node may claim now. */
  get session(): Session | undefined {
    return this.stopped || !this.#isFit() ? undefined : this.#shared.node.sessions.current;
  }

  assign(partitions: readonly string[]): void {
    const own = [...partitions, SUSPECT];
    if (own.join() !== this.#own.names.join()) {
      this.#own.names = own;
      this.#others.names = PARTITIONS.filter((lane) => !own.includes(lane));
      this.#own.pollAt = this.#others.pollAt = Number.NEGATIVE_INFINITY;
    }
    this.#assigned = true;
    this.wake();
  }

  /** A timer waits in this slot. */
  expect({ lane, at }: Slot): void {
    if (!WAITING_LANES.includes(lane)) return;
    const lanes = this.#own.names.includes(lane) ? this.#own : this.#others;
    if (at >= lanes.earliest) return;
    lanes.earliest = at;
    this.wake();
  }

  /** Something that the loop looks at has changed. */
  wake(): void {
    if (this.#busy) return;
    this.#busy = true;
    // Runs that end in one turn make room for one read.
    this.#shared.node.runtime.defer(() => void this.#loop());
  }

  /** Resolves once its runs have ended, and their results are stored or its session is gone. */
  stop(): Promise<void> {
    this.stopped = true;
    this.#drained ??= deferred();
    this.#sleep(Infinity);
    this.wake();
    return this.#drained.promise;
  }

  /** Frees the timers that are marked as running, and are not. */
  async recover(): Promise<void> {
    const query = { set: this.id, lane: RESTING.running.lane, prefix: '' };
    if (!this.session) return;
    for await (const page of pages(this.#shared.node.link, query)) {
      const { session } = this;
      if (!session) return;
      throwUnknown(await Promise.all(page.map((entry) => this.runner.recover(entry, session))));
    }
  }

  async #loop(): Promise<void> {
    const { link, sessions, runtime } = this.#shared.node;
    let waitMs = this.#waitMs();
    for (let failures = 0; waitMs <= 0; waitMs = this.#waitMs()) {
      try {
        const startedAt = runtime.monotonic();
        // Under a steady stream, reading again at once would keep the store busy with batches of one.
        if (await this.#read()) {
          const endedAt = runtime.monotonic();
          this.#restUntil = endedAt + Math.floor(Math.min(endedAt - startedAt, LONGEST_REST_MS));
        }
        failures = 0;
        if (++this.#reads % READS_IN_A_ROW === 0) await link.pause(0);
      } catch (error) {
        this.#own.pollAt = this.#others.pollAt = Number.NEGATIVE_INFINITY;
        await link.recover(error, ++failures);
      }
    }
    this.#busy = false;
    this.#sleep(waitMs);
    if (this.runner.attempts.size === 0 && (this.runner.holding === 0 || !sessions.current)) this.#drained?.resolve();
  }

  /** How long until some lanes should be read, if nothing happens before. */
  #waitMs(): number {
    if (!this.#assigned || !this.session || this.runner.room <= 0) return Infinity;
    const { clock, runtime } = this.#shared.node;
    const own = Math.min(this.#own.earliest - clock.now(), this.#own.pollAt - runtime.monotonic());
    const restMs = Math.max(this.#restUntil - runtime.monotonic(), this.#shared.held.quietMs);
    return Math.max(Math.min(own, this.#othersWaitMs(clock.now())), restMs);
  }

  #othersWaitMs(now: number): number {
    const { names, earliest, pollAt } = this.#others;
    if (names.length === 0) return Infinity;
    return Math.min(earliest - this.#overdueBy(now), pollAt - this.#shared.node.runtime.monotonic());
  }

  #overdueBy(now: number): number {
    return Math.min(now, this.#own.earliest) - PATIENCE_MS;
  }

  /** Resolves to whether it took some timers, and left none that are due. */
  async #read(): Promise<boolean> {
    const { link, clock, runtime, watcher } = this.#shared.node;
    const { held } = this.#shared;
    const now = clock.now();
    // What this node's own lanes hold must be known before the others are compared with them.
    const foreign = this.#own.pollAt > runtime.monotonic() && this.#othersWaitMs(now) <= 0;
    const lanes = foreign ? this.#others : this.#own;
    const until = Math.max(0, foreign ? this.#overdueBy(now) : now);
    const names = lanes.names.filter((lane) => lane !== SUSPECT || !held.hasSuspect);
    const limit = Math.min(MOST_READ, Math.min(this.runner.room, link.store.maxBatch) + lanes.passed);
    const isPoll = lanes.pollAt <= runtime.monotonic();
    const since = isPoll ? 0 : lanes.earliest;
    // A hint that comes during the read may be news that the read does not have.
    lanes.earliest = Infinity;
    if (isPoll) lanes.pollAt = Infinity;
    const query = { set: this.id, lanes: names, since, until, limit, toClaim: true };
    const { due, next } = names.length > 0 ? await link.call('dueTimers', () => link.store.dueTimers(query)) : NOTHING;
    if (lanes.pollAt === Infinity) lanes.pollAt = runtime.monotonic() + watcher.pollMs;

    const { session } = this;
    const allowed = due.filter((entry) => held.allows(entry));
    const chosen = session ? held.choose(allowed, this.runner.room) : [];
    const left = allowed.find((entry, index) => entry !== chosen[index]);
    const earliest = left?.slot.at ?? (due.length < limit ? next : (due.at(-1)?.slot.at as number));
    lanes.passed = due.length - allowed.length;
    const outcomes = await Promise.all(chosen.map((entry) => this.runner.take(entry, session as Session)));
    throwUnknown(outcomes);
    // Their own node is at work on them, so they are left to it for a while.
    const contested = foreign && outcomes.some(({ status }) => status === 'conflict');
    lanes.earliest = Math.min(lanes.earliest, contested ? Math.max(earliest, now) : earliest);
    return chosen.length > 0 && earliest > until;
  }

  #sleep(delayMs: number): void {
    const { runtime } = this.#shared.node;
    const at = runtime.monotonic() + delayMs;
    // A timer that comes a little sooner does no harm, and costs less than a new one.
    if (this.#timer && this.#timer.at <= at && at < Infinity) return;
    this.#timer?.handle.cancel();
    const ring = () => {
      this.#timer = undefined;
      this.wake();
    };
    this.#timer = at === Infinity ? undefined : { at, handle: runtime.setTimer(delayMs, ring) };
  }
}
