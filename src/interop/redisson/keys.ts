// Redisson's RLock as Redis holds it: a hash at the lock's name, with one field for its owner and a TTL.
import { configError, messageOf, quote } from '../../base/errors.js';
import type { Connection, Dialer } from '../../stores/redis/connection.js';
import { evaluate, Link, movedTo, type Script, script } from '../../stores/redis/link.js';
import { awaitReplicas } from '../../stores/redis/replicas.js';
import { Subscriber } from '../../stores/redis/subscriber.js';

// KEYS: the lock, and its token if it is fenced. ARGV: the owner, the lease in milliseconds.
// An owner may ask again after a lost reply. It then gets a fresh lease, and is not counted twice.
const TAKE = script(`if redis.call('EXISTS', KEYS[1]) == 1 and redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
  return {0, redis.call('PTTL', KEYS[1])}
end
local token = KEYS[2] and redis.call('INCR', KEYS[2]) or 0
redis.call('HSET', KEYS[1], ARGV[1], 1)
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {1, token}`);

const RENEW = script(`if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then return 0 end
return redis.call('PEXPIRE', KEYS[1], ARGV[2])`);

// ARGV: the owner, the channel. Redisson may listen on either kind of channel; Redis 6 has only the first.
const RELEASE = script(`if redis.call('HDEL', KEYS[1], ARGV[1]) == 0 then return 0 end
redis.pcall('PUBLISH', ARGV[2], 0)
redis.pcall('SPUBLISH', ARGV[2], 0)
return 1`);

const beside = (prefix: string, name: string) => (name.includes('{') ? `${prefix}:${name}` : `${prefix}:{${name}}`);
const channelOf = (name: string) => beside('redisson_lock__channel', name);

export class RedissonKeys {
  readonly #dialer: Dialer;
  readonly #timeoutMs: number;
  readonly #waitForReplicas: number;
  readonly #subscriber: Subscriber;
  readonly #first: Link;
  /** On a Cluster, locks live on any node. Each call asks the first link, which names the node if it is another. */
  readonly #others = new Map<string, Link>();

  constructor(dialer: Dialer, timeoutMs: number, waitForReplicas: number) {
    this.#dialer = dialer;
    this.#timeoutMs = timeoutMs;
    this.#waitForReplicas = waitForReplicas;
    this.#first = new Link(dialer, timeoutMs);
    this.#subscriber = new Subscriber(dialer, timeoutMs);
  }

  async ping(): Promise<void> {
    await this.#first.run((connection) => connection.send('eval', ['return 1', '0']));
  }

  /** `leftMs` is what remains of the holder's lease, or negative if it has no end. */
  async take(name: string, owner: string, leaseMs: number, fenced: boolean) {
    const keys = fenced ? ['2', name, beside('redisson_lock_token', name)] : ['1', name];
    const [taken, number] = await this.#call<number[]>(name, TAKE, [...keys, owner, String(leaseMs)], true);
    return taken ? { taken: true as const, token: fenced ? number : undefined } : { leftMs: number as number };
  }

  async renew(name: string, owner: string, leaseMs: number): Promise<boolean> {
    return (await this.#call(name, RENEW, ['1', name, owner, String(leaseMs)], true)) === 1;
  }

  /** False if `owner` did not hold it. */
  async release(name: string, owner: string): Promise<boolean> {
    return (await this.#call(name, RELEASE, ['1', name, owner, channelOf(name)], false)) === 1;
  }

  /** Calls `listener` when the lock may have come free. Returns the way to stop. */
  onUnlock(name: string, listener: () => void): () => void {
    // Once more after subscribing, for a message that came just before.
    void this.#subscriber.add(channelOf(name), listener).then(listener);
    return () => this.#subscriber.remove(channelOf(name), listener);
  }

  close(): void {
    for (const part of [this.#first, this.#subscriber, ...this.#others.values()]) part.close();
  }

  async #call<T>(name: string, lua: Script, args: string[], replicated: boolean): Promise<T> {
    const work = async (connection: Connection) => {
      const reply = await evaluate<T>(connection, lua, args).catch((error) => {
        if (!/WRONGTYPE|CROSSSLOT/.test(messageOf(error))) throw error;
        const problem = `${quote(name)} cannot be a Redisson lock: ${messageOf(error).replace(/ script: .*|\.$/, '')}.`;
        throw configError(problem, 'Choose another name.');
      });
      if (replicated && this.#waitForReplicas > 0) {
        await awaitReplicas(connection, this.#waitForReplicas, this.#timeoutMs, this.#dialer.description);
      }
      return { reply };
    };
    const answer = await this.#first.run((connection) =>
      work(connection).catch((error) => movedTo(messageOf(error)) ?? Promise.reject(error)),
    );
    if ('reply' in answer) return answer.reply;
    const address = `${answer.host}:${answer.port}`;
    const dial: Dialer['dial'] = (timeoutMs, moved) => this.#dialer.dial(timeoutMs, moved ?? answer);
    const link = this.#others.get(address) ?? new Link({ ...this.#dialer, dial }, this.#timeoutMs);
    this.#others.set(address, link);
    return (await link.run(work)).reply;
  }
}
