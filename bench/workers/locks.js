// Each library gives `acquire(name, options)`, which waits as long as it takes and resolves to the release.
import { setTimeout as sleep } from 'node:timers/promises';
import { range } from '../figures.js';
import { cpuMs, serve } from './serve.js';

const redisAt = async (url) => new (await import('ioredis')).Redis(url);

// The least that a fenced lock can ask of Redis: check a version, and write with a rising token or delete.
const FENCED_WRITE = `local current = redis.call('HGET', KEYS[2], ARGV[1])
if (current and string.match(current, '^%d+') or '') ~= ARGV[2] then return false end
if ARGV[3] == '' then return redis.call('HDEL', KEYS[2], ARGV[1]) end
local time = redis.call('TIME')
local token = string.format('%.0f', math.max(time[1] * 1000000 + time[2], (redis.call('GET', KEYS[1]) or 0) + 1))
redis.call('SET', KEYS[1], token)
redis.call('HSET', KEYS[2], ARGV[1], token .. ' ' .. ARGV[3])
return token`;

const LIBRARIES = {
  /** It cannot wait, so it is only for locks that are free. */
  async floor(url) {
    const redis = await redisAt(url);
    const sha = await redis.script('LOAD', FENCED_WRITE);
    const write = (name, version, value) => redis.evalsha(sha, 2, 'token', 'locks', name, version, value);
    return async (name) => {
      const token = await write(name, '', process.pid);
      if (!token) throw new Error(`${name} is held.`);
      return () => write(name, token, '');
    };
  },
  async soloist(url, settings) {
    const cluster = await (await import('../../dist/index.js')).connect({ ...settings, store: url });
    return async (name, options) => {
      const lock = await cluster.lock(name, options);
      return () => lock.release();
    };
  },
  async 'redis-semaphore'(url) {
    const { Mutex, Semaphore } = await import('redis-semaphore');
    const redis = await redisAt(url);
    return async (name, { permits } = {}) => {
      const options = { acquireTimeout: 3_600_000 };
      const mutex = permits ? new Semaphore(redis, name, permits, options) : new Mutex(redis, name, options);
      await mutex.acquire();
      return () => mutex.release();
    };
  },
  async redlock(url) {
    const { default: Redlock } = await import('redlock');
    const redlock = new Redlock([await redisAt(url)], { retryCount: -1 });
    return async (name) => {
      const lock = await redlock.acquire([name], 10_000);
      return () => lock.release();
    };
  },
  async '@verrou/core'(url) {
    const { LockFactory } = await import('@verrou/core');
    const { redisStore } = await import('@verrou/core/drivers/redis');
    const factory = new LockFactory(redisStore({ connection: await redisAt(url) }).factory());
    return async (name) => {
      const lock = factory.createLock(name, '10s');
      await lock.acquire();
      return () => lock.release();
    };
  },
};

let acquire;

/** Repeats `turn` in several lanes. A turn that has begun is always finished, so no long wait goes uncounted. */
async function repeat(lanes, spanMs, turn) {
  const endsAt = performance.now() + spanMs;
  await Promise.all(
    range(lanes).map(async (lane) => {
      while (performance.now() < endsAt) await turn(lane);
    }),
  );
}

serve({
  async connect({ subject, url, options }) {
    acquire = await LIBRARIES[subject](url, options);
  },
  async cycle({ keys, spanMs }) {
    const startedAt = performance.now();
    let cycles = 0;
    await repeat(keys, spanMs, async (lane) => {
      await (await acquire(`lock-${process.pid}-${lane}`))();
      cycles++;
    });
    return (cycles * 1000) / (performance.now() - startedAt);
  },
  /** All ask at once, and each releases as soon as it is granted. */
  async queue(waiters) {
    const before = cpuMs();
    await Promise.all(range(waiters).map(async () => (await acquire('queued'))()));
    return cpuMs() - before;
  },
  async contend({ waiters, holdMs, spanMs }) {
    const waitsMs = [];
    await repeat(waiters, spanMs, async () => {
      const askedAt = performance.now();
      const release = await acquire('contended');
      waitsMs.push(performance.now() - askedAt);
      await sleep(holdMs);
      await release();
    });
    return waitsMs;
  },
  /** The times of each turn, on a clock that the host's processes share. */
  async share({ waiters, options, holdMs, gapMs, spanMs }) {
    const now = () => Number(process.hrtime.bigint()) / 1e6;
    const turns = [];
    await repeat(waiters, spanMs, async () => {
      const askedAt = now();
      const release = await acquire('shared', options);
      const grantedAt = now();
      await sleep(holdMs);
      turns.push({ askedAt, grantedAt, endedAt: now() });
      await release();
      if (gapMs) await sleep(gapMs);
    });
    return turns;
  },
});
