// A single server, which has neither transactions nor change streams.
import { randomUUID } from 'node:crypto';
import dns from 'node:dns';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MongoClient } from 'mongodb';
import mongoose from 'mongoose';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { connect } from '../../src/index.js';
import { endpointOf } from '../../src/stores/mongodb/client.js';
import { Collection } from '../../src/stores/mongodb/collection.js';
import { mongodbStore } from '../../src/stores/mongodb/index.js';
import { Link } from '../../src/stores/mongodb/link.js';
import { startMongodb, withMongodb } from '../servers/mongodb.js';
import { tempFolder, until } from '../servers/process.js';
import { startRelay } from '../servers/relay.js';
import { issue } from '../support/certificates.js';
import { conformance } from '../support/conformance.js';
import { attempt, create, openStore, read, remove, replace } from '../support/open-store.js';
import { scenarios } from '../support/scenarios.js';
import { useServer } from '../support/server.js';

const failure = (code, text) => ({ code: `SOLOIST_${code}`, message: expect.stringContaining(text) });
const both = ({ cert, key }) =>
  join(tempFolder({ pem: readFileSync(key, 'utf8') + readFileSync(cert, 'utf8') }), 'pem');

// It takes plain connections too, so one server does for all.
const server = useServer(async () => {
  const ca = await issue('root');
  const own = await issue('db', { by: ca, name: 'IP:127.0.0.1' });
  const settings = { tlsMode: 'allowTLS', tlsCertificateKeyFile: both(own), tlsCAFile: ca.cert };
  return { ...(await startMongodb({ settings })), ca };
});
const inCollection = (work, url = server.url) => withMongodb(url, (db) => work(db.collection('soloist'), db));
const urlOf = (database) => server.url.replace('/soloist', `/${database}`);

conformance(server, { lacks: ['hints'] });
scenarios(server);

describe('revisions, after the clock was set back', () => {
  const AHEAD = (Date.now() + 86_400_000) * 1000;
  const idsIn = (cluster) => inCollection((all) => all.distinct('_id', { _id: { $regex: `^${cluster}/` } }));
  const plant = (cluster, fields) => inCollection((all) => all.insertOne({ _id: `${cluster}/locks/a`, ...fields }));
  async function liveAndDie(cluster) {
    await plant(cluster, { revision: AHEAD, value: 'v' });
    const store = await openStore(server.url, { cluster });
    const stamp = await attempt(store, replace('locks/a', { version: AHEAD }));
    expect(stamp.revision).toBe(AHEAD + 1);
    expect((await attempt(store, remove('locks/a', stamp))).status).toBe('applied');
    return store;
  }
  const swept = (cluster) => expect.poll(() => idsIn(cluster)).toEqual([`${cluster}/_floor`]);

  test.each(['before', 'after'])('rise across a deletion, %s its remains are removed', async (when) => {
    const cluster = randomUUID();
    const store = await liveAndDie(cluster);
    await (when === 'after' ? swept(cluster) : store.close());
    const again = await attempt(await openStore(server.url, { cluster }), create('locks/a'));
    expect(again.revision).toBe(AHEAD + 2);
  });

  test('rise for a create that was on its way throughout another life of the key', async () => {
    const [cluster, relay] = [randomUUID(), await startRelay(server.port)];
    onTestFinished(relay.stop);
    const slow = await openStore(server.urlVia(relay.port), { cluster, timeoutMs: 50_000 });
    relay.holdRequests();
    const late = attempt(slow, create('locks/a'));
    await liveAndDie(cluster);
    await swept(cluster);
    relay.heal();
    expect((await late).revision).toBe(AHEAD + 2);
  });

  test('rise when the next node to start removes what a dead one left', async () => {
    const cluster = randomUUID();
    await plant(cluster, { lane: `${cluster}//1000000000000000-dead`, at: AHEAD });
    const store = await openStore(server.url, { cluster });
    expect([await store.list('locks'), await store.timerSets()]).toEqual([[], new Map()]);
    await store.openSession({ id: 's', node: 'n' }, 60_000);
    await store.closeSession('s');
    await swept(cluster);
    expect((await attempt(store, create('locks/a'))).revision).toBe(AHEAD + 1);
  });
});

test("users' text that looks like an operator stays text", async () => {
  const store = await openStore(server.url, { cluster: `$${randomUUID()}.x` });
  await store.openSession({ id: 's', node: '$$NOW' }, 60_000);
  await attempt(store, create('jobs/$a.b', '$revision'));
  await store.announce(['$a']);
  expect(await store.listSessions()).toEqual([{ id: 's', node: '$$NOW', expired: false }]);
  expect(await store.list('jobs')).toMatchObject([{ key: 'jobs/$a.b', value: '$revision' }]);
  expect((await store.poll()).expired).toEqual([]);
});

test('no call on timers reads those that it leaves out', async () => {
  const url = urlOf('profiled');
  const store = await openStore(url);
  const timer = (index) => ({
    ...create(`timers/s/${index}`),
    to: { lane: '0123F'[index % 5], at: index % 5 < 4 ? index : 0 },
  });
  for (const first of [0, 500, 1000])
    await store.write(Array.from({ length: 500 }, (_, index) => timer(first + index)));
  await inCollection((_, db) => db.setProfilingLevel('all'), url);
  const lanes = [...'0123'];
  expect((await store.dueTimers({ set: 's', lanes, until: 1000, limit: 5 })).due).toHaveLength(5);
  expect(await store.countTimers({ set: 's', lanes, until: 9 })).toBe(8);
  for (const lane of [undefined, 'F'])
    expect(await store.listTimers({ set: 's', lane, prefix: '', after: '5', limit: 5 })).toHaveLength(5);
  await Promise.all([store.poll(), store.openSession({ id: 's', node: 'n' }, 60_000), store.list('jobs')]);
  const calls = await inCollection(
    (_, db) =>
      db
        .collection('system.profile')
        .find({ keysExamined: { $gte: 0 } })
        .toArray(),
    url,
  );
  expect(calls.length).toBeGreaterThan(6);
  expect(Math.max(...calls.flatMap(({ keysExamined, docsExamined }) => [keysExamined, docsExamined]))).toBeLessThan(30);
  expect(await store.timerSets()).toEqual(new Map([['s', 1500]]));
});

test('timers that change lanes while they are counted are each counted once', async () => {
  const store = await openStore(server.url);
  let counting = true;
  async function move(key, stamp) {
    for (let turn = 0; counting; turn++) {
      stamp = await attempt(store, { ...replace(key, stamp), to: { lane: '0Rf'[turn % 3], at: 0 } });
    }
  }
  const keys = ['a', 'b', 'c'].map((name) => `timers/s/${name}`);
  const stamps = await store.write(keys.map((key) => ({ ...create(key), to: { lane: '1', at: 0 } })));
  const moving = keys.map((key, index) => move(key, stamps[index]));
  const sizes = new Set();
  for (let round = 0; round < 50; round++) sizes.add((await store.timerSets()).get('s'));
  counting = false;
  await Promise.all(moving);
  expect([...sizes]).toEqual([3]);
});

test('a collection that ignores case is refused, and the doctor finds an index that is missing or harmful', async () => {
  const url = urlOf('odd');
  await inCollection((_, db) => db.createCollection('soloist', { collation: { locale: 'en', strength: 1 } }), url);
  await expect(openStore(url)).rejects.toMatchObject(failure('CONFIG', 'has a collation'));
  await inCollection((all) => all.drop(), url);
  const store = await openStore(url);
  await inCollection(
    (all) => all.dropIndexes().then(() => all.createIndex({ expiresAt: 1 }, { expireAfterSeconds: 0 })),
    url,
  );
  const problems = (await store.examine()).filter(({ level }) => level !== 'ok');
  expect(problems.map(({ check }) => check)).toEqual(['index', 'persistence']);
});

/** Switches on one of the server's fail points, and resolves to what switches it off. */
async function failAt(configureFailPoint) {
  const off = () => server.admin({ configureFailPoint, mode: 'off' });
  onTestFinished(off);
  await server.admin({ configureFailPoint, mode: 'alwaysOn' });
  return off;
}

function linkTo(url, timeoutMs) {
  const link = new Link(endpointOf(new MongoClient(url)), timeoutMs);
  onTestFinished(() => link.close());
  return link;
}

describe('a crash undoes nothing that a node knows:', () => {
  test('nothing is acknowledged or read before the journal has it', async () => {
    const store = await until(() => openStore(server.url, { timeoutMs: 1000 }));
    await until(() => store.openSession({ id: 's', node: 'n' }, 60_000));
    await failAt('pauseJournalFlusherBeforeFlush');
    const calls = [store.renewSession('s'), store.declareDead('gone'), read(store, 'locks/a')];
    const [written, ...others] = await Promise.allSettled([attempt(store, create('locks/b')), ...calls]);
    expect(written.value.status).toBe('unknown');
    expect(others.map(({ reason }) => reason?.code)).toEqual(calls.map(() => 'SOLOIST_UNREACHABLE'));
  });

  test('a read is made again if the server may have restarted before the wait for its journal', async () => {
    const [_id, relay] = [randomUUID(), await startRelay(server.port)];
    onTestFinished(relay.stop);
    await inCollection((all) => all.insertOne({ _id }));
    const link = linkTo(server.urlVia(relay.port), 50_000);
    const collection = new Collection(link, { cluster: 'c', create: true });
    const found = await link.call((commands) => {
      // To the client this is a crash that loses the document, just after it was read.
      const write = vi.fn(commands.write).mockImplementationOnce(async (command) => {
        relay.reset();
        await inCollection((all) => all.deleteOne({ _id }));
        return until(() => commands.write(command));
      });
      return collection.findDurable({ ...commands, write }, { filter: { _id } });
    });
    expect(found).toEqual([]);
  });
});

test('calls that were given up keep their turns while their commands are out, so renewals find a connection', async () => {
  const link = linkTo(server.url, 500);
  const ping = vi.fn(({ run }) => run({ ping: 1 }));
  await until(() => link.call(ping));
  let answer;
  const slow = new Promise((resolve) => {
    answer = resolve;
  });
  await Promise.allSettled([1, 2, 3, 4].map(() => link.call(() => slow)));
  ping.mockClear();
  await expect(link.call(ping)).rejects.toMatchObject(failure('UNREACHABLE', 'no answer'));
  expect(ping).not.toHaveBeenCalled();
  await until(() => link.call(ping, true));
  answer();
  await until(() => link.call(ping));
});

test('the first node starts though making the collection takes longer than a call may last', async () => {
  const data = { failCommands: ['createIndexes'], blockConnection: true, blockTimeMS: 3000 };
  await server.admin({ configureFailPoint: 'failCommand', mode: { times: 1 }, data });
  const store = await openStore(urlOf('slow'), { timeoutMs: 2000 });
  expect((await attempt(store, create('locks/a'))).status).toBe('applied');
});

test('a lost index that takes longer to build than a call may last is built all the same', async () => {
  const url = urlOf('restored');
  const store = await openStore(url, { timeoutMs: 1000 });
  await inCollection((all) => all.insertOne({}).then(() => all.dropIndexes()), url);
  const resume = await failAt('hangAfterStartingIndexBuildUnlocked');
  await until(async () => {
    await store.openSession({ id: 's', node: 'n' }, 60_000).catch(() => {});
    return inCollection((all) => all.indexExists('lanes'), url);
  }, 'a build that outlasts its call');
  await resume();
  await until(() => inCollection((all) => all.findOne({}, { hint: 'lanes' }), url), 'the index');
});

test('a process that lives only a moment removes what earlier ones left', async () => {
  const cluster = randomUUID();
  const _id = `${cluster}/locks/a`;
  await inCollection((all) => all.insertOne({ _id, lane: `${cluster}//1000000000000000-dead`, at: 1 }));
  const store = await openStore(server.url, { cluster });
  await store.openSession({ id: 's', node: 'n' }, 60_000);
  await store.close();
  expect(await inCollection((all) => all.findOne({ _id }))).toBeNull();
});

test('a database that the server will not make, or that nobody chose, is a fault of configuration', async () => {
  await openStore(urlOf('cased'));
  await expect(openStore(urlOf('CASED'))).rejects.toMatchObject(failure('CONFIG', 'different case'));
  await expect(openStore(urlOf('x'.repeat(64)))).rejects.toMatchObject(failure('CONFIG', "the database's name"));
  const client = new MongoClient(urlOf(''));
  expect(() => mongodbStore(client)).toThrow('client.db(NAME)');
  expect((await openStore(mongodbStore(client.db('test')))).description).toMatch(/\/test$/);
});

describe("the user's client", () => {
  function clientWith(options) {
    const client = new MongoClient(server.url, options);
    onTestFinished(() => client.close());
    return client;
  }

  test('gives only the way to the server, and stays open', async () => {
    const odd = { writeConcern: { w: 0 }, raw: true, promoteValues: false, timeoutMS: 1, maxPoolSize: 1 };
    const [cluster, client] = [randomUUID(), clientWith({ ...odd, serverApi: { version: '1', strict: true } })];
    const store = await openStore(mongodbStore(client), { cluster });
    const { revision } = await attempt(store, { ...create('timers/s/a'), to: { lane: '0', at: 1 } });
    expect(await read(await openStore(server.url, { cluster }), 'timers/s/a')).toMatchObject({ revision, value: 'v' });
    expect(await store.timerSets()).toEqual(new Map([['s', 1]]));

    const plain = await clientWith().connect();
    const other = await openStore(mongodbStore(plain.db('other')), { cluster });
    expect([other.description, await other.list('timers')]).toEqual([`mongodb://127.0.0.1:${server.port}/other`, []]);
    await other.close();
    expect(await plain.db().command({ ping: 1 })).toEqual({ ok: 1 });
  });

  test("may be Mongoose's", async () => {
    const connection = await mongoose.createConnection(server.url).asPromise();
    onTestFinished(() => connection.close());
    const cluster = randomUUID();
    const nodes = await Promise.all(
      [connection.getClient(), connection.db].map((source) =>
        connect({ store: mongodbStore(source), cluster, ttl: '50s' }),
      ),
    );
    onTestFinished(() => Promise.all(nodes.map((node) => node.close())));
    await nodes[0].withLock('a', async () => expect(await nodes[1].tryLock('a')).toBeUndefined());
    for (const wrong of [connection, mongoose, undefined, server.url, {}]) {
      expect(() => mongodbStore(wrong)).toThrow('not a MongoClient or a Db');
    }
  });
});

describe('URLs', () => {
  test.each([
    ['mongodb://me:hunter2@HOST', 'names no database'],
    ['mongodb://me:hunter2@HOST/?retryWrites=true', 'authSource=admin'],
    ['mongodb://me:hunter2/x@HOST/a', 'percent-encode'],
    ['mongodb://me:hunter2%@HOST/a', 'driver refuses'],
    ['mongodb://me:hunter2@HOST/a.b', 'name is not valid'],
    ['mongodb://me:hunter2@HOST/a?tsl=true', 'driver refuses'],
    ['mongodb+srv://me:hunter2@HOST/a', 'no port'],
    ['mongodb://HOST/a?tls=true&tlsCAFile=hunter2', 'cannot be read (ENOENT)'],
  ])('%s is refused, and its secret kept', async (url, text) => {
    const error = await openStore(url.replace('HOST', `127.0.0.1:${server.port}`)).catch((thrown) => thrown);
    expect(error).toMatchObject(failure('CONFIG', text));
    expect(`${error.stack} ${error.cause}`).not.toContain('hunter2');
  });

  test('mongodb+srv finds its hosts by DNS', async () => {
    onTestFinished(() => vi.restoreAllMocks());
    const answer = async (name, type) => {
      if (name === '_mongodb._tcp.c.soloist.invalid') return [{ name: 'a.soloist.invalid', port: server.port }];
      throw Object.assign(new Error(`query ENOTFOUND ${name}`), {
        code: 'ENOTFOUND',
        syscall: type === 'SRV' ? 'querySrv' : 'queryTxt',
      });
    };
    vi.spyOn(dns.promises, 'resolve').mockImplementation(answer);
    vi.spyOn(dns.promises, 'resolveSrv').mockImplementation((name) => answer(name, 'SRV'));
    vi.spyOn(dns.promises, 'resolveTxt').mockImplementation((name) => answer(name, 'TXT'));
    const { lookup } = dns;
    vi.spyOn(dns, 'lookup').mockImplementation((_, ...rest) => lookup('127.0.0.1', ...rest));
    const store = await openStore('mongodb+srv://c.soloist.invalid/soloist?tls=false');
    expect([store.description, (await attempt(store, create('jobs/a'))).status]).toEqual([
      'mongodb+srv://c.soloist.invalid/soloist',
      'applied',
    ]);
    await expect(openStore('mongodb+srv://d.soloist.invalid/soloist')).rejects.toMatchObject(
      failure('UNREACHABLE', 'SRV and TXT'),
    );
  });

  test('TLS checks both sides, by the URL or by the client, and each fault has its remedy', async () => {
    const identity = both(await issue('app', { by: server.ca, name: 'DNS:app' }));
    const [secure, trust] = [`${server.url}&tls=true`, `&tlsCAFile=${server.ca.cert}`];
    await openStore(`${secure}${trust}&tlsCertificateKeyFile=${identity}`);
    const [cert, ca] = [readFileSync(identity), readFileSync(server.ca.cert)];
    await openStore(mongodbStore(new MongoClient(secure, { ca, cert, key: cert })));
    const refusals = [
      [`${secure}&tlsCertificateKeyFile=${identity}`, 'tlsCAFile=FILE'],
      [secure + trust, 'tlsCertificateKeyFile=FILE'],
    ].map(async ([url, remedy]) => {
      const refusal = () =>
        openStore(url, { timeoutMs: 2000 }).catch((error) => error.message.includes(remedy) || Promise.reject(error));
      expect(await until(refusal)).toBe(true);
    });
    await Promise.all(refusals);
  });
});
