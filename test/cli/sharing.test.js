import { describe, expect, test } from 'vitest';
import { until } from '../servers/process.js';
import { isRunning, sandbox, waitFor } from './sandbox.js';

const once = (key, script, ...flags) => ['once', key, ...flags, '--', 'sh', '-c', script];

describe('soloist once', () => {
  test('runs until it has succeeded, while others wait or give up', async () => {
    const box = sandbox();
    expect((await box.run(once('list', 'exit 7'))).code).toBe(7);
    const first = box.start(once('list', `echo first >> log; ${waitFor('go')}`));
    await box.written('log');
    const second = box.start(once('list', 'echo second >> log'));
    expect((await box.run(once('list', 'echo third >> log', '--wait', '0'))).code).toBe(75);
    box.touch('go');
    expect(await first.ended).toEqual({ code: 0, stdout: '', stderr: '' });
    expect(await second.ended).toMatchObject({ code: 0, stdout: '', stderr: expect.stringContaining('done already') });
    expect(box.lines('log')).toEqual(['first']);

    expect((await box.run(['once', '--list', 'li'])).stdout).toMatch(/^list .* never/m);
    expect(await box.json('once', '--forget', 'list')).toEqual({ key: 'list', forgotten: true });
    expect((await box.run(['once', '--forget', 'list'])).code).toBe(2);
    expect((await box.run(once('list', 'echo again', '--keep-for', '1h'))).stdout).toBe('again\n');
    expect(await box.json('once', '--list')).toMatchObject([{ key: 'list', expiresAt: expect.any(String) }]);
  });

  test.each([
    ['TERM', 143],
    ['INT', 130],
  ])('a program that exits with 0 on SIG%s stores nothing', async (signal, code) => {
    const box = sandbox();
    const running = box.start(once('k', `trap "exit 0" ${signal}; echo >> log; ${waitFor('never')}`));
    await box.written('log');
    running.child.kill(`SIG${signal}`);
    expect((await running.ended).code).toBe(code);
    expect(await (await box.admin()).listOnce()).toEqual([]);
  });

  test.each([
    [['list'], /no command for the key "list".*--list/],
    [['--forget', 'a', '--', 'true'], /takes one argument/],
    [['k', 'true'], /must follow "--"/],
    [['k', '--keep-for', 'ever', '--', 'true'], /--keep-for: "ever" is not a duration/],
  ])('refuses %j', async (args, message) => {
    expect(await sandbox().run(['once', ...args])).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  });
});

test("a file's shards run one command each, move when it has ended, and keep their count", async () => {
  const file = (count, word = 'old') => `rebalance: { after: 100ms }
shards:
  parts: { count: ${count}, command: "echo $SOLOIST_SHARD/$SOLOIST_SHARD_COUNT $SOLOIST_NODE ${word} $$ >> log; exec sleep 120" }\n`;
  const box = sandbox({ 'soloist.yaml': file(2), 'other.yaml': file(3), 'bad.yaml': file(0) });
  const running = () => box.lines('log').filter((line) => isRunning(line.split(' ')[3]));
  const runs = (pattern) => until(() => pattern.test(running().sort().join()), `commands like ${pattern}`);
  const a = await box.join('a');
  await runs(/^0\/2 a old \d+,1\/2 a old \d+$/);
  await box.join('b');
  await runs(/^0\/2 (a|b) old \d+,1\/2 (?!\1). old \d+$/);

  expect(await box.run(['run', 'other.yaml'])).toMatchObject({ code: 2, stderr: expect.stringMatching(/of 2, not 3/) });
  expect((await box.run(['check', 'bad.yaml'])).stderr).toMatch(/bad.yaml:3.*shards.parts.count.*from 1 to 4096/);
  expect((await box.json('check', 'other.yaml')).shards).toEqual([{ name: 'parts', count: 3 }]);
  box.write('soloist.yaml', file(3));
  a.child.kill('SIGHUP');
  await a.says(/count of the shards .*has changed/);
  box.write('soloist.yaml', file(2, 'new'));
  a.child.kill('SIGHUP');
  await runs(/a new/);
  await a.stop('SIGTERM');
  await runs(/^0\/2 b old \d+,1\/2 b old \d+$/);
});
