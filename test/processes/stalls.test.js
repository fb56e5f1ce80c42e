// A blocked event loop and an exit, with the real thread. Each store's own part is in support/stall-scenarios.js.
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'libsql';
import { describe, expect, test } from 'vitest';
import { connect } from '../../src/index.js';
import { memoryStore } from '../../src/testing/index.js';
import { isRunning, LIBRARY, sandbox, waitFor } from '../cli/sandbox.js';
import { until } from '../servers/process.js';
import { startRedis } from '../servers/redis.js';
import { startRelay } from '../servers/relay.js';
import { openStore } from '../support/open-store.js';
import { useServer } from '../support/server.js';
import { rival, script } from '../support/stalling.js';

const ttl = 2000;
const LONG = { ttl: '5m', maxStall: '5m' };
const redis = useServer(startRedis);

function start(source, files, url = redis.url) {
  const box = sandbox({ 'a.mjs': source, ...files }, url);
  return { box, a: box.node(['a.mjs']) };
}

const names = async (box) => (await box.status()).nodes.map(({ name }) => name).sort();

test('maxStall is refused for a store with no URL, and when it is no duration', async () => {
  await expect(connect({ store: memoryStore(), maxStall: '1m' })).rejects.toMatchObject({
    code: 'SOLOIST_CONFIG',
    remedy: expect.stringContaining('as a URL'),
  });
  for (const maxStall of ['long', 0, -1, null, Infinity]) {
    await expect(connect({ store: redis.url, maxStall })).rejects.toThrow(/^maxStall: /);
  }
});

describe('a stall', () => {
  test('past maxStall loses the holds, which the first statement knows, and the node heals', async () => {
    const { box, a } = start(
      script(
        { ttl, maxStall: 2500 },
        `const lock = await cluster.lock('l');
        cluster.on('lost', ({ error }) => console.log(error.message)).on('joined', () => cluster.close());
        console.log('blocking');
        block('go');
        console.log('valid', lock.valid);`,
      ),
    );
    await a.says(/blocking/);
    await (await rival(box)).withLock('l', { wait: '30s' }, () => box.touch('go'));
    const { code, stdout } = await a.ended;
    expect(stdout).toMatch(/^blocking\nvalid false\n.*blocked for \ds.* past maxStall, which is 2s500ms/);
    expect(code).toBe(0);
  });

  test.each(['SIGSTOP', 'a cut link'])('is not forgiven %s', async (fault) => {
    const relay = await startRelay(redis.port);
    const box = sandbox(
      {
        'a.mjs': script(
          { ttl, maxStall: '5m', store: redis.urlVia(relay.port) },
          `const lock = await cluster.lock('l');
          cluster.on('lost', ({ error }) => process.exit(console.log(error.message)));
          console.log('blocking');
          block('go');
          console.log('valid', lock.valid);`,
        ),
      },
      redis.url,
    );
    const a = box.node(['a.mjs']);
    await a.says(/blocking/);
    if (fault === 'SIGSTOP') await a.freeze();
    else relay.cut();
    await (await rival(box)).withLock('l', { wait: '30s' }, () => box.touch('go'));
    a.child.kill('SIGCONT');
    // With the link cut, this also shows that an exit does not wait for a silent store.
    expect((await a.ended).stdout).toMatch(/^blocking\nvalid false\n.*not renewed in time\./);
    await relay.stop();
  });

  describe('does not use up the time of a call that has yet to', () => {
    const stall = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1000);

    test('send Redis its script', async () => {
      const store = await openStore(redis.url, { timeoutMs: 500 });
      await store.poll();
      await redis.command('SCRIPT', 'FLUSH');
      const pulse = store.poll();
      stall();
      expect(await pulse).toMatchObject({ expired: [] });
    });

    test("get SQLite's lock", async () => {
      const box = sandbox();
      const [store, other] = [await openStore(box.store, { timeoutMs: 500 }), new Database(box.path('state.db'))];
      other.exec('BEGIN IMMEDIATE');
      const granted = store.openSession({ id: 's', node: 'a' }, ttl);
      await sleep(5);
      stall();
      void sleep(50).then(() => {
        other.exec('ROLLBACK');
        other.close();
      });
      expect(await granted).toBe(ttl);
    });
  });

  test("leaves the node's other jobs to another node, until it is over", async () => {
    const { box, a } = start(
      script(
        { ttl, maxStall: '5m' },
        `cluster.schedule('tick', { every: 200 }, () => {});
        await new Promise((resolve) => cluster.on('runEnded', resolve));
        cluster.on('revoked', () => console.log('revoked'));
        console.log('leading');
        await appeared('stall');
        block('go');`,
      ),
    );
    await a.says(/leading/);
    const b = await rival(box);
    await b.schedule('tick', { every: 200, overlap: 'allow' }, () => {}).ready;
    const lastRunners = async () => (await b.admin.history('tick', { limit: 3 })).map(({ node }) => node).join('');
    box.touch('stall');
    await until(async () => (await lastRunners()) === 'bbb');
    box.touch('go');
    await until(async () => (await b.admin.history('tick', { limit: 8 })).every(({ node }) => node === 'a'));
    expect(a.output()).toBe('leading\n');
    const ids = (await b.admin.history('tick')).map(({ id }) => id);
    expect(new Set(ids).size).toBe(ids.length);
  });

  test('without maxStall is named in the loss, and in the history that another node wrote', async () => {
    const { box, a } = start(
      script(
        { ttl },
        `cluster.schedule('parse', { at: new Date() }, () => {
          console.log('blocking');
          block('go');
        });`,
      ),
    );
    await a.says(/blocking/);
    const b = await rival(box);
    b.schedule('parse', { at: new Date(0) }, () => {});
    const entry = async () => (await b.admin.history('parse'))[0];
    await until(async () => (await entry()).outcome === 'abandoned');
    box.touch('go');
    const told = /event loop was blocked for \d+s\S* during the job "parse"\. Set maxStall/;
    await a.says(told);
    await until(async () => told.test((await entry()).error));
    expect(await entry()).toMatchObject({ outcome: 'abandoned', node: 'a' });
    expect((await b.admin.status()).jobs[0].lastError.message).toMatch(told);
  });
});

test('a run that blocks its node at each attempt is given up at the second, and the history says why', async () => {
  const { box, a } = start(
    script(
      { ttl: 1000 },
      `cluster.on('runEnded', ({ willRetry }) => console.log(willRetry)).on('runFailed', () => cluster.close());
      cluster.schedule('parse', { at: new Date(), onCrash: 'rerun' }, () => void wait(1100));`,
    ),
  );
  expect(await a.ended).toMatchObject({ code: 0, stdout: 'true\nfalse\n' });
  const [last] = await (await box.admin()).history('parse');
  expect(last).toMatchObject({ attempt: 2, error: expect.stringMatching(/"parse"\. Set maxStall.* not run again/) });
});

test('nodes that take turns to be blocked by a run give it up too', async () => {
  const body = `cluster.on('runStarted', () => console.log('started')).on('runFailed', () => console.log('failed'));
    await cluster.schedule('parse', { cron: '0 0 1 1 *', onCrash: 'rerun' }, () => void wait(2500)).ready;
    console.log('ready');`;
  const { box, a } = start(script({ ttl: 1000 }, body), { 'b.mjs': script({ ttl: 1000, node: 'b' }, body) });
  const b = box.node(['b.mjs']);
  await Promise.all([a.says(/ready/), b.says(/ready/)]);
  await (await box.admin()).trigger('parse');
  await until(() => /failed/.test(a.printed.stdout + b.printed.stdout));
  // An attempt may start before the node of the last has woken to say why it was lost.
  expect((a.printed.stdout + b.printed.stdout).match(/started/g).length).toBeLessThan(5);
});

test('when the thread dies, the holds end and the node joins again with another', async () => {
  const { a } = start(
    script(
      LONG,
      `const lock = await cluster.lock('l');
      const joined = new Promise((resolve) => cluster.on('joined', resolve));
      cluster.on('error', () => {});
      await threads[0].terminate();
      console.log(lock.valid, lock.signal.reason.message);
      await joined;
      console.log(threads.length, await cluster.withLock('m', ({ valid }) => valid));
      await cluster.close();`,
      "const threads = []; process.on('worker', (thread) => threads.push(thread));",
    ),
  );
  expect(await a.ended).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^false .*thread.*ended.*\n2 true\n$/),
  });
});

test('the thread starts from CommonJS too', async () => {
  const box = sandbox({}, redis.url);
  const source = `require(${JSON.stringify(new URL('cjs/index.js', LIBRARY).pathname)})
    .connect({ cluster: process.env.SOLOIST_CLUSTER, ...${JSON.stringify(LONG)} }).then(() => process.exit(3))`;
  expect(await box.node(['-e', source]).ended).toEqual({ code: 3, stdout: '', stderr: '' });
  expect(await names(box)).toEqual([]);
});

describe('an exit', () => {
  const LISTENS = "process.on('exit', () => { console.log('exiting', lock.valid); block('go'); });";

  test('ends the session only after a listener that was added later has run', async () => {
    const { box, a } = start(
      script(LONG, `const lock = await cluster.lock('l'); ${LISTENS} setImmediate(process.exit);`),
    );
    await a.says(/exiting true/);
    expect(await names(box)).toEqual(['a']);
    box.touch('go');
    await a.ended;
    expect(await names(box)).toEqual([]);
  });

  test('ends it after the death, if a listener has yet to run', async () => {
    const { box, a } = start(script(LONG, `const lock = await cluster.lock('l'); ${LISTENS} process.exit();`));
    await a.says(/exiting false/);
    expect(await names(box)).toEqual(['a']);
    box.touch('go');
    await until(async () => (await names(box)).length === 0);
  });

  test.each(['before', 'after'])('does not end it beside a worker that was started %s it joined', async (when) => {
    // A worker cannot be stopped inside a native call, so this one holds the process up.
    const work = `require('node:child_process').execSync(${JSON.stringify(`echo >> working; ${waitFor('go')}`)})`;
    const starts = `new (await import('node:worker_threads')).Worker(${JSON.stringify(work)}, { eval: true });`;
    const exits =
      "await appeared('working'); process.on('exit', () => console.log('exiting')); setImmediate(process.exit);";
    const { box, a } = start(when === 'before' ? script(LONG, exits, starts) : script(LONG, starts + exits));
    await a.says(/exiting/);
    await box.run(['lock', 'y', '--', 'true']);
    expect([await names(box), isRunning(a.child.pid)]).toEqual([['a'], true]);
    box.touch('go');
    await until(async () => (await names(box)).length === 0);
  });

  test('leaves it to expire while a child process of the application runs', async () => {
    const starts = `(await import('node:child_process')).spawn('sh', ['-c', ${JSON.stringify(waitFor('go'))}]);`;
    const { box, a } = start(script(LONG, `${starts} process.exit();`));
    await a.exited;
    await box.run(['lock', 'y', '--', 'true']);
    expect(await names(box)).toEqual(['a']);
    box.touch('go');
  });

  test('is not an `exit` event that some library emits', async () => {
    const { box, a } = start(script(LONG, "process.emit('exit', 0); console.log('emitted'); block('go');"));
    await a.says(/emitted/);
    expect(await names(box)).toEqual(['a']);
  });

  test('of a worker that holds the node is not the death of the process', async () => {
    const main = `import { Worker } from 'node:worker_threads';
      new Worker('./node.mjs').on('exit', () => console.log('exited'));
      setInterval(() => {}, 1000);`;
    const { box, a } = start(main, { 'node.mjs': script(LONG, 'process.exit();') });
    await a.says(/exited/);
    expect(await names(box)).toEqual(['a']);
  });

  test('ends the sessions of several clusters, each with a thread', async () => {
    const second = `await connect({ cluster: process.env.SOLOIST_CLUSTER, node: 'b', ...${JSON.stringify(LONG)} });`;
    const { box, a } = start(script(LONG, `${second} process.exit();`));
    await a.exited;
    expect(await names(box)).toEqual([]);
  });

  test('is not an uncaught exception that a handler survives', async () => {
    const { box, a } = start(
      script(
        LONG,
        `const lock = await cluster.lock('l');
        process.on('uncaughtException', () => setImmediate(() => console.log('survived', lock.valid)));
        setImmediate(() => { throw new Error('a fault'); });`,
      ),
    );
    await a.says(/survived true/);
    expect(await names(box)).toEqual(['a']);
  });

  test('without maxStall leaves the session to expire', async () => {
    const { box, a } = start(script({ ttl: '5m' }, 'process.exit();'));
    await a.ended;
    expect(await names(box)).toEqual(['a']);
  });
});

describe('the commands of a file', () => {
  function startFile(options, then) {
    const source = script(options, '').replace(
      /const cluster = await[\s\S]*/,
      `const { loadConfig, startConfig } = await import('${new URL('config/index.js', LIBRARY)}');
      await startConfig(await loadConfig('soloist.yaml'), { overrides: { cluster: process.env.SOLOIST_CLUSTER } });
      await appeared('pids');
      ${then}`,
    );
    const roles = { r: { command: 'echo $$ $PPID >> pids; exec sleep 100' } };
    return start(source, { 'soloist.yaml': JSON.stringify({ ...options, node: 'a', roles }) });
  }
  const pidsOf = async (box) => (await box.written('pids'))[0].split(' ').map(Number);

  test('outlive a stall of their node, and are killed past maxStall', async () => {
    const { box, a } = startFile({ ttl, maxStall: 3 * ttl }, "console.log('blocking'); block('go');");
    const [command] = await pidsOf(box);
    await a.says(/blocking/);
    const role = (await rival(box)).role('r');
    const overlapped = new Promise((resolve) => role.on('granted', () => resolve(isRunning(command))));
    await sleep(1.3 * ttl);
    expect(isRunning(command)).toBe(true);
    expect(await overlapped).toBe(false);
  });

  test('are gone before an exit ends the session', async () => {
    const { box, a } = startFile(LONG, "await appeared('go'); process.exit();");
    const [command, watchdog] = await pidsOf(box);
    process.kill(watchdog, 'SIGSTOP');
    try {
      box.touch('go');
      await a.exited;
      expect([await names(box), isRunning(command)]).toEqual([['a'], true]);
    } finally {
      process.kill(watchdog, 'SIGCONT');
    }
    await until(async () => (await names(box)).length === 0);
    expect(isRunning(command)).toBe(false);
  });
});
