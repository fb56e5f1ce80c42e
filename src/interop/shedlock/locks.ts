// Holding and releasing ShedLock's locks, on the core's deadline.
import { type Duration, toMs } from '../../base/duration.js';
import { configError, hasCode, quote, SoloistError } from '../../base/errors.js';
import { checkFunction, checkName, checkOptions } from '../../base/input.js';
import { systemRuntime as runtime, settlesWithin } from '../../base/runtime.js';
import { Hold, stoppedError, type Term } from '../../session/term.js';
import { lostError, Trust } from '../../session/trust.js';
import type { Ledger } from './ledger.js';

export interface ShedLockOptions {
  /** The lock ends by itself after this long. It is never renewed. */
  lockAtMostFor: Duration;
  /** It stays taken for this long from its start, however soon it is released. Default: 0. */
  lockAtLeastFor?: Duration;
}

/** A term with no token: the format has none. */
export interface ShedLock extends Omit<Term, 'token'>, AsyncDisposable {
  readonly name: string;
  /** Rejects with SOLOIST_LOST if the term had ended already. A store that does not answer is no error. */
  release(): Promise<void>;
}

const closedError = () => new SoloistError('SOLOIST_CLOSED', 'These locks were closed.', 'Open them again.');

export class ShedLocks {
  readonly #ledger: Ledger;
  readonly #newHolder: () => string;
  readonly #shutdownMs: number;
  /** Tries and holds that `close` waits for. */
  readonly #active = new Set<Promise<unknown>>();
  readonly #holds = new Map<Hold, Trust>();
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(ledger: Ledger, newHolder: () => string, shutdownMs: number) {
    this.#ledger = ledger;
    this.#newHolder = newHolder;
    this.#shutdownMs = shutdownMs;
  }

  /** Undefined when someone else holds it. */
  async tryLock(name: string, options: ShedLockOptions): Promise<ShedLock | undefined> {
    if (checkName(name, 'lock').includes('\0')) throw configError(`${quote(name)} holds NUL.`, 'Leave it out.');
    checkOptions(options, ['lockAtMostFor', 'lockAtLeastFor'], 'A ShedLock lock');
    const atMostMs = toMs(options.lockAtMostFor, 'lockAtMostFor', 100);
    const atLeastMs = toMs(options.lockAtLeastFor ?? 0, 'lockAtLeastFor');
    if (atLeastMs > atMostMs) throw configError('lockAtLeastFor is longer than lockAtMostFor.', 'Shorten it.');
    if (this.#closing) throw closedError();
    return this.#track(this.#take(name, atLeastMs, atMostMs));
  }

  /** Tries once, as ShedLock does, and rejects with SOLOIST_BUSY when someone else holds it. */
  async withLock<T>(name: string, options: ShedLockOptions, work: (lock: ShedLock) => T | Promise<T>): Promise<T> {
    checkFunction(work, 'The work of withLock');
    const lock = await this.tryLock(name, options);
    if (!lock)
      throw new SoloistError('SOLOIST_BUSY', `The lock ${quote(name)} is held.`, 'Use tryLock to skip quietly.');
    const outcome = (async () => work(lock))();
    // The work's own error matters more than the news that the lock was lost.
    await outcome.then(lock.release, () => lock.release().catch(() => {}));
    return outcome;
  }

  /** Asks holders to end. A lock that is not released in time is left to expire. */
  close(): Promise<void> {
    this.#closing ??= Promise.resolve().then(async () => {
      for (const hold of this.#holds.keys()) hold.abort(stoppedError('the locks are closing'));
      await settlesWithin(runtime, this.#shutdownMs, Promise.allSettled(this.#active));
      for (const trust of this.#holds.values()) trust.end(lostError('it was not released before the shutdown timeout'));
      this.#ledger.close();
    });
    return this.#closing;
  }

  async #take(name: string, atLeastMs: number, atMostMs: number): Promise<ShedLock | undefined> {
    const holder = this.#newHolder();
    const free = (keepMs: number) =>
      this.#track(this.#ledger.release(name, holder, keepMs, atMostMs).catch(() => undefined));
    const sentAt = runtime.monotonic();
    const grantedMs = await this.#ledger.take(name, holder, atMostMs).catch((error) => {
      // A try that got no answer may have taken the lock.
      if (hasCode(error, 'SOLOIST_UNREACHABLE')) void free(0);
      throw error;
    });
    if (grantedMs === undefined) return undefined;

    let done = () => {};
    const ended = new Promise<void>((resolve) => {
      done = resolve;
    });
    // Trust that is never renewed ends with its first lease.
    const trust = new Trust(runtime, grantedMs, sentAt, { renew: () => new Promise(() => {}), lost: done });
    const hold = new Hold(trust, 0);
    if (!hold.valid || this.#closing) {
      const reason = this.#closing ? closedError() : lostError('the answer came too late for lockAtMostFor');
      trust.end(reason);
      await free(0);
      throw reason;
    }
    this.#holds.set(hold, trust);
    void this.#track(ended).then(() => this.#holds.delete(hold));

    let releasing: Promise<void> | undefined;
    const release = () => {
      releasing ??= (async () => {
        const lost = trust.remainingMs === 0 ? trust.reason : undefined;
        trust.end(lost ?? stoppedError('its hold is over'));
        const held = await free(atLeastMs);
        done();
        if (lost || held === false) throw lost ?? lostError('the store no longer has it');
      })();
      return releasing;
    };
    return {
      name,
      release,
      [Symbol.asyncDispose]: release,
      signal: hold.signal,
      get remainingMs() {
        return hold.remainingMs;
      },
      get valid() {
        return hold.valid;
      },
    };
  }

  #track<T>(call: Promise<T>): Promise<T> {
    const tracked = call.finally(() => this.#active.delete(tracked));
    this.#active.add(tracked);
    return tracked;
  }
}
