import pg from 'pg';
import { describe, expect, onTestFinished, test } from 'vitest';
import { channelOf } from '../../src/stores/postgres/hints.js';
import { postgresStore } from '../../src/stores/postgres/index.js';
import { schemaSql } from '../../src/stores/postgres/schema.js';
import { postgresSql, startPostgres } from '../servers/postgres.js';
import { until } from '../servers/process.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore, read, replace } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';
import { crowd, failure, range, sqlChecks, uniqueName, withUser } from './sql-checks.js';

// Defaults that the store must not lean on.
const settings = {
  timezone: 'America/New_York',
  default_transaction_isolation: 'serializable',
  standard_conforming_strings: 'off',
  synchronous_commit: 'off',
  wal_writer_delay: '10s',
  autovacuum: 'off',
};
const server = useServer(() => startPostgres({ settings }));
const sql = (text) => postgresSql(server.url, text);
server.wipe = () => sql('DROP TABLE IF EXISTS soloist_sessions, soloist_records, soloist_counters, soloist_timers');

async function place() {
  const name = uniqueName();
  await sql(`CREATE SCHEMA ${name}`);
  return { name, url: `${server.url}?schema=${name}` };
}

async function database(options = '') {
  const name = uniqueName();
  await sql(`CREATE DATABASE ${name} TEMPLATE template0 ${options}`);
  const url = Object.assign(new URL(server.url), { pathname: name }).href;
  // A backend hands in its statistics as it exits.
  const left = () =>
    until(async () => (await sql(`SELECT FROM pg_stat_activity WHERE datname = '${name}'`)).length === 0);
  return { name, url, left };
}

conformance(server);
scenarios(server);

sqlChecks(server, {
  sql,
  place,
  schemaSql,
  command: (schema) => `soloist sql postgres --schema ${schema}`,
  user: (name) => sql(`CREATE ROLE ${name} LOGIN PASSWORD 'pw'`).then(() => name),
  waiting: 'SELECT FROM pg_locks WHERE NOT granted',
  lock: (table) => `LOCK TABLE ${table}`,
  volatile: 'SET UNLOGGED',
  fill: (table) => `CREATE FUNCTION ${table}_full() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql;
    CREATE TRIGGER no_room BEFORE INSERT ON ${table} FOR EACH ROW EXECUTE FUNCTION ${table}_full()`,
  readOnly: (_, url) => `${url}&options=-c default_transaction_read_only%3Don`,
  zones: ["SET timezone = 'Europe/Berlin'", "SET timezone = 'Pacific/Chatham'"],
  expiryMs: 'extract(epoch FROM expires_at) * 1000',
  pool(url, setup) {
    const { hostname: host, port, username: user, password, searchParams } = new URL(url);
    const pool = new pg.Pool({ host, port, user, password, database: 'postgres', max: 1 });
    if (setup) pool.on('connect', (client) => client.query(setup));
    let borrowed;
    pool.on('release', () => {
      borrowed = undefined;
    });
    onTestFinished(() => Promise.all([borrowed?.release(), pool.end()]));
    return {
      provider: postgresStore(pool, { schema: searchParams.get('schema') }),
      async borrow() {
        borrowed = await pool.connect();
        return borrowed;
      },
    };
  },
});

describe('PostgreSQL', () => {
  test('ten nodes create a missing schema at once, and its name keeps its case', async () => {
    const stores = await Promise.all(range(10, () => openStore(`${server.url}?schema=My-Jobs`, { cluster: 'c' })));
    await attempt(stores[0], create('locks/a'));
    expect(await sql('SELECT name FROM "My-Jobs".soloist_records')).toEqual([{ name: 'locks/a' }]);
    expect(await read(await openStore(server.url, { cluster: 'c' }), 'locks/a')).toBeUndefined();
  });

  test('the first node starts though making the tables takes longer than a call may last', async () => {
    const { url } = await database();
    await postgresSql(
      url,
      `CREATE FUNCTION slow() RETURNS event_trigger AS 'BEGIN PERFORM pg_sleep(1); END' LANGUAGE plpgsql;
      CREATE EVENT TRIGGER slow ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION slow()`,
    );
    const store = await openStore(url, { timeoutMs: 2000 });
    expect((await attempt(store, create('locks/a'))).status).toBe('applied');
  });

  test('the owner of a schema needs no right on the database', async () => {
    const name = uniqueName();
    await sql(`CREATE ROLE ${name} LOGIN PASSWORD 'pw'; CREATE SCHEMA ${name} AUTHORIZATION ${name}`);
    const store = await openStore(`${withUser(server.url, name, 'pw')}?schema=${name}`);
    expect((await attempt(store, create('locks/a'))).status).toBe('applied');
  });

  test('a role that may not notify is told at connect', async () => {
    const { name, url } = await database();
    await postgresSql(
      url,
      `CREATE ROLE ${name} LOGIN PASSWORD 'pw'; GRANT ALL ON SCHEMA public TO ${name};
      REVOKE EXECUTE ON FUNCTION pg_notify FROM PUBLIC`,
    );
    await expect(openStore(withUser(url, name, 'pw'))).rejects.toThrow('lacks EXECUTE on pg_notify.');
    await sql(`REVOKE CONNECT ON DATABASE ${name} FROM PUBLIC`);
    await expect(openStore(withUser(url, name, 'pw'))).rejects.toThrow('Grant this role CONNECT');
  });

  const POLICIES = ['sessions', 'records', 'counters']
    .flatMap((table) => ['SELECT', 'INSERT', 'UPDATE', 'DELETE'].map((command) => [`soloist_${table}`, command]))
    .filter(([table, command]) => table !== 'soloist_counters' || command !== 'DELETE');

  test.each(POLICIES)('row-level security on %s with no policy for %s is told at connect', async (table, command) => {
    const { name, url } = await place();
    const allow = ([on, what]) => `ALTER TABLE ${name}.${on} ENABLE ROW LEVEL SECURITY;
      CREATE POLICY "${what}" ON ${name}.${on} FOR ${what} ${what === 'INSERT' ? 'WITH CHECK' : 'USING'} (true);`;
    const others = POLICIES.filter(([on, what]) => on !== table || what !== command);
    await sql(`${schemaSql({ schema: name })}
      CREATE ROLE ${name} LOGIN PASSWORD 'pw'; GRANT USAGE ON SCHEMA ${name} TO ${name};
      GRANT ALL ON ALL TABLES IN SCHEMA ${name} TO ${name}; ${others.map(allow).join('')}`);
    await expect(openStore(withUser(url, name, 'pw'))).rejects.toMatchObject({
      code: 'SOLOIST_FORBIDDEN',
      message: expect.stringContaining(table),
      remedy: expect.stringContaining('policy'),
    });
    await sql(allow([table, command]));
    const store = await openStore(withUser(url, name, 'pw'));
    expect((await attempt(store, create('locks/a'))).status).toBe('applied');
  });

  test("tables that Supabase's API would serve are warned of, with a cure that works", async () => {
    const { url } = await database();
    await postgresSql(
      url,
      `CREATE ROLE anon; CREATE ROLE authenticated;
      ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO anon, authenticated`,
    );
    const warnings = [];
    const store = await openStore(url, { warn: (message) => warnings.push(message) });
    const exposure = async () => (await store.examine()).find(({ check }) => check === 'exposure');
    expect(warnings).toEqual([expect.stringContaining('Supabase')]);
    expect(await exposure()).toMatchObject({ level: 'warning', message: warnings[0] });
    await postgresSql(url, /REVOKE .*/.exec(warnings[0])[0]);
    expect(await exposure()).toMatchObject({ level: 'ok' });
  });

  test('a commit whose wait for a replica is cancelled does not count', async () => {
    const store = await openStore(server.url);
    const configure = (change) => sql(`ALTER SYSTEM ${change}`).then(() => sql('SELECT pg_reload_conf()'));
    await configure("SET synchronous_standby_names = 'absent'");
    onTestFinished(() => configure('RESET synchronous_standby_names'));
    const cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    // Writes pass until the server has read the new setting.
    const outcome = await until(async () => {
      let done;
      const writing = attempt(store, create(`locks/${uniqueName()}`)).finally(() => {
        done = true;
      });
      const cancelled = await until(async () => ((await sql(cancel)).length > 0 ? 'yes' : done && 'no'));
      return cancelled === 'yes' && writing;
    });
    expect(outcome).toMatchObject({ status: 'unknown', error: { remedy: expect.stringContaining('replica') } });
  });

  test('a database that cannot hold every name is refused', async () => {
    const { url } = await database("ENCODING 'LATIN1'");
    expect(await failure(openStore(url))).toMatchObject({
      code: 'SOLOIST_CONFIG',
      message: expect.stringContaining('LATIN1'),
    });
  });

  test('crossing batches never deadlock', async () => {
    const { name, url, left } = await database();
    const stores = await Promise.all(range(4, () => openStore(url, { cluster: 'c', timeoutMs: 30_000 })));
    await crowd(stores, 40);
    await Promise.all(stores.map((store) => store.close()));
    await left();
    expect(await sql(`SELECT deadlocks::int FROM pg_stat_database WHERE datname = '${name}'`)).toEqual([
      { deadlocks: 0 },
    ]);
  });

  test('replaces stay on their pages and read only their rows, with no statistics to go by', async () => {
    const { url, left } = await database();
    const keys = range(2000, (index) => `jobs/${index}`);
    const value = 'v'.repeat(400);
    async function rounds(count) {
      const store = await openStore(url, { cluster: 'c' });
      for (let at = 0; at < count * keys.length; at += 500) {
        const some = keys.slice(at % keys.length).slice(0, 500);
        const found = await store.get(some);
        await store.write(
          some.map((key, index) => (found[index] ? replace(key, found[index], value) : create(key, value))),
        );
      }
      await store.close();
      await left();
      const [totals] = await postgresSql(
        url,
        `SELECT n_tup_hot_upd::int AS hot, (seq_tup_read + idx_tup_fetch)::int AS rows
        FROM pg_stat_user_tables WHERE relname = 'soloist_records'`,
      );
      return totals;
    }
    const before = await rounds(4);
    const after = await rounds(3);
    expect(after.hot - before.hot).toBeGreaterThan(0.9 * 6000);
    expect(after.rows - before.rows).toBeLessThan(4 * 6000);
  });

  test('a notification that is not a hint only asks for a poll', async () => {
    const store = await openStore(server.url, { cluster: 'noisy' });
    const hints = [];
    await store.watch((hint) => hints.push(hint));
    for (const payload of ['', 'null', '{"keys":[1]}'])
      await sql(`NOTIFY ${channelOf('public', 'noisy')}, '${payload}'`);
    await expect.poll(() => hints).toEqual([{}, {}, {}]);
  });
});
