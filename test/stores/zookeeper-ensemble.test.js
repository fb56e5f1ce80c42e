import { expect, test } from 'vitest';
import { until } from '../servers/process.js';
import { startZooKeeperEnsemble } from '../servers/zookeeper.js';
import { attempt, create, openStore, read, replace } from '../support/open-store.js';
import { useServer } from '../support/server.js';

const server = useServer(startZooKeeperEnsemble);

test('a read on one server sees the write just acknowledged by another', async () => {
  const open = ({ port }) => openStore(`zookeeper://127.0.0.1:${port}`, { cluster: 'fresh' });
  const stores = await Promise.all(server.members.map(open));
  let last = await attempt(stores[0], create('jobs/a'));
  for (let turn = 0; turn < 150; turn++) {
    last = await attempt(stores[turn % 3], replace('jobs/a', last));
    expect((await read(stores[(turn + 1) % 3], 'jobs/a')).revision).toBe(last.revision);
  }
});

test("sessions last and revisions rise through the death of the ensemble's leader", async () => {
  const store = await openStore(server.url);
  await store.openSession({ id: 's', node: 'n' }, 60_000);
  const before = await attempt(store, create('roles/a'));
  const modes = await Promise.all(server.members.map((member) => member.mode()));
  await server.members[modes.indexOf('leader')].kill();
  await until(() => store.renewSession('s'));
  const after = await until(async () => {
    const outcome = await attempt(store, replace('roles/a', await read(store, 'roles/a')));
    return outcome.status === 'applied' && outcome;
  });
  expect(after.revision).toBeGreaterThan(before.revision);
  expect(Number.isSafeInteger(after.revision)).toBe(true);
});
