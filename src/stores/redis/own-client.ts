// The user's client lends its settings, and carries none of our commands: it may queue them while offline, send them
// again after a lost reply, or be inside a MULTI or a blocking call.
import { configError } from '../../base/errors.js';
import {
  type Address,
  type Dialer,
  fromIoredis,
  fromNodeRedis,
  type IoredisClient,
  type NodeRedisClient,
  plainIoredis,
} from './connection.js';

interface IoredisCluster {
  readonly options: {
    keyPrefix?: string;
    natMap?: Record<string, Address> | ((address: string) => Address | null);
  };
  nodes(role: 'all'): IoredisClient[];
  ping(): Promise<unknown>;
}

interface NodeRedisCluster {
  readonly _keyPrefix?: unknown;
  readonly masters: Address[];
  readonly nodeByAddress: Map<string, Address>;
  nodeClient(node: Address): NodeRedisClient | Promise<NodeRedisClient>;
}

type OwnDialer = Dialer & { readonly keyPrefix: string };

/** A node of a Cluster that does not know its own name sends the port alone. */
const withHost = (moved: Address | undefined, host = '') => moved && { host: moved.host || host, port: moved.port };
const textOf = ({ host, port }: Partial<Address>) => `${host ?? 'localhost'}:${port ?? 6379}`;

function ioredis(client: IoredisClient): OwnDialer {
  const { name, path, db = 0, keyPrefix = '' } = client.options;
  return {
    description: name ? `the Redis primary ${name}` : `redis://${path ?? textOf(client.options)}`,
    hosts: 1,
    database: db,
    keyPrefix,
    dial: (timeoutMs, moved) =>
      fromIoredis(client.duplicate({ ...plainIoredis(timeoutMs), ...withHost(moved, client.options.host) })),
  };
}

function ioredisCluster(cluster: IoredisCluster): OwnDialer {
  const { natMap, keyPrefix = '' } = cluster.options;
  let turn = 0;
  return {
    description: 'the Redis Cluster of the ioredis client',
    hosts: 3,
    database: 0,
    keyPrefix,
    async dial(timeoutMs, moved) {
      // It knows no node until it has connected.
      if (cluster.nodes('all').length === 0) await cluster.ping();
      const nodes = cluster.nodes('all');
      const node = nodes[turn++ % nodes.length] as IoredisClient;
      const mapped = moved && (typeof natMap === 'function' ? natMap(textOf(moved)) : natMap?.[textOf(moved)]);
      return fromIoredis(
        node.duplicate({ ...plainIoredis(timeoutMs), ...withHost(mapped ?? moved, node.options.host) }),
      );
    },
  };
}

function nodeRedis(client: NodeRedisClient): OwnDialer {
  const { socket = {}, database = 0, keyPrefix = '' } = client.options;
  return {
    description: `redis://${socket.path ?? textOf(socket)}`,
    hosts: 1,
    database,
    keyPrefix: String(keyPrefix),
    dial: (timeoutMs, moved) => fromNodeRedis(client, timeoutMs, withHost(moved, socket.host)),
  };
}

function nodeRedisCluster(cluster: NodeRedisCluster): OwnDialer {
  let turn = 0;
  return {
    description: 'the Redis Cluster of the redis client',
    hosts: 3,
    database: 0,
    keyPrefix: String(cluster._keyPrefix ?? ''),
    async dial(timeoutMs, moved) {
      const node = cluster.masters[turn++ % cluster.masters.length];
      if (!node) throw configError('The Redis Cluster client is not connected.', 'Await its connect() first.');
      const mapped = moved && cluster.nodeByAddress.get(textOf(moved));
      return fromNodeRedis(await cluster.nodeClient(node), timeoutMs, withHost(mapped ?? moved, node.host));
    },
  };
}

export function dialClient(client: unknown): OwnDialer {
  const has = (...names: string[]) => names.every((name) => typeof Object(client)[name] === 'function');
  if (has('duplicate', 'nodes', 'call')) return ioredisCluster(client as IoredisCluster);
  if (has('duplicate', 'call')) return ioredis(client as IoredisClient);
  if (has('nodeClient', 'destroy')) return nodeRedisCluster(client as NodeRedisCluster);
  if (has('duplicate', 'destroy') && Object(client).options) return nodeRedis(client as NodeRedisClient);
  throw configError(
    'This is not a Redis client that Soloist can use.',
    'Pass a Redis or Cluster of ioredis, or what createClient or createCluster of redis 5 or later returns. ' +
      'For anything else, give a redis:// URL.',
  );
}
