import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { postgresSql, startPgBouncer } from '../servers/postgres.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';
import { failure, range, whileLocked, withUser } from './sql-checks.js';

const server = useServer(startPgBouncer);

conformance(server, { lacks: ['hints', 'wipe'] });
scenarios(server);

test('a node behind the pooler does not listen, and leaves no state on the connections that it shares', async () => {
  const store = await openStore(server.url);
  expect(store.watch).toBeUndefined();
  await Promise.all(range(16, (index) => attempt(store, create(`locks/${index}`))));
  const state =
    "SELECT current_setting('lock_timeout') || current_setting('statement_timeout') AS timeout, (SELECT count(*)::int FROM pg_listening_channels()) AS channels";
  for (let turn = 0; turn < 8; turn++)
    expect(await postgresSql(server.url, state)).toEqual([{ timeout: '00', channels: 0 }]);
});

test('what it announces reaches a node that is connected directly', async () => {
  const [pooled, direct] = await Promise.all(
    [server, server.direct].map(({ url }) => openStore(url, { cluster: 'mixed' })),
  );
  const hints = [];
  await direct.watch((hint) => hints.push(hint.keys));
  await pooled.announce(['roles/a']);
  await expect.poll(() => hints).toEqual([['roles/a']]);
});

test('direct nodes keep their announcements only once a pooled one has announced', async () => {
  const [pooled, direct] = await Promise.all(
    [server, server.direct].map(({ url }) => openStore(url, { cluster: 'partly pooled' })),
  );
  await direct.announce(['roles/a']);
  expect(await direct.list('announcements')).toEqual([]);
  const from = (await pooled.poll()).changes;
  await pooled.announce(['roles/b']);
  const keys = range(30, (index) => `locks/${index}`);
  await Promise.all(keys.map((key, index) => (index % 3 ? direct : pooled).announce([key])));
  const named = await pooled.announcedBetween(from, (await pooled.poll()).changes);
  expect(named?.sort()).toEqual([...keys, 'roles/b'].sort());
});

test('with a table left locked, the server behind the pooler gives up too', async () => {
  const store = await openStore(server.url, { timeoutMs: 2000 });
  const holder = new pg.Client(server.direct.url);
  await holder.connect();
  onTestFinished(() => holder.end());
  await holder.query('BEGIN; LOCK TABLE soloist_records');
  const waiting = async () => (await postgresSql(server.direct.url, 'SELECT FROM pg_locks WHERE NOT granted')).length;
  expect(await whileLocked(store, 2000, waiting)).toContainEqual(expect.stringContaining('has locked the table'));
});

test("the pooler's refusal of a password is FORBIDDEN", async () => {
  expect((await failure(openStore(withUser(server.url, 'soloist', 'wrong')))).code).toBe('SOLOIST_FORBIDDEN');
});
