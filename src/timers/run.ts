import type { Outcome, RunEvent } from '../base/events.js';
import { Attempt } from '../jobs/attempt.js';
import type { Policy } from '../jobs/options.js';
import { runId } from '../jobs/record.js';
import type { Lease } from '../session/lease.js';
import type { Node } from '../session/node.js';
import { dataOf, fullName } from './describe.js';
import { nextAttemptAt } from './plan.js';
import { type Claim, isOneOff, type TimerRecord } from './record.js';
import type { TimerRun } from './types.js';

/** One attempt at a timer's tick, on this node. */
export class TimerAttempt extends Attempt implements TimerRun {
  readonly key: string;
  readonly data: unknown;
  readonly #oneOff: boolean;

  constructor(node: Node, lease: Lease, set: string, key: string, timer: TimerRecord, token: number) {
    super(node, lease, set, timer.run as Claim, token);
    this.key = key;
    this.data = dataOf(timer);
    this.#oneOff = isOneOff(timer);
  }

  override get id(): string {
    return runId(fullName(this.job, this.key), this.entry.at, this.entry.request);
  }

  /** @internal */
  protected override runsAgain(policy: Policy, outcome: Outcome): boolean {
    return nextAttemptAt(this.#oneOff, this.entry, policy, outcome, 0) !== undefined;
  }

  /** @internal */
  protected override event(latenessMs: number): RunEvent {
    return Object.assign(super.event(latenessMs), { key: this.key });
  }
}
