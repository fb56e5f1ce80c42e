// Elections and mutexes in the format of Apache Curator's recipes, so that Java and Node processes exclude each other.
import { hostname } from 'node:os';
import { type Duration, toMs } from '../../base/duration.js';
import { configError, quote } from '../../base/errors.js';
import { checkName, checkOptions, oneOf } from '../../base/input.js';
import { isPath, parseAddress } from '../../stores/zookeeper/address.js';
import { ensembleAt } from '../../stores/zookeeper/client.js';
import { loadCodec } from '../../stores/zookeeper/codec.js';
import { CuratorElection } from './election.js';
import { CuratorMutex } from './mutex.js';
import { Queue, type QueueSettings } from './queue.js';

export type { CuratorElection } from './election.js';
export type { CuratorLock, CuratorLockOptions, CuratorMutex } from './mutex.js';

export interface CuratorOptions {
  /** A `zookeeper://` URL. Its chroot stands for Curator's namespace too. */
  url: string;
  /** The path that the Java side gives to its recipe. */
  path: string;
  /** The participant's id. Default: the host name. */
  id?: string;
  /** The session timeout to ask for. Default: 15s. */
  ttl?: Duration;
  /** How long `close` waits for the holder's work to end. Default: 25s. */
  shutdownTimeout?: Duration;
}

export interface CuratorElectionOptions extends CuratorOptions {
  /** `selector` (the default) for LeaderSelector, `latch` for LeaderLatch. */
  recipe?: 'selector' | 'latch';
}

const OPTIONS = ['url', 'path', 'id', 'ttl', 'shutdownTimeout'];

async function openQueue(options: CuratorOptions, marker: QueueSettings['marker']): Promise<Queue> {
  const address = parseAddress(options.url);
  if (!isPath(options.path)) {
    throw configError(`path: ${quote(options.path)} is not a ZooKeeper path.`, 'Write one such as /billing/leader.');
  }
  const settings = {
    path: address.chroot + options.path,
    marker,
    id: checkName(options.id ?? hostname(), 'participant'),
    ttlMs: toMs(options.ttl ?? '15s', 'ttl', 1000),
    shutdownMs: toMs(options.shutdownTimeout ?? '25s', 'shutdownTimeout'),
  };
  const timeoutMs = Math.min(5000, Math.ceil(settings.ttlMs / 4));
  const queue = new Queue(ensembleAt(address, await loadCodec(), timeoutMs), settings);
  await queue.participants().catch(async (error) => {
    await queue.close();
    throw error;
  });
  return queue;
}

/** Contends with Curator's LeaderSelector or LeaderLatch. */
export async function curatorElection(options: CuratorElectionOptions): Promise<CuratorElection> {
  checkOptions(options, [...OPTIONS, 'recipe'], 'curatorElection');
  const recipe = oneOf(options.recipe, 'recipe', ['selector', 'latch']);
  return new CuratorElection(await openQueue(options, recipe === 'latch' ? 'latch-' : 'lock-'));
}

/** Contends with Curator's InterProcessMutex. It is not reentrant. */
export async function curatorMutex(options: CuratorOptions): Promise<CuratorMutex> {
  checkOptions(options, OPTIONS, 'curatorMutex');
  return new CuratorMutex(await openQueue(options, 'lock-'));
}
