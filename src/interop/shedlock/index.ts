// Locks in ShedLock's format, so that Java and Node processes never run one job together.
import { type Duration, toMs } from '../../base/duration.js';
import { configError } from '../../base/errors.js';
import { Locks } from '../shared/locks.js';
import type { InteropLock } from '../shared/term.js';
import { openShedLock, type ShedLocksOptions } from './open.js';

export type { ShedLocksOptions } from './open.js';
/** It has no token: the format has none. */
export type ShedLock = InteropLock<undefined>;
export type ShedLocks = Locks<ShedLockOptions, undefined>;

export interface ShedLockOptions {
  /** The lock ends by itself after this long. It is never renewed. */
  lockAtMostFor: Duration;
  /** It stays taken for this long from its start, however soon it is released. Default: 0. */
  lockAtLeastFor?: Duration | undefined;
}

export async function shedLocks(options: ShedLocksOptions): Promise<ShedLocks> {
  const { contender, claim } = await openShedLock(options);
  return new Locks<ShedLockOptions, undefined>(contender, {
    options: ['lockAtMostFor', 'lockAtLeastFor'],
    // ShedLock skips a job that is running elsewhere. A wait would run it a second time.
    usualWaitMs: 0,
    claim(name, { lockAtMostFor, lockAtLeastFor = 0 }) {
      const atMostMs = toMs(lockAtMostFor, 'lockAtMostFor', 100);
      const atLeastMs = toMs(lockAtLeastFor, 'lockAtLeastFor');
      if (atLeastMs > atMostMs) throw configError('lockAtLeastFor is longer than lockAtMostFor.', 'Shorten it.');
      return claim(name, { atMostMs, atLeastMs, renewed: false });
    },
  });
}
