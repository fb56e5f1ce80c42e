// Wires the parts of one node together, starts them, and stops them in order.
import { type Admin, AdminClient } from '../admin/admin.js';
import { deferred } from '../base/deferred.js';
import type { Listener } from '../base/emitter.js';
import { quote } from '../base/errors.js';
import type { ClusterEvents } from '../base/events.js';
import { checkFunction, oneOf } from '../base/input.js';
import { settlesWithin } from '../base/runtime.js';
import type { JobOptions } from '../jobs/options.js';
import type { JobHandler } from '../jobs/run.js';
import { type BuiltInStrategy, type Job, Scheduler } from '../jobs/scheduler.js';
import type { Strategy } from '../jobs/strategy.js';
import type { Lock } from '../locks/lock.js';
import { Locks } from '../locks/locks.js';
import type { LockOptions, TryLockOptions, WithLockOptions } from '../locks/options.js';
import { Once, type OnceOptions, type OnceWork } from '../once/once.js';
import type { Link } from '../records/link.js';
import { Elections, stuckError } from '../roles/elections.js';
import { Fleet } from '../roles/fleet.js';
import { type LeadOptions, type Observer, type Role, RoleHandle, type RoleOptions } from '../roles/role.js';
import type { Empty, OneKind, Suspect } from '../schedule/one-kind.js';
import { toSpec } from '../schedule/spec.js';
import { stepsNoted, unevenStep } from '../schedule/steps.js';
import { Node, type NodeOptions } from '../session/node.js';
import type { Term } from '../session/term.js';
import type { ShardCallback } from '../shards/shard.js';
import { type ShardOptions, ShardSet, type Shards } from '../shards/shards.js';
import type { Timers } from '../timers/types.js';
import { Workers } from '../timers/workers.js';
import { callTimeoutMs, type Settings } from './options.js';
import { scheduleSweep } from './schedule-sweep.js';

type Leader = (term: Term) => unknown;
type Locked<T> = (lock: Lock) => T | Promise<T>;

/** How one node is, by its own knowledge. */
export interface Health {
  /** It is connected, and is not closing. */
  ok: boolean;
  connected: boolean;
  closing: boolean;
  /** As `setReady` left it. */
  ready: boolean;
  drained: boolean;
  /** How many runs of jobs are going on here, and how many wait here for a lock or for `maxRuns`. */
  running: number;
  waiting: number;
  /** Work that has gone on for a ttl since its signal aborted. */
  stuck: ClusterEvents['stuck'][];
}

/** One node of a cluster. */
export interface Cluster extends AsyncDisposable {
  /** The cluster's name. */
  readonly name: string;
  /** This node's name. */
  readonly node: string;
  /** Whether this node has a session that it can trust now. */
  readonly connected: boolean;
  readonly admin: Admin;
  /** For probes. It makes no store call. */
  health(): Health;

  /** Runs `handler` at each tick, on one node of those that schedule this job. */
  schedule<Given extends Suspect = Empty>(name: string, options: OneKind<JobOptions, Given>, handler: JobHandler): Job;
  /** Names a strategy of your own, or gives a built-in one another name. Call it before `schedule`. */
  registerStrategy(name: string, strategy: Strategy | BuiltInStrategy): void;
  /** A set of timers: schedules that are stored at run time, one for each key. */
  timers<Data = unknown>(set: string): Timers<Data>;

  /** Campaigns for a role until `stop()`. */
  role(name: string, options?: RoleOptions): Role;
  /** Leads while `callback` runs, then queues again behind the other candidates. */
  lead(name: string, callback: Leader, options?: LeadOptions): Role;
  lead(name: string, options: LeadOptions, callback: Leader): Role;
  /** Follows a role without campaigning. */
  observe(name: string): Observer;
  /** Shares `count` shards evenly with the nodes that make the same call. `callback` runs once for each term of each. */
  shards(name: string, options: ShardOptions, callback: ShardCallback): Shards;
  /** A node that is not ready hands over its roles and claims no tick. Its locks are untouched. */
  setReady(ready: boolean): void;

  /** Waits its turn, for one name or for all of several. Rejects with SOLOIST_BUSY when `wait` is over. */
  lock(name: string | readonly string[], options?: LockOptions): Promise<Lock>;
  /** Undefined when the lock is busy. */
  tryLock(name: string | readonly string[], options?: TryLockOptions): Promise<Lock | undefined>;
  withLock<T>(name: string | readonly string[], work: Locked<T>, options?: WithLockOptions): Promise<T>;
  withLock<T>(name: string | readonly string[], options: WithLockOptions, work: Locked<T>): Promise<T>;

  /** One caller does the work, and all callers get its stored result, which is JSON. If it throws, the next one runs. */
  once<T>(key: string, work: OnceWork<T>, options?: OnceOptions): Promise<T>;
  once<T>(key: string, options: OnceOptions, work: OnceWork<T>): Promise<T>;

  on<E extends keyof ClusterEvents>(event: E, listener: Listener<ClusterEvents[E]>): this;
  off<E extends keyof ClusterEvents>(event: E, listener: Listener<ClusterEvents[E]>): this;

  /**
   * Lets runs finish, asks leaders and lock holders to end, hands everything over and disconnects. Work that outlasts
   * `shutdownTimeout` is named in a SOLOIST_STUCK rejection, and its holds are left to expire.
   */
  close(): Promise<void>;
}

/** Runs are left to finish for this share of `shutdownTimeout`. The rest is for obeying their signals. */
const DRAIN_SHARE = 0.8;

/** The end of this node's runs and leaders, and what is left of `shutdownTimeout`. */
interface Stopping {
  ended: Promise<unknown>;
  leftMs: number;
}

export class ClusterNode implements Cluster {
  readonly name: string;
  readonly node: string;
  readonly admin: Admin;
  readonly #node: Node;
  readonly #fleet: Fleet;
  readonly #elections: Elections;
  readonly #scheduler: Scheduler;
  readonly #timers: Workers;
  readonly #locks: Locks;
  readonly #once: Once;
  #stopping: Promise<Stopping> | undefined;
  #closed: Promise<void> | undefined;

  constructor(link: Link, settings: Settings & NodeOptions) {
    this.name = settings.cluster;
    this.node = settings.name;
    const node = new Node(link, settings);
    const fleet = new Fleet(node, settings.ready);
    const elections = new Elections(node, fleet, settings.rebalance);
    this.#node = node;
    this.#fleet = fleet;
    this.#elections = elections;
    this.#locks = new Locks(node);
    this.#scheduler = new Scheduler(elections, this.#locks, settings.maxRuns);
    this.#timers = new Workers(node, {
      isFit: () => fleet.fit,
      awaitEnd: (work, ended) => elections.awaitEnd(work, ended),
    });
    this.#once = new Once(node, this.#locks);
    this.admin = new AdminClient(link, settings.cluster, this.#timers.store);
    node.news.on('session', () => this.#timers.sessionsChanged());
    node.news.on('liveness', () => this.#timers.sessionsChanged());
    node.news.on('missed', () => this.#timers.handlersChanged());
    // Where there are hints, the timers listen to them directly.
    node.news.on('announced', (keys) => {
      if (!link.store.watch) this.#timers.announced(keys);
    });
    fleet.news.on('fitness', () => this.#timers.fitnessChanged());
  }

  /** @internal */
  async start(): Promise<void> {
    const { link, clock, sessions, watcher } = this.#node;
    try {
      await clock.sync();
      await sessions.join();
      await watcher.start();
      await this.#fleet.start();
    } catch (error) {
      await this.#disconnect(true);
      throw error;
    }
    scheduleSweep(this.#node, this.#once.expiry);
    clock.refine().catch((error) => link.report(error));
  }

  /** @internal For a watchdog, which ends the session after this process's death. */
  followSession(follower: (id: string | undefined) => void): void {
    this.#node.sessions.follow(follower);
  }

  get connected(): boolean {
    return this.#node.sessions.current !== undefined;
  }

  health(): Health {
    const { connected } = this;
    const closing = this.#stopping !== undefined;
    return {
      ok: connected && !closing,
      connected,
      closing,
      ready: this.#fleet.candidacy.ready,
      drained: this.#fleet.roster.isDrained(this.node),
      running: this.#scheduler.work().length,
      waiting: this.#scheduler.waiting(),
      stuck: [...this.#node.stuck.all].map((work) => ({ ...work })),
    };
  }

  schedule(name: string, options: JobOptions, handler: JobHandler): Job {
    const job = this.#scheduler.schedule(name, options, handler);
    const step = options.cron?.includes('/') && !stepsNoted.has(options) && unevenStep(toSpec(options));
    if (step) {
      const { runtime, events } = this.#node;
      // The caller may have yet to add its listener.
      runtime.defer(() => events.emit('warning', { message: `The job ${quote(name)}: ${step}`, job: name }));
    }
    return job;
  }

  registerStrategy(name: string, strategy: Strategy | BuiltInStrategy): void {
    this.#scheduler.registerStrategy(name, strategy);
  }

  timers<Data>(set: string): Timers<Data> {
    return this.#timers.timers(set);
  }

  role(name: string, options: RoleOptions = {}): Role {
    return new RoleHandle(this.#elections, name, options);
  }

  lead(name: string, first: Leader | LeadOptions, second?: Leader | LeadOptions): Role {
    const [callback, options = {}] = typeof first === 'function' ? [first, second] : [second, first];
    checkFunction(callback, 'The leader callback');
    return new RoleHandle(this.#elections, name, options as LeadOptions, callback as Leader);
  }

  observe(name: string): Observer {
    return this.role(name, { autoStart: false });
  }

  shards(name: string, options: ShardOptions, callback: ShardCallback): Shards {
    return new ShardSet(this.#elections, name, options, callback);
  }

  setReady(ready: boolean): void {
    this.#fleet.setReady(oneOf(ready, 'ready', [true, false]));
  }

  lock(name: string | readonly string[], options: LockOptions = {}): Promise<Lock> {
    return this.#locks.lock(name, options);
  }

  tryLock(name: string | readonly string[], options: TryLockOptions = {}): Promise<Lock | undefined> {
    return this.#locks.tryLock(name, options);
  }

  withLock<T>(
    name: string | readonly string[],
    first: WithLockOptions | Locked<T>,
    second?: WithLockOptions | Locked<T>,
  ): Promise<T> {
    const [work, options] = typeof first === 'function' ? [first, second] : [second, first];
    return this.#locks.withLock(name, (options ?? {}) as WithLockOptions, work as Locked<T>);
  }

  once<T>(key: string, first: OnceOptions | OnceWork<T>, second?: OnceOptions | OnceWork<T>): Promise<T> {
    const [work, options] = typeof first === 'function' ? [first, second] : [second, first];
    return this.#once.run(key, (options ?? {}) as OnceOptions, work as OnceWork<T>);
  }

  on<E extends keyof ClusterEvents>(event: E, listener: Listener<ClusterEvents[E]>): this {
    this.#node.events.on(event, listener);
    return this;
  }

  off<E extends keyof ClusterEvents>(event: E, listener: Listener<ClusterEvents[E]>): this {
    this.#node.events.off(event, listener);
    return this;
  }

  close(): Promise<void> {
    if (!this.#closed) {
      // Set first, since closing calls listeners, which may close too.
      const { promise, resolve, reject } = deferred();
      this.#closed = promise;
      this.#close().then(resolve, reject);
    }
    return this.#closed;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /**
   * @internal The first half of `close`, for a server that has requests to finish: runs and leaders end, and locks go
   * on working. The time between this and `close` does not count against `shutdownTimeout`.
   */
  async stopWork(): Promise<void> {
    const { runtime } = this.#node;
    this.#stopping ??= this.#stop();
    const stopping = await this.#stopping;
    const deadline = runtime.monotonic() + stopping.leftMs;
    await settlesWithin(runtime, stopping.leftMs, stopping.ended);
    stopping.leftMs = deadline - runtime.monotonic();
    // Whoever awaits the `stop` of stuck work may be what stands between this and `close`.
    this.#elections.closed();
  }

  async #stop(): Promise<Stopping> {
    const { runtime, options } = this.#node;
    const elections = this.#elections;
    const scheduler = this.#scheduler;
    const startedAt = runtime.monotonic();
    elections.beginClosing();
    scheduler.stopAll();

    const ended = Promise.all([scheduler.drained(), this.#timers.close(), elections.ended(), this.#once.drained()]);
    if (!(await settlesWithin(runtime, options.shutdownTimeoutMs * DRAIN_SHARE, ended))) {
      scheduler.abort();
      this.#timers.abort();
    }
    return { ended, leftMs: options.shutdownTimeoutMs - (runtime.monotonic() - startedAt) };
  }

  async #close(): Promise<void> {
    const { runtime, records, options } = this.#node;
    this.#stopping ??= this.#stop();
    // Runs and leaders may need locks to finish, so locks are given up last.
    const { ended, leftMs } = await this.#stopping;
    const endsAt = runtime.monotonic() + leftMs;
    // A caller of `once` may have got its turn while the other work was ending.
    await settlesWithin(runtime, leftMs - options.shutdownTimeoutMs * (1 - DRAIN_SHARE), this.#once.turnsEnded());
    await settlesWithin(runtime, endsAt - runtime.monotonic(), Promise.all([ended, this.#locks.drain()]));

    const work = [...this.#scheduler.work(), ...this.#timers.work(), ...this.#elections.work, ...this.#locks.work()];
    // Ending the session would free everything by itself. Releases and their announcements make it quicker.
    await this.#flush(records.settled());
    await this.#disconnect(work.length === 0);
    if (work.length > 0)
      throw stuckError(work, 'Its roles, runs and locks are left to expire: end this process within the ttl.');
  }

  async #flush(writes: Promise<unknown>): Promise<void> {
    const { runtime, link, options, sessions } = this.#node;
    const sent = Promise.all([writes, this.#fleet.candidacy.published()]).then(() => link.announced());
    if (sessions.current) await settlesWithin(runtime, callTimeoutMs(options.ttlMs), sent);
  }

  async #disconnect(release: boolean): Promise<void> {
    const { sessions, link, watcher, stuck, records } = this.#node;
    // Reading after its own last announcement would only hold up its successors' calls.
    watcher.stop();
    await sessions.end(release);
    const closed = link.close();
    for (const part of [stuck, this.#scheduler.alarm]) part.stop();
    for (const record of records.all()) record.cancelTimer();
    this.#elections.closed();
    this.#locks.closed();
    await closed;
  }
}
