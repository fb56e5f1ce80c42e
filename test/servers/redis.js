// Redis and Valkey: alone, with TLS, behind Sentinels, and as a Cluster.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Redis } from 'ioredis';
import { findOpenssl } from './database.js';
import { findProgram, freePort, launch, removeFolder, tempFolder, until } from './process.js';

const HOST = '127.0.0.1';
const DURABLE = ['appendonly yes', 'appendfsync no'];
const findRedis = () =>
  findProgram('redis-server', { debian: 'redis-server', conda: { folder: 'redis', packages: ['redis-server'] } });

/** One process. `command(...args)` sends one command on a connection of its own. */
async function startNode(settings, { program = findRedis(), flags = [] } = {}) {
  const folder = tempFolder();
  const port = await freePort();
  const file = join(folder, 'redis.conf');
  writeFileSync(file, [`bind ${HOST}`, `port ${port}`, `dir ${folder}`, ...settings].join('\n'));
  let running;
  const node = {
    port,
    async command(...args) {
      const options = { lazyConnect: true, retryStrategy: null, enableReadyCheck: false, disconnectTimeout: 0 };
      const client = new Redis({ host: HOST, port, protocol: 2, commandTimeout: 15_000, ...options });
      client.on('error', () => {});
      try {
        return await client.call(...args);
      } finally {
        client.disconnect();
      }
    },
    output: () => running.output(),
    freeze: () => running.freeze(),
    thaw: () => running.child.kill('SIGCONT'),
    async kill() {
      await running?.stop();
      running = undefined;
    },
    async restart() {
      await node.kill();
      running = launch(program, [file, ...flags]);
      await until(() => node.command('PING'), `${program} to start`).catch((cause) => {
        throw new Error(running.output(), { cause });
      });
    },
    async start() {
      if (!running) await node.restart();
    },
    async stop() {
      await node.kill();
      removeFolder(folder);
    },
  };
  await node.start();
  return node;
}

const each = async (nodes, method) => void (await Promise.all(nodes.map((node) => node[method]())));
const replicating = async (node) => (await node.command('INFO', 'replication')).includes('master_link_status:up');
const hostsOf = (nodes) => nodes.map(({ port }) => `${HOST}:${port}`).join();
const find = async (nodes, test) =>
  Promise.any(nodes.map(async (node) => ((await test(node)) ? node : Promise.reject())));

/** Every write reaches the log before its reply, so `kill` loses nothing. `settings` are lines of redis.conf. */
export async function startRedis({ settings = [], program } = {}) {
  const node = await startNode(['save ""', ...DURABLE, ...settings], { program });
  const urlVia = (port) => `redis://${HOST}:${port}`;
  return { ...node, url: urlVia(node.port), urlVia, wipe: () => node.command('FLUSHALL') };
}

export function startValkey() {
  const conda = { folder: 'valkey', packages: ['valkey-server'] };
  return startRedis({ program: findProgram('valkey-server', { conda }) });
}

/** TLS with a client certificate, as a user that has only the rights that the manual lists. */
export async function startRedisTls() {
  const folder = tempFolder();
  const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=redis';
  const args = [...request.split(' '), '-addext', `subjectAltName=IP:${HOST}`, '-out', cert, '-keyout', key];
  await promisify(execFile)(findOpenssl(), args);
  const port = await freePort();
  const tls = [`tls-port ${port}`, `tls-cert-file ${cert}`, `tls-key-file ${key}`, `tls-ca-cert-file ${cert}`];
  const password = 'p@ss/w:rd?';
  const user = `user soloist on >${password} ${documentedRights()}`;
  const server = await startRedis({ settings: [...tls, user] });
  const urlVia = (via) =>
    `rediss://soloist:${encodeURIComponent(password)}@${HOST}:${via}?${new URLSearchParams({ ca: cert, cert, key })}`;
  const stop = () => server.stop().then(() => removeFolder(folder));
  return { ...server, port, plainPort: server.port, url: urlVia(port), urlVia, stop };
}

export function documentedRights() {
  const manual = readFileSync(new URL('../../docs/reference/stores/redis.md', import.meta.url), 'utf8');
  return /^ACL SETUSER soloist on >PASSWORD (.*)$/m.exec(manual)[1];
}

/**
 * A primary, a replica and three Sentinels. `kill` and `restart` act on both data servers. `failover()` kills the
 * primary, waits for the replica's promotion, and brings the old primary back as its replica; `whileDown` runs
 * just after the kill.
 */
export async function startRedisSentinel() {
  const name = 'main';
  const settings = ['save ""', ...DURABLE, 'repl-diskless-sync-delay 0'];
  const first = await startNode(settings);
  const nodes = [first, await startNode([...settings, `replicaof ${HOST} ${first.port}`])];
  await until(() => replicating(nodes[1]), 'the replica to catch up');
  // Long enough that a stall of the host causes no failover: they happen when they are asked for.
  const watch = [`sentinel monitor ${name} ${HOST} ${first.port} 2`, `sentinel down-after-milliseconds ${name} 60000`];
  const sentinels = await Promise.all([0, 1, 2].map(() => startNode(watch, { flags: ['--sentinel'] })));
  // After a stall of two seconds a Sentinel would enter TILT mode, and put off a failover for thirty.
  for (const sentinel of sentinels) await sentinel.command('SENTINEL', 'DEBUG', 'TILT-TRIGGER', 3_600_000);
  const named = async (sentinel) => Number((await sentinel.command('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', name))[1]);

  async function roles() {
    const port = await named(sentinels[0]);
    return { primary: nodes.find((node) => node.port === port), replica: nodes.find((node) => node.port !== port) };
  }

  /** Has the Sentinels promote the replica, whatever the state of the primary. */
  async function promote() {
    const { replica } = await roles();
    await until(() => sentinels[0].command('SENTINEL', 'FAILOVER', name), 'a failover to start');
    for (const sentinel of sentinels) {
      await until(async () => (await named(sentinel)) === replica.port, 'a promotion').catch((cause) => {
        throw new Error(sentinel.output(), { cause });
      });
    }
  }

  /** Left alone, the Sentinels would do this too, after some ten seconds. */
  async function rejoin() {
    const { primary, replica } = await roles();
    await replica.start();
    await replica.command('REPLICAOF', HOST, primary.port);
    await until(() => replicating(replica), 'the old primary to follow');
  }

  return {
    url: `redis://${hostsOf(sentinels)}?sentinel=${name}`,
    port: sentinels[0].port,
    name,
    sentinels,
    roles,
    promote,
    rejoin,
    async failover(whileDown) {
      await (await roles()).primary.kill();
      await whileDown?.();
      await promote();
      await rejoin();
    },
    kill: () => each(nodes, 'kill'),
    restart: () => each(nodes, 'restart'),
    stop: () => each([...sentinels, ...nodes], 'stop'),
  };
}

/** Three primaries. `ownerOf(key)` is the node that serves a key; `moveSlot(key, midway)` moves it to another. */
export async function startRedisCluster() {
  const common = ['save ""', ...DURABLE, 'cluster-enabled yes', 'cluster-require-full-coverage no'];
  const startMember = async () => {
    const bus = await freePort();
    return { ...(await startNode([...common, `cluster-port ${bus}`, 'repl-diskless-sync-delay 0'])), bus };
  };
  const nodes = await Promise.all([0, 1, 2].map(startMember));
  for (const [index, node] of nodes.entries()) {
    await node.command('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    await node.command('CLUSTER', 'ADDSLOTSRANGE', index * 5462, Math.min(index * 5462 + 5461, 16_383));
  }
  for (const [index, node] of nodes.entries()) {
    const next = nodes[(index + 1) % nodes.length];
    await node.command('CLUSTER', 'MEET', HOST, next.port, next.bus);
  }
  const formed = async () => {
    const whole = /cluster_state:ok\s+cluster_slots_assigned:16384/;
    for (const node of nodes) await until(async () => whole.test(await node.command('CLUSTER', 'INFO')), 'the Cluster');
  };
  await formed();
  const ownerOf = (key) => find(nodes, (node) => node.command('TYPE', key));

  return {
    url: `redis://${hostsOf(nodes)}`,
    port: nodes[0].port,
    nodes,
    ownerOf,
    async moveSlot(key, midway) {
      const from = await ownerOf(key);
      const to = nodes.find((node) => node !== from);
      const slot = await from.command('CLUSTER', 'KEYSLOT', key);
      const [fromId, toId] = await Promise.all([from, to].map((node) => node.command('CLUSTER', 'MYID')));
      await to.command('CLUSTER', 'SETSLOT', slot, 'IMPORTING', fromId);
      await from.command('CLUSTER', 'SETSLOT', slot, 'MIGRATING', toId);
      const keys = await from.command('CLUSTER', 'GETKEYSINSLOT', slot, 1000);
      await from.command('MIGRATE', HOST, to.port, '', 0, 10_000, 'KEYS', ...keys);
      await midway?.(from);
      for (const node of [to, ...nodes]) await node.command('CLUSTER', 'SETSLOT', slot, 'NODE', toId);
    },
    /** Gives the node that serves `key` a replica, kills it, and promotes the replica. */
    async replaceOwner(key) {
      const old = await ownerOf(key);
      const heir = await startMember();
      nodes.push(heir);
      for (const node of nodes.slice(0, -1)) await heir.command('CLUSTER', 'MEET', HOST, node.port, node.bus);
      await formed();
      await until(async () => heir.command('CLUSTER', 'REPLICATE', await old.command('CLUSTER', 'MYID')));
      await until(() => replicating(heir), 'the replica to catch up');
      await old.kill();
      await heir.command('CLUSTER', 'FAILOVER', 'TAKEOVER');
    },
    wipe: () => Promise.all(nodes.map((node) => node.command('FLUSHALL'))),
    kill: () => each(nodes, 'kill'),
    restart: () => each(nodes, 'restart').then(formed),
    stop: () => each(nodes, 'stop'),
  };
}
