import { SoloistError } from '../base/errors.js';
import type { Lease } from './lease.js';

/** One unbroken hold of a role or a lock. */
export interface Term {
  /** A fencing number: higher for each later term of this name. */
  readonly token: number;
  /** Aborts when the work should end. Its reason is a SoloistError. */
  readonly signal: AbortSignal;
  /** Whether the work may go on. Checked against the clock at each read. */
  readonly valid: boolean;
  /**
   * How much longer no one else can hold this, unless it is renewed; 0 once it is lost or released. It stays above 0
   * while a hand-over waits for the work to end.
   */
  readonly remainingMs: number;
}

export function stoppedError(why: string): SoloistError {
  return new SoloistError('SOLOIST_STOPPED', `The work is asked to stop: ${why}.`, '');
}

/** A term, or a run. Members marked internal are for its owner, not for the user who is handed it. */
export class Hold implements Term {
  readonly token: number;
  readonly #lease: Lease;
  readonly #onAbort: ((reason: SoloistError) => void) | undefined;
  readonly #endsAt: number;
  // Most work never looks at its signal, and a controller costs more than the rest of a hold.
  #controller: AbortController | undefined;
  #reason: SoloistError | undefined;
  #over = false;
  #trunk: Hold | undefined;

  /** `endsAt` is a monotonic time past which the hold is not valid, renewed or not. */
  constructor(lease: Lease, token: number, onAbort?: (reason: SoloistError) => void, endsAt = Infinity) {
    this.token = token;
    this.#lease = lease;
    this.#onAbort = onAbort;
    this.#endsAt = endsAt;
    lease.dependants.add(this);
  }

  get signal(): AbortSignal {
    if (!this.#controller) {
      this.#controller = new AbortController();
      this.#signalIfEnded();
    }
    return this.#controller.signal;
  }

  get valid(): boolean {
    return !this.#reason && this.remainingMs > 0;
  }

  get remainingMs(): number {
    if (this.#over) return 0;
    const leaseMs = (this.#trunk ?? this.#lease).remainingMs;
    if (this.#endsAt === Infinity) return leaseMs;
    return Math.max(0, Math.min(leaseMs, this.#endsAt - this.#lease.runtime.monotonic()));
  }

  /** @internal Why the signal aborted, or is about to. */
  get abortReason(): SoloistError | undefined {
    return this.#reason ?? (this.#lease.remainingMs === 0 ? this.#lease.reason : undefined);
  }

  /** @internal Where a watchdog can follow this hold's deadline while this thread is blocked, if it can. */
  get feed(): string | undefined {
    if (this.remainingMs === 0 || this.#endsAt !== Infinity) return undefined;
    return this.#trunk ? this.#trunk.feed : this.#lease.feed();
  }

  /** @internal A hold with the same token, which can be ended sooner but never lasts longer. */
  branch(): Hold {
    const branch = new Hold(this.#lease, this.token);
    branch.#trunk = this;
    return branch;
  }

  /** @internal Asks the work to end. The hold stays. */
  abort(reason: SoloistError): void {
    if (this.#reason || this.#over) return;
    this.#reason = reason;
    this.#controller?.abort(reason);
    this.#onAbort?.(reason);
  }

  /** @internal The hold has ended before its work. */
  lose(reason: SoloistError): void {
    if (this.#over) return;
    const first = !this.#reason;
    this.#reason ??= reason;
    this.finish();
    if (first) this.#onAbort?.(reason);
  }

  /** @internal The work has ended. Called before the release is sent. */
  finish(): void {
    this.#over = true;
    this.#lease.dependants.delete(this);
    this.#signalIfEnded();
  }

  /** @internal Whether an ordinary finish aborts the signal too, for whatever the work left running. */
  protected get abortsAtFinish(): boolean {
    return true;
  }

  #signalIfEnded(): void {
    if (this.#controller?.signal.aborted !== false) return;
    if (this.#reason) this.#controller.abort(this.#reason);
    else if (this.#over && this.abortsAtFinish) this.#controller.abort(stoppedError('its hold is over'));
  }
}
