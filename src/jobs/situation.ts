// All that a plan is made from, besides the job's record.
import type { JobLock, Policy } from './options.js';
import type { Progress, Running, Timing } from './record.js';
import type { Result } from './run.js';

/** Whether a run has its lock, and room on its node. `busy` means that its wait for the lock is over. */
export type Answer = 'may start' | 'waits for the lock' | 'waits for room' | 'busy';

/** A registered strategy's answers. */
export interface Gate {
  /** Asks about a tick, and gives the last that has been accepted so far. */
  acceptedUpTo(tick: number): number | undefined;
  /** The last tick that this node declined, and how long other nodes are given to claim one. */
  readonly declined: number | undefined;
  readonly patienceMs: number;
}

export interface Situation {
  readonly job: string;
  readonly policy: Policy;
  readonly now: number;
  readonly session: string;
  readonly node: string;
  /** Of the stored record. */
  readonly revision: number;
  /** False once the job has been stopped here. */
  readonly declared: boolean;
  /** Whether anything here listens for `runFailed`. */
  readonly hearsFailures: boolean;
  /** By id, the notices that this node has emitted, and whether their listeners have finished. */
  readonly emitted: ReadonlyMap<string, boolean> | undefined;
  /** Whether this node may claim. If not, it only records what it has done. */
  readonly active: boolean;
  /** Only under `everywhere`: this session's progress, if the record has none for it yet. */
  readonly startFrom: Progress | undefined;
  /** This node's schedule, when it should take the stored one's place. */
  readonly newTiming: Timing | undefined;
  readonly gate: Gate | undefined;
  /** Undefined if the job has no lock, and the node no `maxRuns`. */
  readonly admission: { ask(lock: JobLock | undefined, run: string): Answer } | undefined;
  /** The job's `expectSuccessWithin`, if it is for this node to watch. */
  readonly successWithinMs: number | undefined;
  readonly results: readonly Result[];
  /** The runs that are going on here, and the output that their entries should show. */
  readonly attempts: readonly { readonly entry: Running; readonly shownOutput: string | undefined }[];
  /** Whether a run is going on here, or its result is; and whether the store has declared a session dead. */
  readonly runs: { isHere(run: Running): boolean; isDead(session: string): boolean };
}
