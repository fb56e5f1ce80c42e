import { describe, expect, test } from 'vitest';
import { aborted, never, START } from '../../support/world.js';
import { jobWorld } from './support.js';

describe('overlap', () => {
  async function slowJob(overlap, strategy) {
    const world = jobWorld();
    const handler = (run) => Promise.race([world.sleep(25_000), aborted(run)]);
    const node = await world.start('a', { every: '10s', overlap, strategy }, handler);
    await world.start('b', { every: '10s', overlap, strategy }, handler);
    await world.advance('62s');
    return { world, history: await world.history(node), starts: world.runs.map(({ tick, at }) => `${tick}@${at}`) };
  }

  describe.each(['leader', 'race'])('under %s', (strategy) => {
    test('skip passes over the ticks that come during a run', async () => {
      const { starts, history } = await slowJob('skip', strategy);
      expect(starts).toEqual(['10@10', '40@40']);
      expect(history).toEqual(['20 skipped ×2', '10 succeeded', '50 skipped ×2']);
    });

    test('queue runs them all, one after another', async () => {
      expect((await slowJob('queue', strategy)).starts).toEqual(['10@10', '20@35', '30@60']);
    });

    test('replace aborts the run, and starts when it has ended', async () => {
      const { world, history } = await slowJob('replace', strategy);
      expect(world.ticks()).toEqual([10, 20, 30, 40, 50, 60]);
      expect(history).toEqual([10, 20, 30, 40, 50].map((tick) => `${tick} aborted`));
    });

    test('allow starts each on time', async () => {
      expect((await slowJob('allow', strategy)).starts).toEqual([10, 20, 30, 40, 50, 60].map((t) => `${t}@${t}`));
    });
  });

  test('replace does not start beside a run that ignores its signal, which shows as stuck', async () => {
    const world = jobWorld();
    const node = await world.start('a', { every: '10s', overlap: 'replace' }, never);
    await world.advance('45s');
    expect(world.ticks()).toEqual([10]);
    expect((await world.status(node)).running).toMatchObject([{ stuck: true }]);
  });
});

describe('when all nodes were down', () => {
  async function outage(options, downFor) {
    const world = jobWorld();
    const first = await world.start('a', options);
    await world.advance('15s');
    await world.wait(first.close());
    await world.advance(downFor);
    const node = await world.start('b', options);
    await world.advance('1s');
    return { world, node };
  }

  test('the latest tick runs, and the rest are one missed entry', async () => {
    const { world, node } = await outage({ every: '10s' }, '40s');
    expect(await world.history(node)).toEqual(['10 succeeded', '20 missed ×3', '50 succeeded']);
    expect(world.runs.map(({ reason }) => reason)).toEqual(['tick', 'catch-up']);
  });

  test('catchUp all runs those within the window, in order', async () => {
    const { world, node } = await outage({ every: '10s', catchUp: 'all', catchUpWindow: '30s' }, '40s');
    expect(await world.history(node)).toEqual([
      '10 succeeded',
      '20 missed',
      ...[30, 40, 50].map((t) => `${t} succeeded`),
    ]);
  });

  test('a tick older than the window does not run', async () => {
    const { world, node } = await outage({ cron: '0 1 * * *' }, '3h');
    expect(await world.history(node)).toEqual(['3600 missed']);
  });

  test('100,000 missed ticks are counted, and the next runs on time', async () => {
    const { world, node } = await outage({ cron: '* * * * * *', timezone: 'Europe/Paris' }, 100_001_000);
    expect((await world.history(node)).find((entry) => entry.includes('missed'))).toBe('16 missed ×100000');
    expect(world.runs.at(-1)).toMatchObject({ tick: 100_017, at: 100_017 });
  });
});

describe('a run whose node dies', () => {
  async function crash(onCrash) {
    const world = jobWorld();
    const a = await world.start('a', { every: '1m', onCrash }, never);
    const b = await world.start('b', { every: '1m', onCrash });
    await world.advance('61s');
    a.freeze();
    await world.advance('11s');
    return { runs: world.runs, history: await world.history(b) };
  }

  test('is abandoned', async () => {
    const { runs, history } = await crash('abandon');
    expect([runs.length, history]).toEqual([1, ['60 abandoned']]);
  });

  test('is run again under the same id, with a higher token', async () => {
    const { runs, history } = await crash('rerun');
    expect(history).toEqual(['60 abandoned', '60 succeeded']);
    expect(runs[1]).toMatchObject({ node: 'b', id: 'j@2030-01-01T00:01:00.000Z', attempt: 2 });
    expect(runs[1].token).toBeGreaterThan(runs[0].token);
  });
});

test('a timeout aborts the signal, and is retried', async () => {
  const world = jobWorld();
  const node = await world.start('a', { every: '1m', timeout: '5s', retry: 1 }, aborted);
  await world.advance('80s');
  expect(await world.history(node)).toEqual(['60 timed-out', '60 timed-out']);
});

test('retries back off under one run id, across a change of leader', async () => {
  const world = jobWorld();
  const options = { every: '1m', retry: { attempts: 4, backoff: '2s', maxBackoff: '5s' } };
  const fail = () => Promise.reject(new Error('no'));
  const a = await world.start('a', options, fail);
  const b = await world.start('b', options, fail);
  await world.advance('63s');
  await world.wait(a.close());
  await world.advance('30s');
  expect(world.runs.map(({ node, attempt, at }) => `${node}${attempt}@${at}`)).toEqual([
    'a1@60',
    'a2@62',
    'b3@66',
    'b4@71',
  ]);
  expect(new Set(world.runs.map(({ id }) => id)).size).toBe(1);
  expect((await world.status(b)).lastError.message).toBe('no');
});

test('history is bounded, and keeps errors and the end of the output', async () => {
  const world = jobWorld();
  const node = await world.start('a', { every: '1s' }, (run) => {
    run.report({ exitCode: 3, output: `${'\x1b'.repeat(50_000)}end` });
    throw new Error('e'.repeat(50_000));
  });
  await world.advance('300s');
  const history = await world.wait(node.admin.history('j'));
  expect(history.length).toBeGreaterThanOrEqual(100);
  expect(history.length).toBeLessThan(130);
  expect(history.map(({ scheduledAt }) => new Date(scheduledAt) - START)).toEqual(
    history.map((_, i) => (300 - i) * 1000),
  );
  expect(history[0]).toMatchObject({ exitCode: 3, error: 'e'.repeat(1000), output: expect.stringMatching(/end$/) });
  expect(await world.wait(node.admin.history('j', { limit: 25 }))).toEqual(history.slice(0, 25));
});
