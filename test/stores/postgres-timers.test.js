// The table that only timers need, beside tables that the first release made.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { Registry } from 'prom-client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, connectAdmin } from '../../src/index.js';
import { registerMetrics } from '../../src/integrations/prometheus.js';
import { schemaSql } from '../../src/stores/postgres/schema.js';
import { postgresSql, startPostgres } from '../servers/postgres.js';
import { until } from '../servers/process.js';
import { openStore } from '../support/open-store.js';
import { useServer } from '../support/server.js';
import { failure, range, uniqueName, withUser } from './sql-checks.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const server = useServer(() => startPostgres({ settings: { autovacuum: 'off' } }));
const sql = (text) => postgresSql(server.url, text);
const timer = (name, at = 1) => ({ key: `timers/t/${name}`, version: undefined, value: 'v', to: { lane: '0', at } });
const due = (store, limit = 100) => store.dueTimers({ set: 't', lanes: ['0'], until: 10 ** 6, limit });
const statuses = (outcomes) => outcomes.map(({ status }) => status);

async function closing(opening) {
  const opened = await opening;
  onTestFinished(() => opened.close());
  return opened;
}

/** `limited` is the URL of a role with the first release's grants. */
async function released() {
  const name = uniqueName();
  const url = `${server.url}?schema=${name}`;
  await (await connect({ store: url })).close();
  await sql(`CREATE ROLE ${name} LOGIN PASSWORD 'pw';
    GRANT USAGE ON SCHEMA ${name} TO ${name};
    GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA ${name} TO ${name}`);
  const hasTable = async () => (await sql(`SELECT to_regclass('${name}.soloist_timers') AS found`))[0].found !== null;
  return { name, url, limited: withUser(url, name, 'pw'), hasTable };
}

describe.each([
  ['is missing', () => undefined],
  ['is there, with no grant', (name) => sql(schemaSql({ schema: name }))],
])("with the first release's grants, where the timers' table %s", (_, prepare) => {
  test('all but timers work, and status, doctor and prune find no fault', async () => {
    const { name, limited } = await released();
    await prepare(name);
    const errors = [];
    const cluster = await closing(connect({ store: limited }));
    cluster.on('error', (error) => errors.push(error));
    await new Promise((resolve) => cluster.schedule('job', { every: 50 }, resolve));
    expect(await cluster.withLock('lock', {}, () => 'held')).toBe('held');
    const admin = await closing(connectAdmin({ store: limited }));
    expect((await admin.status()).timers).toEqual([]);
    expect((await admin.doctor()).filter(({ level }) => level === 'problem')).toEqual([]);
    await admin.prune();
    expect(errors).toEqual([]);
  });

  test('timers name the command, fail no call that is made beside theirs, and work once its SQL has run', async () => {
    const { name, limited } = await released();
    await prepare(name);
    const refusal = { code: 'SOLOIST_FORBIDDEN', remedy: expect.stringContaining(`sql postgres --schema ${name}`) };
    const store = await openStore(limited, { cluster: 'other' });
    expect(await store.write([timer('a')])).toMatchObject([{ status: 'unknown', error: refusal }]);

    const [errors, ran] = [[], []];
    const cluster = await closing(connect({ store: limited }));
    cluster.on('error', (error) => errors.push(error));
    const timers = cluster.timers('t');
    timers.handle(({ key }) => ran.push(key));
    const [refused, result] = await Promise.all([failure(timers.set('a', { in: 0 })), cluster.once('k', () => 1)]);
    expect([refused, result]).toMatchObject([refusal, 1]);
    expect(await until(() => errors[0])).toMatchObject(refusal);

    await sql(schemaSql({ schema: name }).replace(/^-- (GRANT .* TO) app;$/gm, `$1 ${name};`));
    await timers.set('a', { in: 0 });
    await until(() => ran.length > 0);
    expect(ran).toEqual(['a']);
  });
});

test.each(['SELECT', 'INSERT', 'UPDATE', 'DELETE'])(
  'without %s on the table, no timer is claimed, and doctor says why',
  async (right) => {
    const { name, url, limited } = await released();
    await (await closing(connectAdmin({ store: url }))).timers('t').set('a', { in: 0 });
    await sql(`GRANT ALL ON ${name}.soloist_timers TO ${name}; REVOKE ${right} ON ${name}.soloist_timers FROM ${name}`);
    const [errors, ran] = [[], []];
    const cluster = await closing(connect({ store: limited }));
    cluster.on('error', (error) => errors.push(error));
    await cluster.timers('t').handle(({ key }) => ran.push(key)).ready;
    expect([await until(() => errors[0]), ran]).toMatchObject([{ code: 'SOLOIST_FORBIDDEN' }, []]);
    expect((await cluster.admin.doctor()).filter(({ level }) => level === 'problem')).toMatchObject([
      { check: 'timer-rights', message: expect.stringMatching(/soloist_timers.* Have an administrator/) },
    ]);
  },
);

test('a user who may not read timers still has the rest of the status and the metrics, and no empty export', async () => {
  const { url, limited } = await released();
  const owner = await closing(connect({ store: url }));
  await owner.schedule('job', { cron: '@yearly' }, () => {}).ready;
  await owner.timers('t').set('a', { in: '1d' });
  await owner.timers('t').handle(() => {}).ready;
  const errors = [];
  const cluster = await closing(connect({ store: limited }));
  cluster.on('error', (error) => errors.push(error));
  const timersError = expect.stringContaining('permission denied for table soloist_timers');
  expect(await cluster.admin.status()).toMatchObject({ jobs: [{ name: 'job' }], timers: [], timersError });
  const registry = new Registry();
  registerMetrics(cluster, { registry });
  expect(await registry.metrics()).toMatch(/^soloist_nodes\S* 2$/m);
  expect(errors).toMatchObject([{ message: timersError }]);

  const run = (...args) => spawnSync(process.execPath, [CLI, ...args, '--store', limited], { encoding: 'utf8' });
  expect(run('status')).toMatchObject({ status: 0, stdout: timersError });
  expect(run('timers', 'export')).toMatchObject({ status: 1, stdout: '', stderr: timersError });
  expect(run('timers', 'list')).toMatchObject({ status: 1, stdout: '', stderr: timersError });
});

test('a node that loses a right claims no more timers until it is back', async () => {
  const { name, url, limited } = await released();
  const timers = (await closing(connectAdmin({ store: url }))).timers('t');
  await timers.set('later', { in: '1d' });
  await sql(`GRANT ALL ON ${name}.soloist_timers TO ${name}`);
  const [errors, ran] = [[], []];
  const cluster = await closing(connect({ store: limited }));
  cluster.on('error', ({ message }) => errors.push(message));
  cluster.timers('t').handle(async ({ key }) => {
    ran.push(key);
    if (key === 'a') await sql(`REVOKE DELETE ON ${name}.soloist_timers FROM ${name}`);
  });
  await timers.set('a', { in: 0 });
  await until(() => errors.length > 0);
  await timers.set('b', { in: 0 });
  await until(() => ran.length > 1 || errors.some((message) => message.includes('lacks DELETE')));
  const early = [...ran];
  await sql(`GRANT DELETE ON ${name}.soloist_timers TO ${name}`);
  await until(async () => !(await timers.get('a')) && !(await timers.get('b')));
  expect([early, ran]).toEqual([['a'], ['a', 'b']]);
});

describe('under row-level security', () => {
  const COMMANDS = ['SELECT', 'INSERT', 'UPDATE', 'DELETE'];
  const refusal = { code: 'SOLOIST_FORBIDDEN', remedy: expect.stringContaining('policy') };
  const policy = (name, command, role = name) =>
    `CREATE POLICY "${command} ${role}" ON ${name}.soloist_timers FOR ${command} TO ${role}
      ${command === 'INSERT' ? 'WITH CHECK' : 'USING'} (true);`;
  const enable = (name) => `ALTER TABLE ${name}.soloist_timers ENABLE ROW LEVEL SECURITY;`;

  async function withDueTimer() {
    const { name, url, limited } = await released();
    const timers = (await closing(connectAdmin({ store: url }))).timers('t');
    await timers.set('a', { in: 0 });
    await sql(`GRANT ALL ON ${name}.soloist_timers TO ${name}`);
    const errors = [];
    const cluster = await closing(connect({ store: limited }));
    cluster.on('error', (error) => errors.push(error));
    return { name, timers, cluster, errors, ran: [] };
  }

  test.each(['UPDATE', 'DELETE'])('no timer is claimed until the role has a policy for %s', async (lacking) => {
    const { name, timers, cluster, errors, ran } = await withDueTimer();
    const policies = COMMANDS.map((command) => policy(name, command, command === lacking ? 'pg_monitor' : name));
    await sql(enable(name) + policies.join(''));
    await cluster.timers('t').handle(({ key }) => ran.push(key)).ready;
    await until(() => errors.length + ran.length > 0, 'a refusal', 5000);
    expect([errors[0], ran]).toMatchObject([refusal, []]);
    expect(await cluster.admin.doctor()).toContainEqual(
      expect.objectContaining({ check: 'timer-rights', level: 'problem' }),
    );
    await sql(`GRANT pg_monitor TO ${name}`);
    await until(async () => !(await timers.get('a')));
    expect(ran).toEqual(['a']);
  });

  test('timers that are hidden are not taken for none', async () => {
    const { name, cluster } = await withDueTimer();
    await sql(enable(name));
    expect((await cluster.admin.status()).timersError).toContain('row-level security');
    await expect(cluster.timers('t').list()[Symbol.asyncIterator]().next()).rejects.toMatchObject(refusal);
    await sql(policy(name, 'SELECT'));
    expect((await cluster.admin.status()).timers).toMatchObject([{ name: 't', stored: 1 }]);
  });

  test('a run whose row is hidden meanwhile stores its end once it can, and does not run again', async () => {
    const { name, timers, cluster, errors, ran } = await withDueTimer();
    cluster.timers('t').handle(({ key }) => ran.push(key) === 1 && sql(enable(name)));
    expect(await until(() => errors[0], 'a refusal', 5000)).toMatchObject(refusal);
    await sql(policy(name, 'ALL', 'PUBLIC'));
    await until(async () => !(await timers.get('a')));
    expect(ran).toEqual(['a']);
  });
});

test("another cluster's timers are no problem for doctor, and SELECT is enough for a node's status", async () => {
  const { name, url, limited } = await released();
  await (await closing(connect({ store: url, cluster: 'other' }))).timers('t').set('a', { in: '1d' });
  const plain = await closing(connect({ store: limited }));
  expect((await plain.admin.doctor()).filter(({ level }) => level === 'problem')).toEqual([]);
  await sql(`GRANT SELECT ON ${name}.soloist_timers TO ${name}`);
  const reader = await closing(connect({ store: limited, cluster: 'other' }));
  expect(await reader.admin.status()).toMatchObject({ timers: [{ name: 't', stored: 1 }], timersError: null });
});

test('the sizes of sets stay and go with the timers', async () => {
  const { name, url } = await released();
  await (await openStore(url, { cluster: 'c' })).write([timer('a')]);
  await sql(`DROP TABLE ${name}.soloist_sessions, ${name}.soloist_records, ${name}.soloist_counters`);
  const store = await openStore(url, { cluster: 'c' });
  expect(await store.timerSets()).toEqual(new Map([['t', 1]]));
  await sql(`ALTER TABLE ${name}.soloist_timers RENAME TO kept`);
  expect([await store.timerSets(), statuses(await store.write([timer('a')]))]).toEqual([new Map(), ['applied']]);
});

test('a large batch keeps one connection busy, and leaves the others to other calls', async () => {
  const store = await openStore(server.url, { cluster: 'large' });
  await store.write([timer('first')]);
  const other = new pg.Client(server.url);
  await other.connect();
  onTestFinished(() => other.end());
  await other.query('BEGIN; LOCK TABLE soloist_timers');
  const writing = store.write(range(50, (index) => ({ ...timer(index), value: 'v'.repeat(64_000) })));
  await until(async () => (await other.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount > 0);
  expect(await store.get(['locks/a'])).toEqual([undefined]);
  await other.query('COMMIT');
  expect(statuses(await writing)).toEqual(range(50, () => 'applied'));
});

test('a process that only looks finds no timers and makes no table, until it sets one', async () => {
  const { url, hasTable } = await released();
  const timers = (await closing(connectAdmin({ store: url }))).timers('t');
  expect([await timers.get('a'), await timers.delete('a'), (await timers.list().next()).done]).toEqual([
    undefined,
    false,
    true,
  ]);
  expect(await hasTable()).toBe(false);
  await timers.set('a', { in: '1d' });
  expect(await timers.get('a')).toMatchObject({ state: 'waiting' });
});

test('processes that first use timers at the same moment all succeed, and each timer is stored once', async () => {
  const { url } = await released();
  const stores = await Promise.all(range(8, () => openStore(url, { cluster: 'c' })));
  const use = async (store, index) => {
    if (index % 2) await due(store);
    return statuses(await store.write([timer(index), timer('same')]));
  };
  const all = (await Promise.all(stores.map(use))).flat();
  expect(all.toSorted()).toEqual([...range(9, () => 'applied'), ...range(7, () => 'conflict')]);
  expect([(await due(stores[0])).due.length, await stores[0].timerSets()]).toEqual([9, new Map([['t', 9]])]);
});

test("a table that is made where Supabase's API can reach it is warned of", async () => {
  const { name, url } = await released();
  await sql(`CREATE ROLE anon; GRANT USAGE ON SCHEMA ${name} TO anon;
    ALTER DEFAULT PRIVILEGES IN SCHEMA ${name} GRANT ALL ON TABLES TO anon`);
  const warnings = [];
  const store = await openStore(url, { warn: (message) => warnings.push(message) });
  expect(warnings).toEqual([]);
  await store.write([timer('a')]);
  expect(warnings).toEqual([expect.stringContaining(`REVOKE ALL ON ${name}.soloist_timers`)]);
});

test('clusters whose names run into their entries see only their own timers', async () => {
  const names = ['a', 'a%', 'a%/', 'a/', 'adue/t/0', 'a%/due/t/0/000000000000001/'];
  const stores = await Promise.all(names.map((cluster) => openStore(server.url, { cluster })));
  await Promise.all(stores.map((store, index) => store.write([timer(`é/${index}`)])));
  for (const [index, store] of stores.entries()) {
    expect((await due(store)).due.map(({ key }) => key)).toEqual([`timers/t/é/${index}`]);
  }
});

test.each([["name = name || '-50%'"], ["name = 'backup/t/a'"], ["slot = '0/0000000000000x1'"]])(
  'a row that no claim could move, after SET %s, is not among the due',
  async (change) => {
    const cluster = uniqueName();
    const store = await openStore(server.url, { cluster });
    await store.write([timer('a', 1), timer('b', 200)]);
    await sql(`UPDATE soloist_timers SET ${change} WHERE cluster = '${cluster}' AND name = 'timers/t/a'`);
    expect((await due(store, 1)).due.map(({ key }) => key)).toEqual(['timers/t/b']);
  },
);

test('a row that is renamed or deleted by hand takes its entry with it', async () => {
  const store = await openStore(server.url, { cluster: 'by-hand' });
  await store.write([timer('a'), timer('b')]);
  await sql(`UPDATE soloist_timers SET name = 'timers/t/c' WHERE cluster = 'by-hand' AND name = 'timers/t/a';
    DELETE FROM soloist_timers WHERE cluster = 'by-hand' AND name = 'timers/t/b'`);
  expect((await due(store)).due.map(({ key }) => key)).toEqual(['timers/t/c']);
});

test.each([
  ['no statistics', ''],
  ['statistics from before the cluster came', 'ANALYZE'],
])('with %s, a call reads only the rows that it wants', async (_, analyze) => {
  const name = uniqueName();
  await sql(`CREATE DATABASE ${name}`);
  const url = Object.assign(new URL(server.url), { pathname: name }).href;
  const earlier = await openStore(url, { cluster: 'earlier' });
  await earlier.write([timer('a')]);
  await postgresSql(url, `${analyze}; SELECT`);
  await postgresSql(
    url,
    `INSERT INTO soloist_timers SELECT 'c', 'timers/t/' || n, 1, 'v', '0/' || lpad(n::text, 15, '0')
      FROM generate_series(1, 20000) n`,
  );
  const store = await openStore(url, { cluster: 'c' });
  const { due: found } = await due(store, 10);
  const move = ({ key, record, slot }, index) =>
    index % 2
      ? { key, version: record.version, value: 'w', from: slot, to: { lane: 'R', at: 0 } }
      : { key, version: record.version, from: slot };
  expect(statuses(await store.write(found.map(move)))).toEqual(range(10, () => 'applied'));
  expect(statuses(await store.write([timer('new'), timer(500)]))).toEqual(['applied', 'conflict']);
  expect(await store.listTimers({ set: 't', prefix: '7', limit: 10 })).toHaveLength(10);
  expect(await store.listTimers({ set: 't', lane: 'R', prefix: '', limit: 10 })).toHaveLength(5);
  expect(await store.countTimers({ set: 't', lanes: ['0'], until: 20 })).toBe(11);
  await Promise.all([earlier.close(), store.close()]);
  // A backend hands in its statistics as it exits.
  await until(async () => (await sql(`SELECT FROM pg_stat_activity WHERE datname = '${name}'`)).length === 0);
  const [{ read }] = await postgresSql(
    url,
    `SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid) AS read
      FROM pg_stat_user_tables t WHERE relname = 'soloist_timers'`,
  );
  expect(Number(read)).toBeLessThan(200);
});
