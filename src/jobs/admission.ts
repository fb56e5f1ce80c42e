// What a job's next run needs before it is claimed: its lock, and room under the node's `maxRuns`.
//
// The run stays in the record's queue meanwhile, so whatever becomes of this node, it is still owed.
//
// Room is not taken for the first wait for a lock, which would keep other jobs out for as long. And no lock is held
// during a wait for room, since a run that has the room may ask for that lock. So a run that gets its lock and finds
// no room gives the lock back, waits for room, and keeps that while it waits for the lock again. It keeps it only for a
// while, as the lock's holder may be waiting for another job here, and longer in each round, so that it does not starve.
import { inCleanContext } from '../base/clean-context.js';
import { deferred } from '../base/deferred.js';
import { hasCode } from '../base/errors.js';
import { lockScope } from '../base/lock-scope.js';
import type { Timer } from '../base/runtime.js';
import type { Lock } from '../locks/lock.js';
import type { Locks } from '../locks/locks.js';
import type { Link } from '../records/link.js';
import type { JobLock } from './options.js';
import type { JobHandler } from './run.js';
import type { Answer } from './situation.js';

/** These say nothing of the lock, so it is asked for again. */
const PASSING_FAULTS = ['SOLOIST_UNREACHABLE', 'SOLOIST_LOST', 'SOLOIST_STOPPED', 'SOLOIST_CLOSED'] as const;
const ASK_AGAIN_MS = 250;
const FIRST_KEEP_MS = 5000;
const KEEP_GROWTH = 4;

/** A node's `maxRuns`. Jobs get room in the order of asking. */
export class RunLimit {
  #free: number;
  readonly #line = new Set<() => void>();

  constructor(most: number) {
    this.#free = most;
  }

  /** Takes room if there is any. If not, `granted` is called once it has been given some. */
  take(granted: () => void): boolean {
    if (this.#free > 0) return this.#free-- > 0;
    this.#line.add(granted);
    return false;
  }

  leaveLine(granted: () => void): void {
    this.#line.delete(granted);
  }

  give(): void {
    const [next] = this.#line;
    if (next && this.#line.delete(next)) next();
    else this.#free++;
  }
}

/** What one run has been given. */
export interface Permit {
  readonly lock: Lock | undefined;
  /** The handler, called inside the lock. If the lock cannot be had as it is asked for, the run fails with the reason. */
  around(handler: JobHandler): JobHandler;
  release(): void;
}

/** One request for a job's lock. */
interface Request {
  readonly wanted: JobLock;
  run: string;
  /** When a run took over the request of the one that it replaced, on the monotonic clock. */
  takenOverAt?: number;
  readonly end: () => void;
  answer?: 'busy' | Omit<Permit, 'release'>;
}

export interface Limits {
  readonly locks: Locks;
  readonly runLimit: RunLimit | undefined;
}

export class Admission {
  readonly #limits: Limits;
  readonly #link: Link;
  readonly #owner: { wake(): void };
  #room: 'none' | 'waiting' | 'held' = 'none';
  #request: Request | undefined;
  #keepMs = FIRST_KEEP_MS;
  #keeping: Timer | undefined;

  /** `owner` is woken when the answer may have changed. */
  constructor(limits: Limits, link: Link, owner: { wake(): void }) {
    this.#limits = limits;
    this.#link = link;
    this.#owner = owner;
  }

  /** Whether it holds or waits for anything. */
  get pending(): boolean {
    return this.#room !== 'none' || this.#request !== undefined;
  }

  /** Begins or goes on with the wait. `run` tells one attempt from the next, as each has the lock's `wait` to itself. */
  ask(wanted: JobLock | undefined, run: string): Answer {
    const earlier = this.#request;
    // A run that takes another's place in the queue takes its place in the lock's line too.
    if (earlier && !earlier.answer && earlier.run !== run) {
      earlier.run = run;
      earlier.takenOverAt = this.#link.runtime.monotonic();
    }
    if (earlier && !serves(earlier, wanted, run)) this.#dropLock();
    if (this.#room === 'waiting') return 'waits for room';
    if (wanted) {
      this.#request ??= this.#requestLock(wanted, run);
      const { answer } = this.#request;
      if (!answer && this.#room === 'held') this.#keeping ??= this.#link.runtime.setTimer(this.#keepMs, this.#giveRoom);
      if (typeof answer !== 'object') return answer ?? 'waits for the lock';
    }
    const { runLimit } = this.#limits;
    if (runLimit && this.#room === 'none') this.#room = runLimit.take(this.#granted) ? 'held' : 'waiting';
    if (this.#room !== 'waiting') return 'may start';
    this.#dropLock();
    return 'waits for room';
  }

  /** Hands what was granted to the run that has been claimed. Undefined if the lock has been lost since. */
  take(): Permit | undefined {
    const [request, room] = [this.#request, this.#room];
    const { lock, around = (handler: JobHandler) => handler } = (request?.answer ?? {}) as Partial<Permit>;
    if (lock && !lock.valid) return undefined;
    this.#request = undefined;
    this.#endRounds();
    const release = () => {
      request?.end();
      if (room === 'held') this.#limits.runLimit?.give();
    };
    return { lock, around, release };
  }

  withdraw(): void {
    const room = this.#room;
    this.#dropLock();
    this.#endRounds();
    if (room === 'held') this.#limits.runLimit?.give();
    else if (room === 'waiting') this.#limits.runLimit?.leaveLine(this.#granted);
  }

  readonly #granted = (): void => {
    this.#room = 'held';
    this.#owner.wake();
  };

  readonly #giveRoom = (): void => {
    this.#keeping = undefined;
    if (!this.#request || this.#request.answer) return;
    this.#keepMs *= KEEP_GROWTH;
    this.#room = 'none';
    this.#limits.runLimit?.give();
  };

  #endRounds(): void {
    this.#keeping?.cancel();
    this.#keeping = undefined;
    this.#keepMs = FIRST_KEEP_MS;
    this.#room = 'none';
  }

  #dropLock(): void {
    this.#request?.end();
    this.#request = undefined;
  }

  #requestLock(wanted: JobLock, run: string): Request {
    const { name, ...options } = wanted;
    const [patience, ended] = [new AbortController(), deferred()];
    const end = () => {
      patience.abort();
      ended.resolve();
    };
    const request: Request = { wanted, run, end };
    const answer = (given: NonNullable<Request['answer']>) => {
      request.answer = given;
      this.#owner.wake();
    };
    const hold = (lock: Lock) => {
      // The handler counts as inside this call, so that asking for the same lock there is no silent deadlock.
      const scopes = lockScope.getStore();
      answer({ lock, around: (handler) => (given) => lockScope.run(scopes, handler, given) });
      return ended.promise;
    };
    const refused = async (error: unknown): Promise<void> => {
      if (request.answer || patience.signal.aborted) return;
      if (hasCode(error, 'SOLOIST_BUSY')) {
        const leftMs = (request.takenOverAt ?? -Infinity) + (wanted.wait ?? 0) - this.#link.runtime.monotonic();
        return leftMs >= 1 ? ask(Math.floor(leftMs)) : answer('busy');
      }
      if (!PASSING_FAULTS.some((code) => hasCode(error, code))) {
        return answer({ lock: undefined, around: () => () => Promise.reject(error) });
      }
      await this.#link.pause(ASK_AGAIN_MS);
      if (this.#request === request) this.#dropLock();
      this.#owner.wake();
    };
    const ask = (wait: number | undefined) => {
      const call = () => this.#limits.locks.withLock(name, { ...options, wait, signal: patience.signal }, hold);
      inCleanContext(call, undefined).catch(refused);
    };
    ask(wanted.wait);
    return request;
  }
}

function serves({ wanted, run, answer }: Request, nowWanted: JobLock | undefined, nowRun: string): boolean {
  if (wanted !== nowWanted) return false;
  if (typeof answer === 'object' && answer.lock) return answer.lock.valid;
  return run === nowRun;
}
