// All the timers of one node: its workers, its place among each set's handlers, and the recovery of dead nodes' runs.
import { configError, quote } from '../base/errors.js';
import { checkFunction } from '../base/input.js';
import type { Timer } from '../base/runtime.js';
import { closedError } from '../records/link.js';
import type { Node } from '../session/node.js';
import type { Work } from '../session/stuck.js';
import { stoppedError } from '../session/term.js';
import type { Hint, Slot } from '../stores/contract.js';
import { enrol, HANDLERS } from './handlers.js';
import { Held } from './held.js';
import { checkWorkerOptions } from './options.js';
import { SUSPECT } from './record.js';
import type { Shared } from './runner.js';
import { TimerSetClient } from './timer-set.js';
import { readHint, TimerStore } from './timer-store.js';
import type { TimerHandler, Timers, TimerWorker, TimerWorkerOptions } from './types.js';
import { Worker } from './worker.js';

/** What the workers need of the node that they are in. */
export interface Host {
  /** Whether this node may take new work. `fitnessChanged` is to be called when that changes. */
  isFit(): boolean;
  /** Waits for work to end, and rejects as stuck if it outlasts `shutdownTimeout`. */
  awaitEnd(work: () => Work[], ended: Promise<unknown>): Promise<void>;
}

const workOf = ({ runner }: Worker) => [...runner.attempts].map(({ id }): Work => ({ kind: 'run', name: id }));

class NodeTimers<Data> extends TimerSetClient<Data> implements Timers<Data> {
  readonly #workers: Workers;

  constructor(workers: Workers, name: string) {
    super(workers.store, name);
    this.#workers = workers;
  }

  handle(first: TimerHandler<Data> | TimerWorkerOptions, second?: TimerHandler<Data> | TimerWorkerOptions) {
    const [handler, options = {}] = typeof first === 'function' ? [first, second] : [second, first];
    return this.#workers.handle(this.name, options as TimerWorkerOptions, handler as TimerHandler);
  }
}

export class Workers {
  readonly store: TimerStore;
  readonly #node: Node;
  readonly #host: Host;
  readonly #shared: Shared;
  /** By the id of their set. */
  readonly #handling = new Map<string, Worker>();
  /** Those too that have been stopped, and still have runs. */
  readonly #all = new Set<Worker>();
  readonly #owed = { enrolment: false, recovery: false };
  #onEnrolled: (() => void)[] = [];
  #listening: Promise<unknown> | undefined;
  #tending = false;
  #timer: Timer | undefined;
  #closing = false;

  constructor(node: Node, host: Host) {
    this.store = new TimerStore(node.link, node.clock, (set, slot) => this.#expect(set, slot));
    this.#node = node;
    this.#host = host;
    const held = new Held(node.runtime, () => {
      for (const worker of this.#handling.values()) {
        worker.expect({ lane: SUSPECT, at: 0 });
        worker.wake();
      }
    });
    this.#shared = { node, store: this.store, held };
  }

  announced(keys: readonly string[]): void {
    if (keys.some((key) => key.startsWith(HANDLERS.key('')))) this.handlersChanged();
  }

  timers<Data>(name: string): Timers<Data> {
    return new NodeTimers<Data>(this, name);
  }

  handle(set: string, options: TimerWorkerOptions, handler: TimerHandler): TimerWorker {
    const settings = checkWorkerOptions(options);
    checkFunction(handler, 'The handler');
    if (this.#closing) throw closedError();
    const worker = new Worker(this.#shared, set, settings, handler, () => this.#host.isFit());
    const earlier = this.#handling.get(worker.id);
    if (earlier && !settings.replace) {
      const remedy = 'Stop that worker first, or pass `replace: true`.';
      throw configError(`This node already handles the timers ${quote(set)}.`, remedy);
    }
    if (earlier) void this.#stop(earlier);
    this.#handling.set(worker.id, worker);
    this.#all.add(worker);
    this.#listening ??= this.#node.link.listen((hint) => this.#hear(hint));
    this.#owed.recovery = true;
    let stopped: Promise<void> | undefined;
    return {
      ready: this.#enrolled(),
      stop: () => (stopped ??= this.#host.awaitEnd(() => workOf(worker), this.#stop(worker))),
    };
  }

  /** A session has begun or ended, this node's own or another's. */
  sessionsChanged(): void {
    this.#owed.recovery = true;
    this.handlersChanged();
  }

  /** Other nodes may have begun or ceased to handle a set. */
  handlersChanged(): void {
    for (const worker of this.#all) worker.wake();
    if (this.#handling.size > 0) this.#tend();
  }

  /** A node that has become fit may be the first to be able to recover the runs of the dead. */
  fitnessChanged(): void {
    this.sessionsChanged();
  }

  /** Stops every worker for good. Resolves when their runs have ended. */
  async close(): Promise<void> {
    this.#closing = true;
    await Promise.all([...this.#all].map((worker) => this.#stop(worker)));
  }

  /** Asks every run to end. */
  abort(): void {
    const reason = stoppedError('the cluster is closing, and time is running out');
    for (const { runner } of this.#all) for (const attempt of runner.attempts) attempt.abort(reason);
  }

  work(): Work[] {
    return [...this.#all].flatMap(workOf);
  }

  async #stop(worker: Worker): Promise<void> {
    const drained = worker.stop();
    const withdrawn = this.#handling.get(worker.id) === worker && this.#handling.delete(worker.id) && this.#enrolled();
    await drained;
    this.#all.delete(worker);
    await withdrawn;
  }

  #expect(set: string, slot: Slot): void {
    this.#handling.get(set)?.expect(slot);
  }

  #hear({ keys = [] }: Hint): void {
    this.announced(keys);
    for (const key of keys) {
      const hinted = readHint(key);
      if (hinted) this.#expect(...hinted);
    }
  }

  /** Resolves once the store shows what this node handles now, or there is no session to show it for. */
  #enrolled(): Promise<void> {
    const enrolled = new Promise<void>((resolve) => this.#onEnrolled.push(resolve));
    this.#tend();
    return enrolled;
  }

  #tend(): void {
    this.#owed.enrolment = true;
    if (this.#tending) return;
    this.#tending = true;
    this.#node.runtime.defer(() => void this.#keepTending());
  }

  async #keepTending(): Promise<void> {
    const { link, runtime, options } = this.#node;
    const owed = this.#owed;
    await this.#listening;
    for (let failures = 0; owed.enrolment && !link.closed; ) {
      const { recovery } = owed;
      owed.enrolment = owed.recovery = false;
      try {
        await this.#enrol();
        if (recovery) await Promise.all([...this.#handling.values()].map((worker) => worker.recover()));
        failures = 0;
      } catch (error) {
        owed.enrolment = true;
        owed.recovery ||= recovery;
        await link.recover(error, ++failures);
      }
    }
    this.#tending = false;
    if (link.closed) for (const resolve of this.#onEnrolled.splice(0)) resolve();
    if (this.#handling.size === 0) {
      this.#timer?.cancel();
      this.#timer = undefined;
      return;
    }
    // A dead node's claim can land after its runs were looked for, so they are looked for again at each ttl.
    this.#timer ??= runtime.setTimer(options.ttlMs, () => {
      this.#timer = undefined;
      this.sessionsChanged();
    });
  }

  async #enrol(): Promise<void> {
    const session = this.#node.sessions.current;
    const waiting = this.#onEnrolled.length;
    const workers = [...this.#handling.values()].filter((worker) => worker.session);
    if (session) {
      const sets = workers.map(({ set }) => set);
      const partitions = await enrol(this.#node, session.id, sets);
      for (const worker of workers) worker.assign(partitions.get(worker.set) ?? []);
    }
    for (const resolve of this.#onEnrolled.splice(0, waiting)) resolve();
  }
}
