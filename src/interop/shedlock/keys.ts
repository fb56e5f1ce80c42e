// ShedLock's Redis keys.
import { evaluate, Link, script } from '../../stores/redis/link.js';
import { dialUrl } from '../../stores/redis/url.js';
import type { Ledger } from './ledger.js';

// What is left of the minimum hold is what is left of the key, less the difference between the two holds.
const RELEASE = script(`
if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end
local keep = redis.call('PTTL', KEYS[1]) - tonumber(ARGV[2])
if keep > 0 then redis.call('PEXPIRE', KEYS[1], string.format('%.0f', keep)) else redis.call('DEL', KEYS[1]) end
return 1`);

export async function redisLedger(url: string, prefix: string, timeoutMs: number): Promise<Ledger> {
  const link = new Link((await dialUrl(url, [])).dialer, timeoutMs);
  return {
    check: () => link.run((connection) => connection.send('PING', [])),
    async take(name, holder, atMostMs) {
      const args = [prefix + name, holder, 'NX', 'PX', String(atMostMs)];
      return (await link.run((connection) => connection.send('SET', args))) === null ? undefined : atMostMs;
    },
    async release(name, holder, atLeastMs, atMostMs) {
      const args = ['1', prefix + name, holder, String(atMostMs - atLeastMs)];
      return Number(await link.run((connection) => evaluate(connection, RELEASE, args))) === 1;
    },
    close: () => link.close(),
  };
}
