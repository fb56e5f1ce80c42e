// Each store's contents in the store's own form, read and written without the product.
// `endSessions` stands for the death of the nodes that made a fixture, whose ttl is too long to wait for.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import Database from 'libsql';
import mysql from 'mysql2';
import zookeeper from 'node-zookeeper-client';
import { startKubernetes } from '../servers/kubernetes.js';
import { mysqlSql, startMysql } from '../servers/mysql.js';
import { postgresSql, startPostgres } from '../servers/postgres.js';
import { startRedis } from '../servers/redis.js';
import { startSqlite } from '../servers/sqlite.js';
import { startZooKeeper } from '../servers/zookeeper.js';

const END_SESSIONS = 'DELETE FROM soloist_sessions';
const output = (command, ...args) => execFileSync(command, args, { encoding: 'utf8' });
const toLines = (items) => items.map((item) => `${JSON.stringify(item)}\n`).join('');
const fromLines = (text) =>
  text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));

/** A restored copy starts its counter again, where the server that made the fixture would have gone on. */
async function advanceTo(revision, write) {
  for (let count = 0; count <= revision; count++) if ((await write(count)) >= revision) return;
}

function sqliteSql({ path }, sql) {
  mkdirSync(dirname(path), { recursive: true });
  const database = new Database(path, { timeout: 30_000 });
  database.exec(sql);
  database.close();
}

async function withZooKeeper({ port }, steps) {
  const client = zookeeper.createClient(`127.0.0.1:${port}`);
  await new Promise((resolve) => client.once('connected', resolve).connect());
  try {
    return await steps((method, ...args) => promisify(client[method]).apply(client, args));
  } finally {
    client.close();
  }
}

async function znodes(call, path) {
  const { mzxid, ephemeralOwner } = await call('exists', path);
  const data = (await call('getData', path))?.toString() ?? '';
  const found = [{ path, data, mzxid: Number(mzxid.readBigInt64BE()), ephemeral: ephemeralOwner.some(Boolean) }];
  for (const child of (await call('getChildren', path)).sort()) found.push(...(await znodes(call, `${path}/${child}`)));
  return found;
}

const kubernetes = (resource, of) => ({
  file: `kubernetes-${resource}.jsonl`,
  start: startKubernetes,
  url: (server) => of(server).url,
  async dump(server) {
    const { items } = await server.call('GET', `${of(server).objectsPath}?labelSelector=soloist/kind`);
    return toLines(items.map(({ metadata: { managedFields, ...metadata }, ...rest }) => ({ metadata, ...rest })));
  },
  async load(server, text) {
    const { objectsPath, namespace } = of(server);
    const objects = fromLines(text);
    await advanceTo(Math.max(...objects.map(({ metadata }) => metadata.resourceVersion)), async (count) => {
      const patch = { metadata: { annotations: { count: String(count) } } };
      return Number((await server.call('PATCH', `/api/v1/namespaces/${namespace}`, patch)).metadata.resourceVersion);
    });
    for (const { metadata, ...rest } of objects) {
      const { name, labels, annotations } = metadata;
      await server.call('POST', objectsPath, { metadata: { name, labels, annotations }, ...rest });
    }
  },
  endSessions: (server) => server.call('DELETE', `${of(server).objectsPath}?labelSelector=soloist/kind%3Dnode-session`),
});

export const RAW = {
  sqlite: {
    file: 'sqlite.sql',
    start: startSqlite,
    dump: ({ path }) => output('sqlite3', path, '.dump'),
    load: sqliteSql,
    endSessions: (server) => sqliteSql(server, END_SESSIONS),
  },
  postgres: {
    file: 'postgres.sql',
    start: startPostgres,
    // Without comments, psql's own commands, and settings that only some versions have.
    dump: ({ url }) => output('pg_dump', '--inserts', '--no-owner', url).replace(/^(--.*|\\.*|SET .*|)\n/gm, ''),
    load: ({ url }, text) => postgresSql(url, text),
    endSessions: ({ url }) => postgresSql(url, END_SESSIONS),
  },
  mysql: {
    file: 'mysql.sql',
    start: startMysql,
    async dump({ url }) {
      const statements = [];
      for (const [table] of (await mysqlSql(url, 'SHOW TABLES')).map(Object.values)) {
        statements.push((await mysqlSql(url, 'SHOW CREATE TABLE ??', [table]))[0]['Create Table']);
        for (const row of await mysqlSql(url, 'SELECT * FROM ??', [table])) {
          const values = Object.values(row).map((value) => (Buffer.isBuffer(value) ? value.toString() : value));
          statements.push(mysql.format('INSERT INTO ?? VALUES (?)', [table, values]));
        }
      }
      return statements.map((statement) => `${statement};\n`).join('');
    },
    load: ({ url }, text) => mysqlSql(url, text),
    endSessions: ({ url }) => mysqlSql(url, END_SESSIONS),
  },
  redis: {
    file: 'redis.jsonl',
    start: startRedis,
    async dump({ command }) {
      const commands = [];
      for (const key of (await command('KEYS', '*')).sort()) {
        const hash = (await command('TYPE', key)) === 'hash';
        const flat = await (hash ? command('HSCAN', key, 0, 'COUNT', 1000) : command('ZSCAN', key, 0, 'COUNT', 1000));
        for (const pairs = flat[1]; pairs.length > 0; ) {
          const [name, value] = pairs.splice(0, 2);
          commands.push(hash ? ['HSET', key, name, value] : ['ZADD', key, value, name]);
        }
      }
      return toLines(commands);
    },
    async load({ command }, text) {
      for (const args of fromLines(text)) await command(...args);
    },
    endSessions: async ({ command }) =>
      command('DEL', ...(await command('KEYS', '*:sessions')), ...(await command('KEYS', '*:expiries'))),
  },
  zookeeper: {
    file: 'zookeeper.jsonl',
    start: startZooKeeper,
    dump: (server) => withZooKeeper(server, async (call) => toLines(await znodes(call, '/soloist'))),
    // Ephemeral znodes are made as lasting ones, which `endSessions` removes.
    load: (server, text) =>
      withZooKeeper(server, async (call) => {
        const nodes = fromLines(text);
        await advanceTo(Math.max(...nodes.map(({ mzxid }) => mzxid)), async () =>
          Number((await call('setData', '/', Buffer.alloc(1))).mzxid.readBigInt64BE()),
        );
        for (const { path, data } of nodes) await call('create', path, Buffer.from(data));
      }),
    endSessions: (server) =>
      withZooKeeper(server, async (call) => {
        const sessions = (await znodes(call, '/soloist')).filter(({ path }) => /\/(alive|sessions)\//.test(path));
        for (const { path } of sessions) await call('remove', path);
      }),
  },
  'kubernetes-leases': kubernetes('leases', (server) => server),
  'kubernetes-configmaps': kubernetes('configmaps', (server) => server.configmap),
};

export const KINDS = [...new Set(Object.keys(RAW).map((name) => name.split('-')[0]))];
/** The fixtures that share one server. */
export const layoutsOf = (kind) => Object.keys(RAW).filter((name) => name.split('-')[0] === kind);
