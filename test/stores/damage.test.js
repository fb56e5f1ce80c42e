// Records and sessions that were written by hand, or by another program.
import { randomUUID } from 'node:crypto';
import Database from 'libsql';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, connectAdmin } from '../../src/index.js';
import { startMongodb, withMongodb } from '../servers/mongodb.js';
import { mysqlSql, startMariadb } from '../servers/mysql.js';
import { postgresSql, startPostgres } from '../servers/postgres.js';
import { startRedis } from '../servers/redis.js';
import { startSqlite } from '../servers/sqlite.js';
import { attempt, create, openStore, read, remove, replace } from '../support/open-store.js';
import { useServer } from '../support/server.js';

const NOT_UTF8 = Buffer.from([0xff, 0xfe, 0x20, 0xc3]);
const REVISIONS = ['0', '-1', '9007199254740993', '9223372036854775807', '-9223372036854775808'];
const ROWS = [...REVISIONS.map((revision) => `${revision}, '{}'`), "7, ''", "7, 'garbage'"];

async function open(server) {
  const cluster = randomUUID();
  return { cluster, store: await openStore(server.url, { cluster }) };
}

/** `plant(cluster, content)` overwrites the record jobs/j, and `misname(cluster)` adds a job whose name is no key. */
function records(server, contents, plant, misname) {
  test.each(contents.map((content) => [content]))('%s is corrupt, and gives way to its version', async (content) => {
    const { cluster, store } = await open(server);
    for (const change of [replace, remove]) {
      await plant(cluster, content);
      const found = await read(store, 'jobs/j');
      expect(() => JSON.parse(found.value)).toThrow(SyntaxError);
      expect(await store.list('jobs')).toEqual([found]);
      const stale = replace('jobs/j', { version: 5 });
      expect(await attempt(store, stale)).toEqual({ status: 'conflict', current: found });
      expect((await attempt(store, change('jobs/j', found))).status).toBe('applied');
      expect((await attempt(store, replace('jobs/j', found, 'late'))).status).toBe('conflict');
      expect((await read(store, 'jobs/j'))?.value).toBe(change === replace ? 'w' : undefined);
    }
    expect((await attempt(store, create('jobs/j'))).revision / 1000).toBeLessThan(Date.now() + 60_000);
  });

  test('prune clears it', async () => {
    const { cluster } = await open(server);
    const node = await connect({ store: server.url, cluster });
    await node.close();
    await plant(cluster, contents[0]);
    const admin = await connectAdmin({ store: server.url, cluster });
    onTestFinished(() => admin.close());
    expect((await admin.prune()).corrupt).toEqual(['jobs/j']);
    expect(await admin.status()).toMatchObject({ jobs: [], corrupt: [] });
  });

  if (!misname) return;
  test('a name that no call can give is not listed', async () => {
    const { cluster, store } = await open(server);
    await misname(cluster);
    expect(await store.list('jobs')).toEqual([]);
    await store.write([create('jobs/\uFFFD'), create('jobs/50%')]);
    expect((await store.list('jobs')).map(({ key }) => key).sort()).toEqual(['jobs/50%', 'jobs/\uFFFD']);
  });
}

/** `plant(cluster, content)` overwrites the latest announcements. */
function announcements(server, contents, plant) {
  test.each(contents.map((content) => [content]))(
    'announcements that hold %s name no keys, and go on',
    async (content) => {
      const { cluster, store } = await open(server);
      const marks = [(await store.poll()).changes];
      await store.announce(['roles/a']);
      marks.push((await store.poll()).changes);
      await plant(cluster, content);
      expect(await store.announcedBetween(...marks)).toBeUndefined();
      await store.announce(['roles/b']);
      expect(await store.announcedBetween(marks[1], (await store.poll()).changes)).toEqual(['roles/b']);
    },
  );
}

describe('Redis', () => {
  const server = useServer(startRedis);
  const set = (cluster, key, ...args) => server.command('HSET', `soloist:{${cluster}}:${key}`, ...args);
  const fields = ['garbage', '', ' ', '{}', '12', '12x {}', '012 {}', '1e3 {}', '12 ', '12 garbage', NOT_UTF8];
  records(
    server,
    [...fields, ...REVISIONS.map((revision) => `${revision} {}`)],
    (cluster, field) => set(cluster, 'records:jobs', 'j', field),
    (cluster) => set(cluster, 'records:jobs', Buffer.from([0xff]), 'garbage'),
  );

  test.each(['garbage', '', NOT_UTF8])('a session or a counter that holds %s stops nothing', async (field) => {
    const { cluster, store } = await open(server);
    await store.openSession({ id: 'real', node: 'n' }, 60_000);
    await set(cluster, 'sessions', 'real', field, 'stray', field);
    await set(cluster, 'state', 'revision', field, 'changes', field, 'sessions', field);
    await server.command('ZADD', `soloist:{${cluster}}:expiries`, 0, NOT_UTF8);
    expect(await store.renewSession('real')).toBe(false);
    const expired = (await store.listSessions()).filter(({ expired }) => expired);
    expect(expired.map(({ id }) => id)).toEqual(['stray']);
    expect([await store.declareDead('real'), await store.declareDead('stray')]).toEqual([false, true]);
    await store.announce([]);
    expect((await store.poll()).expired).toEqual([]);
    expect((await attempt(store, create('jobs/j'))).status).toBe('applied');
  });
});

describe('PostgreSQL', () => {
  const server = useServer(startPostgres);
  const insert = (row) =>
    postgresSql(
      server.url,
      `INSERT INTO soloist_records VALUES (${row})
        ON CONFLICT (cluster, name) DO UPDATE SET revision = excluded.revision, value = excluded.value`,
    );
  records(
    server,
    ROWS,
    (cluster, row) => insert(`'${cluster}', 'jobs/j', ${row}`),
    (cluster) => insert(`'${cluster}', 'jobs/50%', 1, 'garbage'`),
  );
  announcements(server, ROWS, (cluster, row) => insert(`'${cluster}', 'announcements/latest', ${row}`));
});

describe('MariaDB', () => {
  const server = useServer(startMariadb);
  const insert = (row) => mysqlSql(server.url, `REPLACE INTO soloist_records VALUES (${row})`);
  records(
    server,
    [...ROWS, "7, X'fffe'"],
    (cluster, row) => insert(`'${cluster}', 'jobs/j', ${row}`),
    (cluster) => insert(`'${cluster}', CONCAT('jobs/', X'ff'), 1, 'garbage'`),
  );
  announcements(server, [...ROWS, "7, X'fffe'"], (cluster, row) =>
    insert(`'${cluster}', 'announcements/latest', ${row}`),
  );
});

describe('MongoDB', () => {
  const server = useServer(startMongodb);
  const put = (_id, fields) =>
    withMongodb(server.url, (db) => db.collection('soloist').replaceOne({ _id }, fields, { upsert: true }));
  const revisions = [...REVISIONS.map(BigInt), 1.5, Number.NaN, '7', null, [7], { toString: 7 }].map((revision) => ({
    revision,
    value: '{}',
  }));
  records(server, [...revisions, {}, { revision: 7 }, { revision: 7n, value: { a: 1 } }], (cluster, fields) =>
    put(`${cluster}/jobs/j`, fields),
  );
  announcements(server, ['任务', null, 7, ['a']], (cluster, log) =>
    withMongodb(server.url, (db) =>
      db.collection('soloist').updateOne({ _id: `${cluster}/_changes` }, { $set: { log } }),
    ),
  );

  test.each(['garbage', null, 7])('a session or a counter that holds %s stops nothing', async (junk) => {
    const { cluster, store } = await open(server);
    await put(`${cluster}/_session/stray`, { node: junk, ttlMs: junk, expiresAt: junk, mark: junk });
    for (const name of ['_changes', '_floor']) await put(`${cluster}/${name}`, { value: junk, revision: junk });
    expect(await store.renewSession('stray')).toBe(false);
    expect(await store.listSessions()).toMatchObject([{ id: 'stray', expired: true }]);
    await store.announce([]);
    expect((await store.poll()).expired).toEqual(['stray']);
    expect(await store.declareDead('stray')).toBe(true);
    expect((await attempt(store, create('jobs/j'))).revision / 1000).toBeGreaterThan(Date.now() - 60_000);
  });
});

describe('SQLite', () => {
  const server = useServer(startSqlite);
  const blob = (text) => `CAST('${text}' AS BLOB)`;
  const BAD_TEXT = "CAST(X'fffe' AS TEXT)";
  function run(sql) {
    const database = new Database(server.path);
    database.exec(sql);
    database.close();
  }
  const insert = (row) => run(`REPLACE INTO soloist_records VALUES (${row})`);
  records(
    server,
    [...ROWS, "'garbage', '{}'", "1.5, '{}'", "7, X'fffe'", `7, ${BAD_TEXT}`, `${BAD_TEXT}, ''`],
    (cluster, row) => insert(`${blob(cluster)}, ${blob('jobs/j')}, ${row}`),
    (cluster) => insert(`${blob(cluster)}, X'6a6f62732fff', 1, 'garbage'`),
  );
  // The last is cut in the middle of a character.
  const logs = [...ROWS, "7, X'00fffe'", `7, ${BAD_TEXT}`, "7, replace(hex(zeroblob(9000)), '00', '🎻') || 'x'"];
  announcements(server, logs, (cluster, row) => insert(`${blob(cluster)}, ${blob('announcements/latest')}, ${row}`));

  test.each(["'garbage'", "''", BAD_TEXT])('a session or a counter that holds %s stops nothing', async (junk) => {
    const { cluster, store } = await open(server);
    run(`INSERT INTO soloist_sessions VALUES (${blob(cluster)}, 'stray', ${junk}, ${junk}, ${junk});
      UPDATE soloist_clusters SET revision = ${junk}, changes = ${junk} WHERE cluster = ${blob(cluster)}`);
    expect(await store.renewSession('stray')).toBe(false);
    expect(await store.listSessions()).toMatchObject([{ id: 'stray', expired: true }]);
    expect((await store.poll()).expired).toEqual(['stray']);
    expect(await store.declareDead('stray')).toBe(true);
    expect((await attempt(store, create('jobs/j'))).revision / 1000).toBeGreaterThan(Date.now() - 60_000);
  });
});
