// A run as its handler sees it, and as it ended.
import type { Outcome, RunReason } from '../base/events.js';
import type { Lock } from '../locks/lock.js';
import type { Term } from '../session/term.js';
import type { Detail } from './log.js';
import type { Running } from './record.js';

/** Its token is higher than that of each earlier run of the job. */
export interface Run extends Term {
  readonly job: string;
  /** `JOB@INSTANT` for a tick, with `#REQUEST` after it for any other run. The same for each attempt. */
  readonly id: string;
  readonly scheduledAt: Date;
  /** From 1. */
  readonly attempt: number;
  readonly reason: RunReason;
  /** Only for a job with a `lock`. */
  readonly lock?: Pick<Lock, 'name' | 'token' | 'slot'> | undefined;
  /** Adds to this run's history, and to the status while it goes on. Of the last output given, the end is kept. */
  report(details: { exitCode?: number; output?: string }): void;
}

export type JobHandler = (run: Run) => unknown;

export interface Result {
  readonly run: Running;
  readonly outcome: Outcome;
  readonly endedAt: number;
  readonly token: number;
  readonly detail: Detail | undefined;
  /** It was cut short by a lost session or a shutdown, which `onCrash` treats as a crash. */
  readonly interrupted: boolean;
  readonly cancelled?: boolean;
}
