// Waiting for, holding and releasing Redisson's locks, on the core's deadline.
import { randomUUID } from 'node:crypto';
import { type Duration, toMs } from '../../base/duration.js';
import { hasCode, quote, SoloistError } from '../../base/errors.js';
import { checkFunction, checkName, checkOptions, oneOf } from '../../base/input.js';
import { systemRuntime as runtime, settlesWithin, sleep } from '../../base/runtime.js';
import { Hold, stoppedError, type Term } from '../../session/term.js';
import { lostError, Trust } from '../../session/trust.js';
import type { RedissonKeys } from './keys.js';

export interface RedissonTryLockOptions {
  /** A fixed lease, with no watchdog. By default the lock is renewed until it is released. */
  leaseTime?: Duration;
  /** Takes the next token of the `RFencedLock` of this name. Its counter stays in Redis for good. */
  fenced?: boolean;
}

export interface RedissonLockOptions extends RedissonTryLockOptions {
  /** How long to wait. By default, until `signal` aborts. */
  wait?: Duration;
  /** Ends the wait. It has no effect on a lock that is held. */
  signal?: AbortSignal;
}

export interface RedissonLock extends Omit<Term, 'token'>, AsyncDisposable {
  readonly name: string;
  /** Only a fenced lock has one. */
  readonly token: number | undefined;
  /** Rejects with SOLOIST_LOST if the term had ended already. A store that does not answer is no error. */
  release(): Promise<void>;
}

/** An unlock message can be lost, and a lease that runs out sends none. */
const POLL_MS = 500;
const closedError = () => new SoloistError('SOLOIST_CLOSED', 'These locks were closed.', 'Open them again.');

export class RedissonLocks {
  readonly #keys: RedissonKeys;
  readonly #watchdogMs: number;
  readonly #shutdownMs: number;
  /** Waits and holds that `close` must end: how to ask each, and the promise of its end. */
  readonly #active = new Map<() => void, Promise<unknown>>();
  readonly #trusts = new Set<Trust>();
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(keys: RedissonKeys, watchdogMs: number, shutdownMs: number) {
    this.#keys = keys;
    this.#watchdogMs = watchdogMs;
    this.#shutdownMs = shutdownMs;
  }

  /** Undefined when someone else holds it. */
  async tryLock(name: string, options: RedissonTryLockOptions = {}): Promise<RedissonLock | undefined> {
    checkOptions(options, ['leaseTime', 'fenced'], 'tryLock');
    return this.#acquire(name, { ...options, wait: 0 });
  }

  async lock(name: string, options: RedissonLockOptions = {}): Promise<RedissonLock> {
    checkOptions(options, ['leaseTime', 'fenced', 'wait', 'signal'], 'A lock');
    const lock = await this.#acquire(name, options);
    if (lock) return lock;
    throw new SoloistError('SOLOIST_BUSY', `The lock ${quote(name)} was held for the whole wait.`, 'Wait longer.');
  }

  async withLock<T>(
    name: string,
    options: RedissonLockOptions,
    work: (lock: RedissonLock) => T | Promise<T>,
  ): Promise<T> {
    checkFunction(work, 'The work of withLock');
    const lock = await this.lock(name, options);
    let result: T;
    try {
      result = await work(lock);
    } catch (error) {
      await lock.release().catch(() => {});
      throw error;
    }
    await lock.release();
    return result;
  }

  /** Refuses waiters and asks holders to end. A lock that is not released in time is left to expire. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      for (const stop of this.#active.keys()) stop();
      await settlesWithin(runtime, this.#shutdownMs, Promise.allSettled(this.#active.values()));
      for (const trust of this.#trusts) trust.end(lostError('it was not released before the shutdown timeout'));
      this.#keys.close();
    });
    return this.#closing;
  }

  async #acquire(name: string, { wait, leaseTime, fenced, signal }: RedissonLockOptions) {
    checkName(name, 'lock');
    const endsAt = runtime.monotonic() + (wait === undefined ? Infinity : toMs(wait, 'wait'));
    const leaseMs = leaseTime === undefined ? this.#watchdogMs : toMs(leaseTime, 'leaseTime', 100);
    const withToken = oneOf(fenced, 'fenced', [false, true]);
    let owner = `${randomUUID()}:1`;
    let unsure = false;
    let unsubscribe: (() => void) | undefined;
    let wake = () => {};
    const poke = () => wake();
    const leave = this.#enter(poke);
    signal?.addEventListener('abort', poke);
    try {
      for (;;) {
        signal?.throwIfAborted();
        if (this.#closing) throw closedError();
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        const sentAt = runtime.monotonic();
        let pauseMs = POLL_MS;
        try {
          const answer = await this.#keys.take(name, owner, leaseMs, withToken);
          if (answer.taken) {
            const lock = this.#hold(name, owner, answer.token, leaseMs, sentAt, leaseTime === undefined);
            if (lock.valid && !this.#closing && !signal?.aborted) {
              unsure = false;
              return lock;
            }
            // The release may be sent again later, and must not meet the next try's hold.
            owner = `${randomUUID()}:1`;
            await lock.release();
            continue;
          }
          if (answer.leftMs >= 0) pauseMs = Math.min(pauseMs, answer.leftMs + 1);
        } catch (error) {
          unsure ||= hasCode(error, 'SOLOIST_UNREACHABLE');
          const passing = hasCode(error, 'SOLOIST_UNREACHABLE') || hasCode(error, 'SOLOIST_LOST');
          if (!passing || runtime.monotonic() >= endsAt) throw error;
        }
        const leftMs = endsAt - runtime.monotonic();
        if (leftMs <= 0) return undefined;
        unsubscribe ??= this.#keys.onUnlock(name, poke);
        await settlesWithin(runtime, Math.min(pauseMs, leftMs), woken);
      }
    } finally {
      // A try that got no answer may have taken the lock.
      if (unsure) void this.#free(name, owner, leaseMs);
      unsubscribe?.();
      signal?.removeEventListener('abort', poke);
      leave();
    }
  }

  #hold(name: string, owner: string, token: number | undefined, leaseMs: number, sentAt: number, watchdog: boolean) {
    // Trust that is never renewed ends with its first lease.
    const renew = () => (watchdog ? this.#keys.renew(name, owner, leaseMs) : new Promise<boolean>(() => {}));
    const trust = new Trust(runtime, leaseMs, sentAt, { renew, lost: () => forget() });
    const hold = new Hold(trust, token ?? 0);
    const leave = this.#enter(() => hold.abort(stoppedError('the locks are closing')));
    const forget = () => {
      this.#trusts.delete(trust);
      leave();
    };
    this.#trusts.add(trust);

    const end = async () => {
      const lost = trust.remainingMs === 0 ? trust.reason : undefined;
      trust.end(lost ?? stoppedError('its hold is over'));
      const held = await this.#free(name, owner, leaseMs);
      forget();
      if (lost || held === false) throw lost ?? lostError('the store no longer has it');
    };
    let ending: Promise<void> | undefined;
    const release = () => {
      ending ??= end();
      return ending;
    };
    return {
      name,
      token,
      signal: hold.signal,
      get valid() {
        return hold.valid;
      },
      get remainingMs() {
        return hold.remainingMs;
      },
      release,
      [Symbol.asyncDispose]: release,
    } satisfies RedissonLock;
  }

  /** Tells whether `owner` held the lock. With no answer it is undefined, and tries go on until the lease is over. */
  async #free(name: string, owner: string, leaseMs: number, until = runtime.monotonic() + leaseMs) {
    try {
      return await this.#keys.release(name, owner);
    } catch {
      void sleep(runtime, POLL_MS).then(() => {
        if (!this.#closing && runtime.monotonic() < until) void this.#free(name, owner, leaseMs, until);
      });
      return undefined;
    }
  }

  #enter(stop: () => void): () => void {
    let done = () => {};
    this.#active.set(
      stop,
      new Promise<void>((resolve) => {
        done = resolve;
      }),
    );
    return () => {
      this.#active.delete(stop);
      done();
    };
  }
}
