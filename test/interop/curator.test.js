import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { curatorElection, curatorMutex } from '../../src/interop/curator/index.js';
import { parseAddress } from '../../src/stores/zookeeper/address.js';
import { Client, ensembleAt } from '../../src/stores/zookeeper/client.js';
import { loadCodec, MODE, OP, op } from '../../src/stores/zookeeper/codec.js';
import { Link } from '../../src/stores/zookeeper/link.js';
import { launch, tempFolder, until } from '../servers/process.js';
import { startRelay } from '../servers/relay.js';
import { curatorClassPath, findJava, SMALL_JVM, startZooKeeper } from '../servers/zookeeper.js';
import { useServer } from '../support/server.js';
import { commonChecks } from './common-checks.js';

const server = useServer(async () => {
  const classes = tempFolder();
  const source = join(import.meta.dirname, 'CuratorPeer.java');
  execFileSync(findJava('javac'), ['-proc:none', '-cp', curatorClassPath(), '-d', classes, source], { stdio: 'pipe' });
  return { ...(await startZooKeeper()), classPath: classes + delimiter + curatorClassPath() };
});

const newPath = () => `/${randomUUID()}/leader`;

async function open(make, options) {
  const opened = await make({ url: server.url, shutdownTimeout: 0, ...options });
  onTestFinished(() => opened.close());
  return opened;
}

async function relayed() {
  const relay = await startRelay(server.port);
  onTestFinished(relay.stop);
  return [relay, server.urlVia(relay.port)];
}

/** Changes znodes, as an operator would. */
async function byHand(steps) {
  const client = new Client(ensembleAt(parseAddress(server.url), await loadCodec(), 20_000), {
    sessionTimeoutMs: 30_000,
  });
  await client.run(steps).finally(() => client.close());
}

commonChecks({
  url: () => `curator+${server.url}?recipe=latch`,
  async guard(name, handler) {
    const election = await curatorElection({ url: server.url, path: `/${name}`, recipe: 'latch', ttl: '10s' });
    return [election, election.guard({}, handler)];
  },
  lose: (name) => byHand(async (link) => link.transact([op.remove(`/${name}/${await link.children(`/${name}`)}`)])),
  token: /^[1-9]\d*$/,
});

test('a holder gives way when the other recipe joins its path', async () => {
  const path = newPath();
  const lock = await (await open(curatorMutex, { path, ttl: '6s' })).lock();
  await byHand((link) => link.transact([op.create(`${path}/_c_java-latch-0000000001`, 'java', MODE.persistent)]));
  await expect.poll(() => lock.signal.reason?.message).toContain('another recipe');
  expect(lock.valid).toBe(false);
});

test.each(['selector', 'latch', 'mutex'])(
  '%s: Java and Node take turns, and succeed a killed holder',
  async (recipe) => {
    const folder = tempFolder({ log: '' });
    const log = () => readFileSync(join(folder, 'log'), 'utf8').trim().split('\n');
    const path = newPath();
    const commands = {
      java: [findJava(), ...SMALL_JVM, '-cp', server.classPath, 'CuratorPeer'],
      node: [process.execPath, join(import.meta.dirname, 'curator-peer.js')],
    };
    const start = (side) => {
      const [command, ...args] = commands[side];
      const peer = launch(command, [...args, `127.0.0.1:${server.port}`, path, recipe, folder]);
      onTestFinished(() => peer.stop());
      return peer;
    };
    const peers = { java: start('java'), node: start('node') };
    const onlooker = await open(curatorElection, { path, recipe: recipe === 'latch' ? 'latch' : 'selector' });
    await until(() => log().join().split('-java,+node,-node,+java').length > 4, 'turns');

    for (const [victim, heir] of [
      ['node', 'java'],
      ['java', 'node'],
    ]) {
      const stay = join(folder, `stay-${victim}`);
      writeFileSync(stay, '');
      await until(() => log().at(-1) === `=${victim}`, `${victim} to stay`);
      await until(async () => (await onlooker.participants()).length === 2, 'a queue');
      if (recipe !== 'mutex') expect(await onlooker.participants()).toEqual([victim, heir]);
      expect(log().at(-1)).toBe(`=${victim}`);
      const killedAt = log().length;
      await peers[victim].stop();
      rmSync(stay);
      await until(() => log().includes(`+${heir}`, killedAt), `${heir} to take over`);
      if (victim === 'node') {
        peers.node = start('node');
        await until(() => log().includes('+node', killedAt), 'node to return');
      }
    }
    expect(
      log()
        .join('')
        .replace(/\+(java|node)[-=]\1/g, ''),
    ).toMatch(/^(\+node)?$/);
  },
);

test('a path that holds the other recipe is refused', async () => {
  const path = newPath();
  await (await open(curatorMutex, { path })).lock();
  await expect(open(curatorElection, { path, recipe: 'latch' })).rejects.toMatchObject({ code: 'SOLOIST_CONFIG' });
});

test('a mutex is busy while held, leaves no waiter behind, and gives rising tokens', async () => {
  const path = newPath();
  const [a, b] = [await open(curatorMutex, { path }), await open(curatorMutex, { path })];
  const first = await a.lock();
  expect(await a.tryLock()).toBeUndefined();
  await expect(b.lock({ wait: 50 })).rejects.toMatchObject({ code: 'SOLOIST_BUSY' });
  await expect(b.lock({ signal: AbortSignal.timeout(50) })).rejects.toMatchObject({ name: 'TimeoutError' });
  await first.release();
  expect(first.valid).toBe(false);
  expect(await b.withLock({}, (lock) => lock.token)).toBeGreaterThan(first.token);
  await expect(a.withLock({}, () => Promise.reject(new RangeError('own')))).rejects.toThrow(RangeError);
});

test('a node whose creation lost its reply is found again, and not made twice', async () => {
  const path = newPath();
  const onlooker = await open(curatorElection, { path });
  const held = await (await open(curatorMutex, { path, id: 'a' })).lock();
  const mutex = await open(curatorMutex, { path, id: 'b', ttl: '60s' });
  const { transact } = Link.prototype;
  let lost = false;
  const spy = vi.spyOn(Link.prototype, 'transact').mockImplementation(async function (ops) {
    const results = await transact.call(this, ops);
    if (lost || ops[0].type !== OP.create) return results;
    lost = true;
    this.break(new Error('the reply was lost'));
    throw this.broken;
  });
  onTestFinished(() => spy.mockRestore());
  const waiting = mutex.lock({ wait: '20s' });
  await until(() => lost);
  await held.release();
  const lock = await waiting;
  expect(await onlooker.participants()).toEqual(['b']);
  await lock.release();
  expect(await onlooker.leader()).toBeUndefined();
});

test('a leader that is cut off is told before its successor starts, and queues again', async () => {
  const path = newPath();
  const [relay, url] = await relayed();
  const terms = [];
  const election = await open(curatorElection, { url, path, ttl: '4s' });
  election.lead((term) => {
    terms.push(term);
    return once(term.signal, 'abort');
  });
  await until(() => terms.length > 0);
  relay.cut();
  const lock = await (await open(curatorMutex, { path })).lock();
  expect(terms.map(({ signal }) => signal.reason?.code)).toEqual(terms.map(() => 'SOLOIST_LOST'));
  relay.heal();
  await lock.release();
  await until(() => terms.at(-1).token > lock.token);
});

test('closing keeps the hold until the work has ended', async () => {
  const path = newPath();
  const [a, b] = [await open(curatorMutex, { path, shutdownTimeout: '30s' }), await open(curatorMutex, { path })];
  const lock = await a.lock();
  const closing = a.close();
  await until(() => lock.signal.aborted);
  expect(await b.tryLock()).toBeUndefined();
  await lock.release();
  await closing;
  expect((await b.tryLock()).valid).toBe(true);
});
