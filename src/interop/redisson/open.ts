import { randomUUID } from 'node:crypto';
import { type Duration, toMs } from '../../base/duration.js';
import { checkName, oneOf } from '../../base/input.js';
import { systemRuntime as runtime } from '../../base/runtime.js';
import { checkReplicas } from '../../stores/redis/replicas.js';
import { dialUrl } from '../../stores/redis/url.js';
import { Contender } from '../shared/contender.js';
import { type Bid, type Claim, type InteropOptions, shutdownMsOf, type Token } from '../shared/format.js';
import type { HoldOptions } from '../shared/limits.js';
import { RedissonKeys } from './keys.js';

export interface RedissonOptions extends InteropOptions {
  /** Redisson's `lockWatchdogTimeout`: the lease of a lock that is renewed. Default: 30s, as in Redisson. */
  ttl?: Duration | undefined;
}

export interface RedissonLockOptions extends HoldOptions {
  /** A fixed lease, with no watchdog. By default the lock is renewed until it is released. */
  leaseTime?: Duration | undefined;
  /** Takes the next token of the `RFencedLock` of this name. Its counter stays in Redis for good. */
  fenced?: boolean | undefined;
}

const LONGEST_CALL_MS = 5000;
/** An unlock message can be lost, and a lease that runs out sends none. */
const POLL_MS = 500;

function bid(keys: RedissonKeys, name: string, ttlMs: number, fenced: boolean, watchdog: boolean): Bid<Token> {
  const owner = `${randomUUID()}:1`;
  const renew = watchdog ? () => keys.renew(name, owner, ttlMs) : undefined;
  return {
    async try() {
      const sentAt = runtime.monotonic();
      const answer = await keys.take(name, owner, ttlMs, fenced);
      if (answer.taken) return { token: answer.token, ttlMs, sentAt, renew };
      return answer.leftMs < 0 ? Infinity : answer.leftMs + 1;
    },
    listen: (wake) => keys.onUnlock(name, wake),
    free: () => keys.release(name, owner),
  };
}

export async function openRedisson(options: RedissonOptions) {
  const watchdogMs = toMs(options.ttl ?? '30s', 'ttl', 1000);
  const { dialer, parameters } = await dialUrl(options.url, ['waitForReplicas']);
  const replicas = checkReplicas(parameters.get('waitForReplicas'));
  const keys = new RedissonKeys(dialer, Math.min(LONGEST_CALL_MS, Math.ceil(watchdogMs / 3)), replicas);
  const contender = await Contender.open(
    shutdownMsOf(options),
    () => keys.ping(),
    () => keys.close(),
  );
  const claim = (name: string, { leaseTime, fenced }: RedissonLockOptions): Claim<Token> => {
    checkName(name, 'lock');
    const watchdog = leaseTime === undefined;
    const ttlMs = watchdog ? watchdogMs : toMs(leaseTime, 'leaseTime', 100);
    const withToken = oneOf(fenced, 'fenced', [false, true]);
    return { name, pollMs: POLL_MS, lingersMs: ttlMs, bid: () => bid(keys, name, ttlMs, withToken, watchdog) };
  };
  return { contender, claim };
}
