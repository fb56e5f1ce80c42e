import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import Database from 'libsql';
import { expect, onTestFinished, test } from 'vitest';
import { connectAdmin } from '../../src/index.js';
import { startActiveMq } from '../servers/activemq.js';
import { launch, tempFolder, until } from '../servers/process.js';
import { useServer } from '../support/server.js';

const broker = useServer(startActiveMq);
const cwd = fileURLToPath(new URL('../../examples/activemq', import.meta.url));

function run(...args) {
  const started = launch(process.execPath, args, { cwd });
  onTestFinished(() => started.stop());
  return started;
}

async function publish(first, last) {
  const publisher = run('publish.js', broker.url, String(first), String(last));
  expect(await publisher.exited, publisher.output()).toMatchObject({ code: 0 });
}

test('a leader killed in mid-stream loses no message, and its successor drops the repeat', async () => {
  const folder = tempFolder();
  const [store, orders] = [`sqlite:${join(folder, 'state.db')}`, join(folder, 'orders.db')];
  const flags = ['--broker', broker.url, '--store', store, '--orders', orders, '--ttl', '5s', '--crash-at', 'order-50'];
  const nodes = Array.from({ length: 10 }, (_, n) => run('bridge.js', '--node', `node-${n}`, ...flags));
  const output = () => nodes.map((node) => node.output()).join('');
  const said = (text) => expect.poll(output, { timeout: 60_000 }).toContain(text);
  await said('subscribed');
  const admin = await connectAdmin({ store, cluster: 'orders' });
  onTestFinished(() => admin.close());
  await until(async () => (await admin.status()).roles[0].candidates.length === 10, 'ten candidates', 60_000);

  await publish(1, 100);
  expect(await Promise.race(nodes.map((node) => node.exited))).toMatchObject({ signal: 'SIGKILL' });
  // The dead leader's session has yet to expire, so no one is subscribed to these.
  await publish(101, 150);
  await said('dropped order-50,');
  await publish(151, 200);
  await said('stored order-200');

  const database = new Database(orders);
  onTestFinished(() => database.close());
  database.exec('PRAGMA busy_timeout = 10000');
  const rows = database.prepare('SELECT * FROM orders ORDER BY rowid').all();
  expect(rows.map(({ id }) => id)).toEqual(Array.from({ length: 200 }, (_, n) => `order-${n + 1}`));
  expect(rows[50].node).not.toBe(rows[49].node);
  expect(rows[50].token).toBeGreaterThan(rows[49].token);
  const tokens = output().match(/(?<=subscribed with token )\d+/g);
  expect(new Set(tokens).size).toBe(tokens.length);
  expect(nodes.some((node) => !node.output().includes('subscribed'))).toBe(true);
}, 180_000);
