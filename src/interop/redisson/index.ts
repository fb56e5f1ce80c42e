// Locks in the format of Redisson's RLock and RFencedLock, so that Java and Node processes exclude each other.
import { type Duration, toMs } from '../../base/duration.js';
import { checkOptions } from '../../base/input.js';
import { checkReplicas } from '../../stores/redis/replicas.js';
import { dialUrl } from '../../stores/redis/url.js';
import { RedissonKeys } from './keys.js';
import { RedissonLocks } from './locks.js';

export type { RedissonLock, RedissonLockOptions, RedissonLocks, RedissonTryLockOptions } from './locks.js';

export interface RedissonOptions {
  /** A `redis://` or `rediss://` URL, as for the Redis store but with no `prefix`. */
  url: string;
  /** The lease of a lock without a `leaseTime`, renewed at each third. Default: 30s, as in Redisson. */
  lockWatchdogTimeout?: Duration;
  /** How long `close` waits for holders to release. Default: 25s. */
  shutdownTimeout?: Duration;
}

const LONGEST_CALL_MS = 5000;

export async function redissonLocks(options: RedissonOptions): Promise<RedissonLocks> {
  checkOptions(options, ['url', 'lockWatchdogTimeout', 'shutdownTimeout'], 'redissonLocks');
  const watchdogMs = toMs(options.lockWatchdogTimeout ?? '30s', 'lockWatchdogTimeout', 1000);
  const shutdownMs = toMs(options.shutdownTimeout ?? '25s', 'shutdownTimeout');
  const { dialer, parameters } = await dialUrl(options.url, ['waitForReplicas']);
  const replicas = checkReplicas(parameters.get('waitForReplicas'));
  const keys = new RedissonKeys(dialer, Math.min(LONGEST_CALL_MS, Math.ceil(watchdogMs / 3)), replicas);
  try {
    await keys.ping();
  } catch (error) {
    keys.close();
    throw error;
  }
  return new RedissonLocks(keys, watchdogMs, shutdownMs);
}
