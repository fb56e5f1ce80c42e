// Locks in the format of Redisson's RLock and RFencedLock, so that Java and Node processes exclude each other.
import { checkOptions } from '../../base/input.js';
import type { Token } from '../shared/format.js';
import { HOLD_OPTIONS } from '../shared/limits.js';
import { Locks } from '../shared/locks.js';
import type { InteropLock } from '../shared/term.js';
import { openRedisson, type RedissonLockOptions, type RedissonOptions } from './open.js';

export type { RedissonLockOptions, RedissonOptions } from './open.js';
/** Only a fenced lock has a token. */
export type RedissonLock = InteropLock;
export type RedissonLocks = Locks<RedissonLockOptions, Token>;

export async function redissonLocks(options: RedissonOptions): Promise<RedissonLocks> {
  checkOptions(options, ['url', 'ttl', 'shutdownTimeout'], 'redissonLocks');
  const { contender, claim } = await openRedisson(options);
  return new Locks(contender, { options: ['leaseTime', 'fenced', ...HOLD_OPTIONS], usualWaitMs: Infinity, claim });
}
