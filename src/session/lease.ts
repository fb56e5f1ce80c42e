// The only deadline and the only renewal loop.
//
// A lease ends at (the time at which the last good renewal was sent) + ttl − margin, on the monotonic clock. The store
// starts its own count later than the sending, so the holder always gives up first. The margin covers clocks that
// run at slightly different rates, and gives the work a moment to stop.
import { formatMs } from '../base/duration.js';
import { quote, SoloistError } from '../base/errors.js';
import type { Runtime, Timer } from '../base/runtime.js';

const MARGIN = 0.1;
const RENEWALS_PER_TTL = 3;
const RETRIES_PER_TTL = 12;
const JOBS_NAMED = 3;
/** Timers round up, and the signal is due by the deadline. */
export const TIMER_LEAD_MS = 2;

export function lostError(why: string, options?: { cause?: unknown }): SoloistError {
  const remedy = 'Another holder may have started: stop the work, and guard its writes with the token.';
  return new SoloistError('SOLOIST_LOST', `The hold was lost: ${why}.`, remedy, options);
}

export const lostToCorruption = (cause: SoloistError) => lostError('its record cannot be read', { cause });
export const droppedError = () => lostError('the store no longer has it');

const BLOCKED = 'The hold was lost: it was not renewed in time, as the event loop was blocked for';

/** Whether this is the text of a loss to a blocked event loop. */
export const tellsOfStall = (message: string | undefined) => message?.startsWith(BLOCKED) === true;

/** Whether it names this job as the likeliest cause. */
export const blamesJob = (message: string | undefined, job: string) =>
  tellsOfStall(message) && message?.replace(/^.*? during the jobs? /, '').startsWith(quote(job)) === true;

export interface LeaseListener {
  renewed?(): void;
  failed?(error: unknown): void;
  /** `early`: the store dropped the hold before its time, so it has lost data or its clock has stepped. */
  lost?(error: SoloistError, early: boolean): void;
}

export interface Renewal extends LeaseListener {
  /** Resolves false when the store says that the hold is gone. */
  renew(): Promise<boolean>;
  /** What to tell a user whose blocked event loop has cost the lease. */
  stallRemedy?: string;
}

/** The time for which a session's holds are valid, and the work that ends with it. */
export abstract class Lease {
  readonly runtime: Runtime;
  readonly ttlMs: number;
  /** Told when the lease ends, for whatever reason. A run has its `job`. */
  readonly dependants = new Set<{ lose(error: SoloistError): void; readonly job?: string }>();
  readonly #listener: LeaseListener;
  #reason: SoloistError | undefined;
  #lapse: SoloistError | undefined;

  constructor(runtime: Runtime, ttlMs: number, listener: LeaseListener) {
    this.runtime = runtime;
    this.ttlMs = ttlMs;
    this.#listener = listener;
  }

  /** On the monotonic clock. */
  abstract get deadline(): number;
  /** Why the deadline has passed. */
  protected abstract explainLapse(): SoloistError;
  protected abstract stopRenewing(): void;

  /** Compared with the clock at each read, so that it is 0 in the first statement after a freeze. */
  get remainingMs(): number {
    return this.#reason ? 0 : Math.max(0, this.deadline - this.runtime.monotonic());
  }

  /** Why the lease has ended. Only for use once it has. The first answer is kept, as it names the work of that moment. */
  get reason(): SoloistError {
    if (!this.#reason) this.#lapse ??= this.explainLapse();
    return (this.#reason ?? this.#lapse) as SoloistError;
  }

  /** Where another process can follow the deadline, if that moves while this thread is blocked. */
  feed(): string | undefined {
    return undefined;
  }

  /** Resolves when the promise does, or when the lease ends. */
  whileValid(promise: Promise<unknown>): Promise<void> {
    return new Promise((resolve) => {
      const dependant = { lose: () => resolve() };
      this.dependants.add(dependant);
      void promise.then(() => {
        this.dependants.delete(dependant);
        resolve();
      });
    });
  }

  end(reason: SoloistError): void {
    if (this.#reason) return;
    this.#reason = reason;
    this.stopRenewing();
    for (const dependant of this.dependants) dependant.lose(reason);
    this.dependants.clear();
  }

  /** The store has said that the hold is gone, or can no longer be used. */
  dropped(reason = droppedError()): void {
    if (this.remainingMs > 0) this.lose(reason, true);
  }

  protected get ended(): boolean {
    return this.#reason !== undefined;
  }

  protected lose(reason: SoloistError, early: boolean): void {
    if (this.#reason) return;
    this.end(reason);
    this.#listener.lost?.(reason, early);
  }

  /** Which of several runs blocked the loop cannot be told. The one that started last is the likeliest, so it is first. */
  protected stallError(blockedMs: number, remedy: string): SoloistError {
    const jobs = [...new Set([...this.dependants].reverse().flatMap(({ job }) => job ?? []))];
    const names = jobs.slice(0, JOBS_NAMED).map(quote);
    if (jobs.length > JOBS_NAMED) names.push(`${jobs.length - JOBS_NAMED} more`);
    const during = jobs.length === 0 ? '' : ` during the job${jobs.length > 1 ? 's' : ''} ${names.join(', ')}`;
    return new SoloistError('SOLOIST_LOST', `${BLOCKED} ${formatMs(blockedMs)}${during}.`, remedy);
  }
}

/** A lease that the thread which made it renews. */
export class RenewedLease extends Lease {
  readonly #renewal: Renewal;
  #deadline = 0;
  #lastFailure: unknown;
  #expiry: Timer | undefined;
  #nextRenewal: Timer | undefined;
  /** When the next renewal is due, and how busy the event loop had been when that was settled. */
  #due = { at: 0, busyMs: 0 };
  /** The longest that a blocked loop has held up a renewal since the last good one. */
  #blockedMs = 0;

  /** `sentAt` is the monotonic time at which the call that took the hold was sent. */
  constructor(runtime: Runtime, ttlMs: number, sentAt: number, renewal: Renewal) {
    super(runtime, ttlMs, renewal);
    this.#renewal = renewal;
    this.#extend(sentAt);
    this.#renewIn(sentAt + ttlMs / RENEWALS_PER_TTL - runtime.monotonic());
  }

  get deadline(): number {
    return this.#deadline;
  }

  protected explainLapse(): SoloistError {
    this.#noteBlock();
    if (this.#blockedMs === 0) return lostError('it was not renewed in time', { cause: this.#lastFailure });
    return this.stallError(this.#blockedMs, this.#renewal.stallRemedy ?? 'Use a ttl that is longer than that.');
  }

  protected stopRenewing(): void {
    this.#expiry?.cancel();
    this.#nextRenewal?.cancel();
  }

  /** A timer is late after a freeze too, but a process that is stopped while it waits does not count as busy. */
  #noteBlock(): void {
    const lateMs = this.runtime.monotonic() - this.#due.at;
    const busyMs = (this.runtime.busyMs?.() ?? 0) - this.#due.busyMs;
    if (lateMs > this.ttlMs * MARGIN && busyMs > lateMs / 2) this.#blockedMs = Math.max(this.#blockedMs, busyMs);
  }

  #extend(sentAt: number): void {
    this.#deadline = Math.max(this.#deadline, sentAt + this.ttlMs * (1 - MARGIN));
    this.#expiry?.cancel();
    this.#expiry = this.runtime.setTimer(this.remainingMs - TIMER_LEAD_MS, () => this.lose(this.reason, false));
  }

  #renewIn(delayMs: number): void {
    const { runtime } = this;
    this.#due = { at: runtime.monotonic() + delayMs, busyMs: runtime.busyMs?.() ?? 0 };
    this.#nextRenewal?.cancel();
    this.#nextRenewal = runtime.setTimer(delayMs, () => void this.#renew());
  }

  async #renew(): Promise<void> {
    if (this.remainingMs === 0) return;
    this.#noteBlock();
    // The next renewal does not wait for this one, which may hang.
    this.#renewIn(this.ttlMs / RENEWALS_PER_TTL);
    const sentAt = this.runtime.monotonic();
    try {
      const alive = await this.#renewal.renew();
      // A passed deadline is final: someone may have read `valid` as false already.
      if (this.remainingMs === 0) return;
      if (!alive) return this.dropped();
      this.#lastFailure = undefined;
      this.#blockedMs = 0;
      this.#extend(sentAt);
      this.#renewal.renewed?.();
    } catch (error) {
      if (this.ended) return;
      this.#lastFailure = error;
      this.#noteBlock();
      this.#renewIn(this.ttlMs / RETRIES_PER_TTL);
      this.#renewal.failed?.(error);
    }
  }
}
