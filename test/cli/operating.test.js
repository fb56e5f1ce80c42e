import { expect, test } from 'vitest';
import { until } from '../servers/process.js';
import { sandbox } from './sandbox.js';

const file = (config) => ({ 'soloist.yaml': JSON.stringify(config) });
const ok = (pattern) => ({ code: 0, stdout: expect.stringMatching(pattern) });

test('a failing job is found, its error read, and it is paused, triggered and resumed', async () => {
  const command = '[ -e mended ] || { echo "no such table" >&2; exit 3; }; echo sent';
  const box = sandbox(file({ jobs: { invoice: { every: '1s', command } } }));
  const node = await box.join('pod-a');
  const job = async () => (await box.status()).jobs[0];
  await until(async () => (await job()).lastError);

  expect(await box.run(['status'])).toMatchObject(ok(/invoice: error .* \(no success yet\): .* exited with code 3/));
  expect(await box.run(['history', 'invoice'])).toMatchObject(ok(/failed +\S+ +pod-a[\s\S]*\n {2}no such table\n/));
  expect(await box.run(['pause', 'invoice'])).toMatchObject(ok(/Paused "invoice"/));
  expect(await box.run(['status'])).toMatchObject(ok(/invoice: paused/));
  expect(await box.run(['trigger', 'invoice', '--wait'])).toMatchObject({ ...ok(/failed +trigger/), code: 1 });
  box.touch('mended');
  expect(await box.run(['trigger', 'invoice', '--wait'])).toMatchObject(ok(/succeeded +trigger +pod-a[\s\S]*sent/));
  expect(await box.json('resume', 'invoice')).toEqual({ job: 'invoice', paused: false });
  await until(async () => {
    const { last } = await job();
    return last.reason === 'tick' && last.outcome === 'succeeded';
  });
  expect((await box.run(['status'])).stdout).not.toMatch(/invoice: (error|paused)/);
  expect(await box.json('history', 'invoice', '--limit', '2')).toHaveLength(2);
  expect(node.output()).toMatch(/invoice \| no such table\n[\s\S]*ERROR: run failed node=pod-a job=invoice/);
  expect(await box.run(['pause', 'invoce'])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/mean "invoice"/),
  });
});

test('a range is backfilled, and a job that no node declares is explained and pruned', async () => {
  const box = sandbox(file({ jobs: { yearly: { cron: '@yearly', command: 'echo $SOLOIST_SCHEDULED_AT >> log' } } }));
  const node = await box.join('a');
  const range = ['--from', '2020-01-01T00:00Z', '--to', '2022-01-01T00:00Z'];
  expect(await box.json('backfill', 'yearly', ...range, '--wait')).toMatchObject({ count: 3 });
  expect(box.lines('log')).toEqual([2020, 2021, 2022].map((year) => `${year}-01-01T00:00:00.000Z`));
  expect(await box.run(['doctor'])).toMatchObject(ok(/overdue +ok/));
  expect(await node.stop('SIGTERM')).toMatchObject({ code: 0 });

  expect(await box.run(['status'])).toMatchObject(ok(/yearly: no live node declares it/));
  const unheard = await box.run(['trigger', 'yearly', '--timeout', '100ms']);
  expect(unheard).toMatchObject({ code: 1, stderr: expect.stringContaining('SOLOIST_TIMEOUT') });
  expect(await box.run(['prune', '--dry-run'])).toMatchObject(ok(/WOULD PRUNE.*\nyearly +job/));
  expect(await box.json('prune')).toMatchObject({ jobs: ['yearly'] });
  expect(await box.json('status')).toMatchObject({ nodes: [], jobs: [] });
});

test('a backfill that outruns the history is not called a success', async () => {
  const box = sandbox({
    ...file({ jobs: { daily: { cron: '@daily', module: './daily.mjs' } } }),
    'daily.mjs': `import { existsSync } from 'node:fs';
      import { setTimeout as sleep } from 'node:timers/promises';
      export default async (run) => {
        while (!existsSync('go')) await sleep(20);
        if (run.id.includes('2020-01-01')) throw new Error('the first fails');
      };`,
  });
  await box.join('a');
  const backfill = box.start(['backfill', 'daily', '--from=2020-01-01T00:00Z', '--to=2020-06-30T00:00Z', '--wait']);
  await backfill.says(/0 of 182 runs ended/);
  backfill.child.kill('SIGSTOP');
  box.touch('go');
  await until(async () => (await box.status()).jobs[0].last?.id.includes('2020-06-30'));
  backfill.child.kill('SIGCONT');
  expect(await backfill.ended).toMatchObject({ ...ok(/\d+ of 182 outcomes left the history/), code: 1 });
});

test('leaders are rebalanced, pinned and drained', async () => {
  const box = sandbox(file({ rebalance: false, roles: { bridge: { prefer: ['b'], command: 'exec sleep 60' } } }));
  const leader = async () => (await box.status()).roles[0].leader;
  await box.join('a');
  await expect.poll(leader).toBe('a');
  await box.join('b');
  await until(async () => (await box.status()).imbalance === 1);
  expect(await box.run(['status'])).toMatchObject(ok(/Imbalance: 1[\s\S]*\nbridge +a +b +(a, b|b, a)\n/));
  expect(await box.run(['rebalance', '--dry-run'])).toMatchObject(ok(/bridge +a +b +planned/));
  expect(await leader()).toBe('a');
  expect(await box.json('rebalance')).toEqual([{ role: 'bridge', from: 'a', to: 'b', result: 'moved' }]);
  expect(await box.json('pin', 'bridge', 'a', '--strict')).toMatchObject({ to: 'a', result: 'moved' });
  await box.json('drain', 'a');
  expect(await box.run(['status'])).toMatchObject(ok(/bridge: no leader: it is pinned strictly to a/));
  expect(await box.run(['step-down', 'bridge'])).toMatchObject({ ...ok(/failed +it has no leader/), code: 1 });
  await box.json('unpin', 'bridge');
  await expect.poll(leader).toBe('b');
  await box.json('undrain', 'a');
  expect((await box.status()).nodes.map(({ drained }) => drained)).toEqual([false, false]);
});

test('names and errors stay text, and wide characters line up', async () => {
  const nasty = 'x\u001b[2J\u009b\n\u202e';
  const box = sandbox({
    ...file({ jobs: { [nasty]: { every: '1s', module: './fail.js' }, 报表: { cron: '@yearly', command: 'true' } } }),
    'fail.js': 'export default (run) => { throw new Error(run.job); };',
    'package.json': '{ "type": "module" }',
  });
  const node = await box.join('a');
  await until(async () => (await box.status()).jobs[0].lastError);
  const commands = [['status'], ['history', nasty], ['pause', `${nasty}?`], ['status', '--json']];
  const results = await Promise.all(commands.map((args) => box.run(args, { env: { FORCE_COLOR: '1' } })));
  for (const text of [node.output(), ...results.map(({ stdout, stderr }) => stdout + stderr)]) {
    expect(text).toContain('x\\u001b[2J\\u009b\\n\\u202e');
    expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(JSON.parse(results[3].stdout).jobs[0].name).toBe(nasty);
  const rows = results[0].stdout.replace('报表', 'wide').split('\n');
  const column = (start, text) => rows.find((row) => row.startsWith(start)).indexOf(text);
  expect(column('wide', '@yearly')).toBe(column('JOB', 'SCHEDULE'));
  expect(node.output()).toMatch(/run failed .* at=.*fail\.js:1/);
});

test('a node serves probes and metrics, logs JSON, and lets its run finish at SIGTERM', async () => {
  const command = 'echo up >> log; for i in $(seq 600); do [ -e go ] && break; sleep 0.1; done; echo 100%s done';
  const box = sandbox(file({ node: 'from-file', jobs: { long: { every: '1s', command } } }));
  const node = await box.join('from-flag', '--json', '--listen', '0');
  const [url] = await node.says(/http:\/\/127\.0\.0\.1:\d+/);
  const codes = () => Promise.all(['/healthz', '/readyz', '/x'].map(async (path) => (await fetch(url + path)).status));
  expect(await codes()).toEqual([200, 200, 404]);
  expect(await (await fetch(`${url}/metrics`)).text()).toMatch(/^soloist_connected\{.*\} 1$/m);
  await box.written('log');
  node.child.kill('SIGTERM');
  await expect.poll(codes).toEqual([200, 503, 404]);
  box.touch('go');
  const { code, stdout } = await node.ended;
  expect(code).toBe(0);
  const log = stdout.trim().split('\n').map(JSON.parse);
  expect(log).toContainEqual(expect.objectContaining({ job: 'long', stream: 'stdout', msg: '100%s done' }));
  expect(log).toContainEqual(expect.objectContaining({ level: 'info', node: 'from-flag', msg: 'run succeeded' }));
});

test('status --watch and the dashboard follow the cluster without joining it', async () => {
  const box = sandbox(file({ jobs: { yearly: { cron: '@yearly', command: 'true' } } }));
  const node = await box.join('a');
  const watch = box.start(['status', '--watch']);
  const dashboard = box.start(['dashboard', '--read-only']);
  const [url] = await dashboard.says(/http:\/\/127\.0\.0\.1:\d+\//);
  expect((await fetch(url)).headers.get('content-type')).toMatch(/html/);
  await watch.says(/Live nodes: 1/);
  await node.stop('SIGTERM');
  await watch.says(/Live nodes: 0/);
  expect(await Promise.all([watch.stop('SIGINT'), dashboard.stop('SIGTERM')])).toMatchObject([
    { code: 0 },
    { code: 0 },
  ]);
});
