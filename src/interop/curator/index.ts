// Elections and mutexes in the format of Apache Curator's recipes, so that Java and Node processes exclude each other.
import { checkOptions, oneOf } from '../../base/input.js';
import type { JobHandler } from '../../jobs/run.js';
import { Election } from '../shared/election.js';
import { HOLD_OPTIONS, type HoldOptions, type WaitOptions } from '../shared/limits.js';
import { Locks } from '../shared/locks.js';
import type { InteropLock } from '../shared/term.js';
import { type CuratorOptions, openCurator } from './open.js';

export type { CuratorOptions } from './open.js';
export type CuratorElection = Election;
export type CuratorLock = InteropLock<number>;
export type CuratorLockOptions = HoldOptions & WaitOptions;

export interface CuratorElectionOptions extends CuratorOptions {
  /** `selector` (the default) for LeaderSelector, `latch` for LeaderLatch. */
  recipe?: 'selector' | 'latch' | undefined;
}

/** The calls of the other locks, without a name: the mutex has its path. */
export interface CuratorMutex {
  tryLock(options?: HoldOptions): Promise<CuratorLock | undefined>;
  lock(options?: CuratorLockOptions): Promise<CuratorLock>;
  withLock<R>(options: CuratorLockOptions, work: (lock: CuratorLock) => R | Promise<R>): Promise<R>;
  guard(options: HoldOptions, handler: JobHandler): JobHandler;
  close(): Promise<void>;
}

const OPTIONS = ['url', 'path', 'id', 'ttl', 'shutdownTimeout'];

/** Contends with Curator's LeaderSelector or LeaderLatch. */
export async function curatorElection(options: CuratorElectionOptions): Promise<CuratorElection> {
  checkOptions(options, [...OPTIONS, 'recipe'], 'curatorElection');
  const recipe = oneOf(options.recipe, 'recipe', ['selector', 'latch']);
  const { contender, claim, participants } = await openCurator(options, recipe);
  return new Election(contender, claim, participants);
}

/** Contends with Curator's InterProcessMutex. It is not reentrant. */
export async function curatorMutex(options: CuratorOptions): Promise<CuratorMutex> {
  checkOptions(options, OPTIONS, 'curatorMutex');
  const { contender, claim } = await openCurator(options, 'mutex');
  const format = { options: HOLD_OPTIONS, usualWaitMs: Infinity, claim: () => claim };
  const locks = new Locks<HoldOptions, number>(contender, format);
  return {
    tryLock: (limits) => locks.tryLock(claim.name, limits),
    lock: (limits) => locks.lock(claim.name, limits),
    withLock: (limits, work) => locks.withLock(claim.name, limits, work),
    guard: (limits, handler) => locks.guard(claim.name, limits, handler),
    close: () => locks.close(),
  };
}
