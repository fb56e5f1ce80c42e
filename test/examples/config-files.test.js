// Each kind of file in examples/, run by the command on two real nodes.
import { join } from 'node:path';
import { finished } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { afterEach, describe, expect, test } from 'vitest';
import { startKubernetes } from '../servers/kubernetes.js';
import { launch, tempFolder, until } from '../servers/process.js';
import { useServer } from '../support/server.js';

const root = fileURLToPath(new URL('../..', import.meta.url));
const MAIN = join(root, 'dist/cli/main.js');
const running = [];
afterEach(() => Promise.all(running.splice(0).map((node) => node.stop())));

/** Resolves once both nodes have joined. */
async function twoNodes(args, { store = `sqlite:${join(tempFolder(), 'state.db')}`, cluster = 'default' } = {}) {
  const shared = ['--store', store, '--cluster', cluster];
  const soloist = (...words) => launch(process.execPath, [MAIN, ...words, ...shared], { cwd: root });
  const nodes = ['a', 'b'].map((name) => soloist('run', ...args, '--node', name));
  running.push(...nodes);
  const ask = async (...words) => {
    const command = soloist(...words, '--json');
    await Promise.all([command.exited, finished(command.child.stdout)]);
    return JSON.parse(command.output());
  };
  await until(async () => (await ask('status')).nodes.length === 2, 'two nodes');
  const found = (pattern, among = nodes) =>
    among.flatMap((node) => [...node.output().matchAll(pattern)]).map((m) => m[1]);
  const stop = async (node) => expect(await node.stop('SIGTERM'), node.output()).toEqual({ code: 0, signal: null });
  return { nodes, ask, found, stop };
}

const expectEachOnce = (ids) => expect(ids.toSorted()).toEqual([...new Set(ids)].sort());

test('soloist.yaml: each tick runs once, and the role moves when its leader stops', async () => {
  const { nodes, found, stop } = await twoNodes(['examples/yaml/soloist.yaml']);
  const polls = /polled for (poll@[\w:.-]+)/g;
  const leaders = /bridge led by (\w) with token \d+/g;
  await until(() => found(polls).length >= 2 && found(leaders).length > 0);
  const [first, second] = found(leaders, [nodes[0]]).length > 0 ? nodes : nodes.toReversed();
  await stop(first);
  await until(() => found(leaders, [second]).length > 0 && found(polls, [second]).length > 0);
  await stop(second);
  expectEachOnce(found(polls));
});

test('crontab: commands get their variables and standard input', async () => {
  const { nodes, ask, found, stop } = await twoNodes(['examples/crontab/crontab']);
  await until(async () => (await ask('status')).jobs.length === 3, 'three jobs');
  const { jobs } = await ask('status');
  // A crontab's next tick can be a minute away.
  for (const { name } of jobs) await ask('trigger', name);
  const greetings = /hello from [ab] at \d\d:\d\d:\d\d, for ([\w@:.-]+)/g;
  await until(() => found(greetings).length > 0 && found(/(apples|pears)/g).length >= 2);
  await Promise.all(nodes.map(stop));
  expect(found(/(apples|pears)/g).slice(0, 2)).toEqual(['apples', 'pears']);
  expectEachOnce(found(greetings));
});

test('trpc_go.yaml: a timer with a scheduler runs on one node, and one without on both', async () => {
  const handlers = ['--handlers', 'examples/trpc/handlers.js', '--timezone', 'Asia/Shanghai'];
  const { nodes, found, stop } = await twoNodes(['examples/trpc/trpc_go.yaml', ...handlers]);
  const [settled, refreshed] = [/settled for (\S+)/g, /refreshed for \S+?@([\w:.-]+Z)/g];
  const onBoth = () => found(refreshed, [nodes[0]]).filter((tick) => found(refreshed, [nodes[1]]).includes(tick));
  await until(() => found(settled).length >= 2 && onBoth().length >= 2);
  await Promise.all(nodes.map(stop));
  expectEachOnce(found(settled));
  expect(nodes[0].output()).toContain('Times are read in Asia/Shanghai');
});

describe('on Kubernetes', () => {
  const server = useServer(startKubernetes);

  test('application.yaml: each role is elected in its own namespace, and moves when its leader stops', async () => {
    await server.call('POST', '/api/v1/namespaces', { metadata: { name: 'notifications' } });
    const store = (namespace) => `kubernetes://${namespace}?kubeconfig=${server.kubeconfig()}`;
    const args = ['examples/spring/application.yaml', '--handlers', 'examples/spring/handlers.js'];
    const { nodes, ask, found, stop } = await twoNodes(args, { store: store('notifications') });
    const led = /leading (\w+) with token/g;
    await until(() => new Set(found(led)).size === 2);
    expect((await ask('status')).roles.map(({ name }) => name)).toEqual(['reminders']);
    await stop(nodes[0]);
    await until(() => new Set(found(led, [nodes[1]])).size === 2);
    await stop(nodes[1]);
  });
});
