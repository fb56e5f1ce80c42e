import { describe, expect, test } from 'vitest';
import { aborted, down, never, START } from '../../support/world.js';
import { jobWorld } from './support.js';

const fail = () => Promise.reject(new Error('no'));

/** Gathers one event from all of a world's nodes. */
function listening(event) {
  const world = jobWorld();
  const { join } = world;
  world.told = [];
  world.join = async (name, options) => {
    const node = await join(name, options);
    return node.on('runEnded', () => {}).on(event, (value) => world.told.push({ to: name, ...value }));
  };
  return world;
}

/** The first write that holds `text` gets no reply, and neither does any call until `heal`. */
function loseReply(node, text, { lands }) {
  node.link.intercept = async (operation, [writes], send) => {
    if (operation !== 'write' || !writes.some(({ value }) => value?.includes(text))) return send();
    node.cut();
    node.lostReply = true;
    if (lands) await send();
    throw down();
  };
}

describe('runFailed', () => {
  test('is emitted once, after the last attempt, with the error and the output', async () => {
    const world = listening('runFailed');
    const handler = (run) => {
      run.report({ exitCode: 3, output: `try ${run.attempt}` });
      return fail();
    };
    const retries = [];
    for (const name of ['a', 'b']) {
      const node = await world.start(name, { every: '1m', retry: 2, strategy: 'race' }, handler);
      node.on('runEnded', ({ attempt, willRetry }) => retries.push([attempt, willRetry]));
    }
    await world.advance('70s');
    expect(retries.map(String)).toEqual(['1,true', '2,true', '3,false']);
    const { id, node } = world.runs[2];
    expect(world.told).toMatchObject([
      { job: 'j', id, node, attempt: 3, outcome: 'failed', error: 'no', exitCode: 3, output: 'try 3' },
    ]);
  });

  test.each([
    ['a timeout', { timeout: '1s' }, aborted, ['timed-out']],
    ['a retry that succeeds', { retry: 1 }, (run) => run.attempt === 1 && fail(), []],
    ['a run that a later tick replaces', { overlap: 'replace' }, aborted, []],
    [
      'a retry that a later tick replaces',
      { overlap: 'replace', retry: { attempts: 2, backoff: '1m' } },
      fail,
      ['failed', 'failed'],
    ],
  ])('for %s', async (_, options, handler, outcomes) => {
    const world = listening('runFailed');
    await world.start('a', { every: '10s', ...options }, handler);
    await world.advance(options.overlap ? '35s' : '15s');
    expect(world.told.map(({ outcome }) => outcome)).toEqual(outcomes);
  });

  test.each([
    ['abandon', [{ node: 'a', outcome: 'abandoned', output: 'half way' }]],
    ['rerun', []],
  ])("for a dead node's run under onCrash %s", async (onCrash, told) => {
    const world = listening('runFailed');
    const options = { every: '1m', strategy: 'race', onCrash };
    const a = await world.start('a', options, (run) => run.report({ output: 'half way' }) ?? never());
    await world.advance('70s');
    for (const name of ['b', 'c']) await world.start(name, options);
    a.freeze();
    await world.advance('30s');
    expect(world.told).toMatchObject(told);
  });

  test('for a run that a shutdown cuts short', async () => {
    const world = listening('runFailed');
    const node = await world.start('a', { every: '10s' }, aborted);
    await world.advance('11s');
    await world.wait(node.close());
    expect(world.told).toMatchObject([{ outcome: 'aborted' }]);
  });

  test.each([true, false])('waits for a write whose reply was lost (it landed: %s)', async (lands) => {
    const world = listening('runFailed');
    const node = await world.start('a', { every: '1m' }, fail);
    loseReply(node, '"failed"', { lands });
    await world.advance('62s');
    expect([node.lostReply, world.told]).toEqual([true, []]);
    node.heal();
    await world.advance('20s');
    expect(world.told).toMatchObject([{ outcome: 'failed' }]);
  });

  test.each([
    [true, { to: 'b', outcome: 'failed' }],
    [false, { to: 'b', outcome: 'abandoned' }],
  ])('is told once when the writer loses its session before the reply comes (it landed: %s)', async (lands, told) => {
    const world = listening('runFailed');
    const a = await world.start('a', { every: '1s' }, () => world.runs.length === 1 && fail());
    loseReply(a, '"failed"', { lands });
    await world.advance('2s');
    await world.start('b', { every: '1s' });
    await world.advance('60s');
    a.heal();
    await world.advance('20s');
    expect(world.told).toMatchObject([told]);
  });

  test('comes from the next node if the one that recorded the failure died before it could tell', async () => {
    const world = listening('runFailed');
    const a = await world.start('a', { every: '1m' }, fail);
    loseReply(a, '"failed"', { lands: true });
    await world.advance('61s');
    a.freeze();
    await world.start('b', { every: '1m' });
    await world.advance('2m');
    expect(world.told).toMatchObject([{ to: 'b', node: 'a', outcome: 'failed', error: 'no' }]);
  });

  test.each([
    ['has yet to finish', never, ['a', 'b']],
    ['has finished', async () => {}, ['a']],
  ])('when a node dies whose listener %s', async (_, listener, to) => {
    const world = listening('runFailed');
    const a = await world.start('a', { every: '1m' }, fail);
    a.on('runFailed', listener);
    await world.advance('61s');
    await world.start('b', { every: '1m' });
    a.freeze();
    await world.advance('2m');
    expect(world.told.map((told) => told.to)).toEqual(to);
  });

  test('a listener that hangs holds up no run and no shutdown, and nothing is told again', async () => {
    const world = listening('runFailed');
    const a = await world.start('a', { every: '1s' }, fail);
    a.on('runFailed', never);
    await world.advance('40500ms');
    const [{ value }] = await (await world.store()).get(['jobs/j']);
    expect(JSON.parse(value).untold.length).toBeLessThanOrEqual(10);
    await world.wait(a.close());
    await world.start('b', { every: '1s' });
    await world.advance('30s');
    expect(world.told.map(({ to }) => to)).toEqual(Array(40).fill('a'));
  });

  test('a listener that ends its process does not go round the fleet for ever', async () => {
    const world = listening('runFailed');
    for (let life = 0; life < 8; life++) {
      const node = await world.join(`n${life}`);
      node.on('runFailed', () => node.freeze());
      world.schedule(node, { at: new Date(START + 1000) }, fail);
      await world.advance('30s');
    }
    expect(world.told).toHaveLength(6);
  });

  test('a retry that is passed over under `everywhere` is told as its last attempt', async () => {
    const world = listening('runFailed');
    const options = { every: '10s', strategy: 'everywhere', overlap: 'replace', retry: { attempts: 2, backoff: '1m' } };
    for (const name of ['a', 'b']) await world.start(name, options, fail);
    await world.advance('25s');
    expect(world.told.map(({ to, node, outcome }) => `${to} ${node} ${outcome}`).sort()).toEqual([
      'a a failed',
      'b b failed',
    ]);
  });

  test('two processes of one name each tell of their own last attempt', async () => {
    const world = listening('runFailed');
    const options = { every: '10s', strategy: 'everywhere', overlap: 'replace', retry: { attempts: 2, backoff: '1m' } };
    for (const ms of [1000, 2000]) await world.start('a', options, () => world.sleep(ms).then(fail));
    await world.advance('25s');
    expect(world.told.map(({ durationMs }) => durationMs).sort()).toEqual([1000, 2000]);
  });
});

describe("a timer's runFailed", () => {
  async function handling(world, name, options, handler) {
    const node = await world.join(name);
    await world.wait(node.timers('t').handle(options, handler).ready);
    return node;
  }

  test.each([undefined, true, false])('is emitted once (a write with no reply landed: %s)', async (lands) => {
    const world = listening('runFailed');
    const node = await handling(world, 'a', { retry: 1 }, fail);
    const retries = [];
    node.on('runEnded', ({ willRetry }) => retries.push(willRetry));
    await world.wait(node.timers('t').set('k', { in: '1s' }));
    if (lands !== undefined) loseReply(node, '"failed":true', { lands });
    await world.advance('4s');
    node.heal();
    await world.advance('20s');
    expect(retries).toEqual([true, false]);
    expect(world.told).toMatchObject([{ job: 't', key: 'k', outcome: 'failed', attempt: 2, error: 'no' }]);
  });

  test.each([
    ['one-off', { in: '1s' }, () => {}, 'failed'],
    ['repeating timer', { every: '1m' }, () => {}, 'waiting'],
    ['timer that is set again', { in: '1s' }, (timers) => timers.set('k', { in: '1h' }), 'waiting'],
    ['timer that is deleted', { in: '1s' }, (timers) => timers.delete('k'), undefined],
  ])('of a %s comes from the next node, if its own died before it could tell', async (_, schedule, edit, state) => {
    const world = listening('runFailed');
    const a = await handling(world, 'a', {}, fail);
    await world.wait(a.timers('t').set('k', schedule));
    loseReply(a, '"failed"', { lands: true });
    while (!a.lostReply && world.now() < 70_000) await world.advance('1s');
    a.freeze();
    let runs = 0;
    const timers = (await handling(world, 'b', {}, () => runs++)).timers('t');
    await edit(timers);
    await world.advance('70s');
    expect(world.told).toMatchObject([{ to: 'b', key: 'k', node: 'a', outcome: 'failed' }]);
    expect([(await timers.get('k'))?.state, runs]).toEqual([state, schedule.every ? 1 : 0]);
    expect((await (await world.store()).timerSets()).get('t') ?? 0).toBe(state ? 1 : 0);
  });

  test('its listener finds the timer failed, and can trigger it', async () => {
    const world = listening('runFailed');
    let runs = 0;
    const node = await handling(world, 'a', {}, () => runs++ || fail());
    node.on('runFailed', ({ key }) => node.timers('t').trigger(key));
    await world.wait(node.timers('t').set('k', { in: '1s' }));
    await world.advance('3s');
    expect([runs, world.told.length]).toEqual([2, 1]);
  });

  test.each([
    [{ every: '1m' }, true, [{ to: 'b', node: 'a', outcome: 'abandoned' }]],
    [{ every: '1m' }, false, [{ to: 'b', node: 'a', outcome: 'abandoned' }]],
    [{ in: '1m' }, true, []],
  ])('for a dead node, with %o and a lost reply (it landed: %s)', async (schedule, lands, told) => {
    const world = listening('runFailed');
    const a = await handling(world, 'a', {}, never);
    await world.wait(a.timers('t').set('k', schedule));
    await world.advance('61s');
    const b = await handling(world, 'b', {}, () => {});
    loseReply(b, '"abandoned"', { lands });
    a.freeze();
    for (let waited = 0; !b.lostReply && waited < 30; waited++) await world.advance('1s');
    b.heal();
    await world.advance('20s');
    expect(b.lostReply).toBe(true);
    expect(world.told).toMatchObject(told);
  });
});

describe('overdue', () => {
  const options = { every: '10s', expectSuccessWithin: '25s' };
  const since = (world) => world.told.map((told) => Math.round((Date.parse(told.since) - START) / 1000));

  test.each(['leader', 'race', 'everywhere'])('is told once for each spell under %s', async (strategy) => {
    const world = listening('overdue');
    const handler = (run) => [10_000, 100_000].includes(run.scheduledAt - START) || fail();
    for (const name of ['a', 'b', 'c']) await world.start(name, { ...options, strategy }, handler);
    await world.advance('34s');
    expect(world.told).toEqual([]);
    await world.advance('2s');
    expect(world.told).toMatchObject([{ job: 'j', withinMs: 25_000, message: expect.stringContaining('25s') }]);
    await world.advance('3m');
    expect(since(world)).toEqual([10, 100]);
  });

  test('is told while a run hangs, and not again after a failover or a restart', async () => {
    const world = listening('overdue');
    const a = await world.start('a', { ...options, every: '1h', startAtOnce: true }, never);
    await world.advance('26s');
    expect(since(world)).toEqual([0]);
    const b = await world.start('b', { ...options, every: '1h' });
    a.freeze();
    await world.advance('1m');
    await world.wait(b.close());
    await world.start('c', { ...options, every: '1h' });
    await world.advance('1m');
    expect(since(world)).toEqual([0]);
  });

  test.each([true, false])('is told once after a lost reply (it landed: %s)', async (lands) => {
    const world = listening('overdue');
    const node = await world.start('a', options, fail);
    loseReply(node, '"overdue"', { lands });
    await world.advance('27s');
    node.heal();
    await world.advance('1m');
    expect([node.lostReply, since(world)]).toEqual([true, [0]]);
  });

  test('is told when no node may run the job', async () => {
    const world = listening('overdue');
    const node = await world.start('a', options);
    await world.advance('15s');
    node.setReady(false);
    await world.advance('1m');
    expect(since(world)).toEqual([10]);
  });

  test('is told while a hung run keeps a drained node from handing the job over', async () => {
    const world = listening('overdue');
    const a = await world.start('a', options, never);
    await world.advance('11s');
    await world.start('b', options);
    world.wait(a.admin.drain('a')).catch(() => {});
    await world.advance('1m');
    expect([world.ticks(), since(world)]).toEqual([[10], [0]]);
  });

  test('is not told by a node that has yet to see a success which the leader holds back', async () => {
    const world = listening('overdue');
    const frequent = { every: '1s', expectSuccessWithin: '1500ms' };
    await world.start('a', frequent, undefined, { ready: false });
    await world.start('b', frequent);
    await world.advance('40s');
    expect([world.runs.at(-1).node, world.told]).toEqual(['b', []]);
  });

  test('comes from the next node if the first died before it could tell', async () => {
    const world = listening('overdue');
    const a = await world.start('a', options, fail);
    loseReply(a, '"overdue"', { lands: true });
    await world.advance('26s');
    a.freeze();
    await world.start('b', options, fail);
    await world.advance('1m');
    expect(world.told).toMatchObject([{ to: 'b', withinMs: 25_000 }]);
  });

  test('a pause stops the count, and a resume starts it again', async () => {
    const world = listening('overdue');
    const node = await world.start('a', options, fail);
    await world.wait(node.admin.pause('j'));
    await world.advance('1m');
    await world.wait(node.admin.resume('j'));
    await world.advance('24s');
    expect(world.told).toEqual([]);
    await world.advance('2s');
    expect(since(world)).toEqual([60]);
  });

  test('an `at` that has succeeded is never overdue', async () => {
    const world = listening('overdue');
    await world.start('a', { at: new Date(START + 5000), expectSuccessWithin: '10s' });
    await world.advance('1m');
    expect([world.ticks(), world.told]).toEqual([[5], []]);
  });
});
