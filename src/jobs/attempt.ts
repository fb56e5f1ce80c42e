// One attempt at a tick, on this node.

import { inCleanContext } from '../base/clean-context.js';
import { formatMs } from '../base/duration.js';
import { hasCode, messageOf, SoloistError } from '../base/errors.js';
import type { Outcome, RunEvent, RunReason } from '../base/events.js';
import type { Timer } from '../base/runtime.js';
import type { Lock } from '../locks/lock.js';
import type { Lease } from '../session/lease.js';
import type { Node } from '../session/node.js';
import { Hold, stoppedError } from '../session/term.js';
import type { Log } from './log.js';
import type { Policy } from './options.js';
import { CANCELLED, runsAgain } from './policy.js';
import { type Running, runId } from './record.js';
import type { JobHandler, Result, Run } from './run.js';
import { keepsBlocking } from './stalls.js';
import { traced } from './tracing.js';

const ERROR_BYTES = 1000;
const OUTPUT_BYTES = 1500;
/** A run's output is stored at most this often while it goes on, and not before it is this old. */
const SHOW_OUTPUT_MS = 5000;

/** Cuts text to what it costs in the record, where a control character takes six bytes. */
function clip(text: string, bytes: number, keep: 'start' | 'end'): string {
  for (let length = bytes; ; length = Math.floor(length * 0.8)) {
    const kept = (keep === 'start' ? text.slice(0, length) : text.slice(-length)).toWellFormed();
    if (Buffer.byteLength(JSON.stringify(kept)) <= bytes + 2) return kept;
  }
}

export class Attempt extends Hold implements Run {
  readonly job: string;
  /** @internal */
  readonly entry: Running;
  lock: Run['lock'];
  /** The history, with this run's earlier attempts. */
  readonly #log: Log | undefined;
  readonly #node: Node;
  #dismissed: 'replaced' | 'cancelled' | undefined;
  #isRepeat = false;
  /** Is woken when the output to show changes. Private, so that a handler can log its run. */
  #owner: { wake(): void } | undefined;
  #showing: Timer | undefined;
  #shown: { readonly at: number; readonly output: string | undefined } | undefined;
  #reported: { exitCode?: number | undefined; output?: string | undefined } | undefined;
  #unstick: (() => void) | undefined;

  constructor(
    node: Node,
    lease: Lease,
    job: string,
    entry: Running,
    token: number,
    owner?: { wake(): void },
    log?: Log,
  ) {
    super(lease, token, () => {
      this.#unstick = node.stuck.watch({ kind: 'run', name: this.id });
    });
    this.job = job;
    this.entry = entry;
    this.#node = node;
    this.#owner = owner;
    this.#log = log;
  }

  get id(): string {
    return runId(this.job, this.entry.at, this.entry.request);
  }

  get scheduledAt(): Date {
    return new Date(this.entry.at);
  }

  get attempt(): number {
    return this.entry.attempt ?? 1;
  }

  get reason(): RunReason {
    return this.entry.reason ?? 'tick';
  }

  /** @internal What the record should show of its output. */
  get shownOutput(): string | undefined {
    return this.#shown?.output;
  }

  report({ exitCode, output }: { exitCode?: number; output?: string }): void {
    this.#reported = {
      exitCode: Number.isInteger(exitCode) ? exitCode : this.#reported?.exitCode,
      output: output ? clip(String(output), OUTPUT_BYTES, 'end') : this.#reported?.output,
    };
    if (!output || !this.#owner || this.#showing) return;
    const { runtime, clock } = this.#node;
    const waitMs = (this.#shown?.at ?? this.entry.startedAt) + SHOW_OUTPUT_MS - clock.now();
    this.#showing = runtime.setTimer(Math.max(0, waitMs), () => {
      this.#showing = undefined;
      this.#shown = { at: clock.now(), output: this.#reported?.output };
      this.#owner?.wake();
    });
  }

  /** @internal Asks it to end, with no attempt to follow. */
  dismiss(why: 'replaced' | 'cancelled'): void {
    if (this.#dismissed !== 'cancelled') this.#dismissed = why;
    this.abort(stoppedError(why === 'cancelled' ? `it was ${CANCELLED}` : 'a later tick replaces this run'));
  }

  /** @internal It may finish, but no attempt follows. */
  markAsRepeat(): void {
    this.#isRepeat = true;
  }

  /** @internal A closing node aborts its runs before its locks, so a lock that is asked to stop first was cancelled. */
  runUnder(lock: Lock): void {
    const { name, token, slot, signal } = lock;
    this.lock = { name, token, slot };
    signal.addEventListener('abort', () => {
      if (hasCode(signal.reason, 'SOLOIST_STOPPED') && !this.abortReason) this.dismiss('cancelled');
      else this.abort(signal.reason);
    });
  }

  /** @internal An aborted signal means that the run was cut short. */
  protected override get abortsAtFinish(): boolean {
    return false;
  }

  /** @internal Never rejects. */
  async perform(handler: JobHandler, policy: Policy, dueAt: number): Promise<Result> {
    const { runtime, clock, events } = this.#node;
    const latenessMs = clock.now() - dueAt;
    if (events.has('runStarted')) events.emit('runStarted', this.event(latenessMs));
    const startedAt = runtime.monotonic();
    const timer = policy.timeoutMs === undefined ? undefined : this.#abortAfter(policy.timeoutMs);
    let failure: { error: unknown } | undefined;
    try {
      await inCleanContext(traced(handler), this);
    } catch (error) {
      failure = { error };
    }
    timer?.cancel();
    return this.#conclude(failure, policy, latenessMs, startedAt);
  }

  #conclude(failure: { error: unknown } | undefined, policy: Policy, latenessMs: number, startedAt: number): Result {
    const { runtime, clock, events } = this.#node;
    let outcome: Outcome = failure ? 'failed' : 'succeeded';
    let error = failure?.error;
    this.#showing?.cancel();
    this.#owner = undefined;

    // A handler that returns after its signal aborted may have stopped half way, so that is no success.
    const aborted = this.abortReason;
    if (aborted) {
      outcome = hasCode(aborted, 'SOLOIST_TIMEOUT') ? 'timed-out' : 'aborted';
      error = aborted;
    }
    this.finish();
    this.#unstick?.();
    if (outcome !== 'succeeded' || events.has('runEnded')) {
      const durationMs = runtime.monotonic() - startedAt;
      const blocks =
        outcome === 'aborted' && this.#log && keepsBlocking(this.job, this.entry, this.#log, messageOf(error));
      events.emit('runEnded', {
        ...this.event(latenessMs),
        outcome,
        durationMs,
        willRetry: !this.#dismissed && !this.#isRepeat && !blocks && this.runsAgain(policy, outcome),
        ...(outcome !== 'succeeded' && { error }),
      });
    }
    const detail =
      outcome === 'succeeded'
        ? this.#reported
        : { error: clip(messageOf(error), ERROR_BYTES, 'start'), ...this.#reported };
    const interrupted = outcome === 'aborted';
    const cancelled = this.#dismissed === 'cancelled';
    return { run: this.entry, outcome, endedAt: clock.now(), token: this.token, detail, interrupted, cancelled };
  }

  /** @internal */
  protected runsAgain(policy: Policy, outcome: Outcome): boolean {
    return runsAgain(policy, this.entry, outcome);
  }

  /** @internal */
  protected event(latenessMs: number): RunEvent {
    const { job, id, scheduledAt, attempt, reason, token } = this;
    return { job, id, scheduledAt, attempt, reason, token, latenessMs };
  }

  #abortAfter(timeoutMs: number): Timer {
    return this.#node.runtime.setTimer(timeoutMs, () => {
      const problem = `The run passed its timeout of ${formatMs(timeoutMs)}.`;
      this.abort(new SoloistError('SOLOIST_TIMEOUT', problem, ''));
    });
  }
}
