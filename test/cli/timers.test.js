import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { expect, onTestFinished, test } from 'vitest';
import { linesOf, MAX_LINE_BYTES, parseJson } from '../../src/cli/timers-json.js';
import { connect } from '../../src/index.js';
import { startPostgres } from '../servers/postgres.js';
import { until } from '../servers/process.js';
import { startRedis } from '../servers/redis.js';
import { useServer } from '../support/server.js';
import { sandbox } from './sandbox.js';

const redis = useServer(startRedis);
const postgres = useServer(startPostgres);
const LATER = '2999-01-01T00:00:00.000Z';

/** A sandbox, and a node in the cluster that its commands use. */
async function fleet(url, name = 'shop') {
  const box = sandbox({}, url);
  const store = url ?? `sqlite:${box.path('state.db')}`;
  const run = (args, options) => box.run([...args, '--cluster', name], options);
  async function join() {
    const cluster = await connect({ store, cluster: name, node: 'pod-a', ttl: '1m' });
    onTestFinished(() => cluster.close());
    return cluster;
  }
  return { box, run, join, timers: (...args) => run(['timers', ...args]) };
}

async function all(listing) {
  const found = [];
  for await (const item of listing) found.push(item);
  return found;
}

const line = (key, more) => JSON.stringify({ set: 'mail', key, at: LATER, ...more });

test('a timer is set, read, paused, resumed, triggered and deleted', async () => {
  const { join, run, timers } = await fleet();
  const mail = (await join()).timers('mail');
  const seen = [];
  mail.handle(({ data }) => seen.push(data) && Promise.reject(new Error('No such \u001b[2Jmailbox')));

  expect((await timers('set', 'mail', 'trial:42', '--at', LATER, '--data', '{"id":42}')).stdout).toContain(
    `Next run: ${LATER}`,
  );
  await timers('pause', 'mail', 'trial:42');
  expect((await mail.get('trial:42')).state).toBe('paused');
  expect(JSON.parse((await timers('resume', 'mail', 'trial:42', '--json')).stdout).timer.state).toBe('waiting');
  await timers('trigger', 'mail', 'trial:42');
  await until(async () => (await mail.get('trial:42')).state === 'failed');
  expect(seen).toEqual([{ id: 42 }]);

  const [got, status] = await Promise.all([timers('get', 'mail', 'trial:42'), run(['status'])]);
  expect(got.stdout).toMatch(/trial:42 +failed .*Last error:\n {2}No such \\u001b\[2Jmailbox.*"id": 42/s);
  expect(status.stdout).toMatch(/mail +1 +0 +- +0 +1 +pod-a.*mail: 1 failed/s);
  expect((await timers('delete', 'mail', 'trial:42')).code).toBe(0);
  expect(await mail.get('trial:42')).toBeUndefined();
});

test('lists are paged by key, and slips are named', async () => {
  const { join, timers } = await fleet();
  const mail = (await join()).timers('mail');
  await mail.setMany(['a:1', 'a:2', 'a:3', 'b:1'].map((key) => ({ key, cron: '0 9 * * *', timezone: 'Asia/Tokyo' })));
  const [sets, first, rest, ...slips] = await Promise.all([
    timers('list'),
    timers('list', 'mail', '--prefix', 'a:', '--limit', '2'),
    timers('list', 'mail', '--prefix', 'a:', '--after', 'a:2', '--json'),
    timers('delete', 'mial', 'a:1'),
    timers('export', 'mial'),
    timers('set', 'mail', 'a:1', '--in', '1d', '--data', '{id: 1}'),
  ]);
  expect(sets.stdout).toMatch(/mail +4 .* none/);
  expect(first.stdout).toMatch(/a:1 +waiting +0 9 \* \* \* \(Asia\/Tokyo\).*\na:2 [^\n]*\n$/);
  expect(first.stderr).toMatch(/--after .*"a:2"/);
  expect([JSON.parse(rest.stdout).map(({ key }) => key), rest.stderr]).toEqual([['a:3'], '']);
  const causes = [/Did you mean "mail"/, /Did you mean "mail"/, /--data is not JSON/];
  expect(slips).toMatchObject(causes.map((cause) => ({ code: 2, stdout: '', stderr: expect.stringMatching(cause) })));
  expect((await mail.get('a:1')).schedule.cron).toBe('0 9 * * *');
});

test('every kind of timer moves from SQLite to Redis to a new PostgreSQL, unchanged', async () => {
  const [from, ...others] = await Promise.all([fleet(), fleet(redis.url), fleet(postgres.url)]);
  const source = await from.join();
  const names = ['mail', 'a long name, with 日本語 and a / in it'];
  const [mail, odd] = names.map((name) => source.timers(name));
  const worker = mail.handle(() => Promise.reject(new Error('No such mailbox')));
  await mail.set('failed', { in: 0, data: null });
  await until(async () => (await mail.get('failed')).state === 'failed');
  await worker.stop();
  await mail.setMany([
    { key: 'due', at: '2020-01-01T00:00:00Z' },
    { key: 'paused', every: '90m', jitter: '1m', endAt: LATER },
    { key: 'digest', cron: '0 0 9 ? * MON', dialect: 'quartz', timezone: 'Asia/Tokyo', startAt: '2998-01-01T00:00Z' },
    ...Array.from({ length: 2100 }, (_, n) => ({ key: `user:${n}`, at: LATER, data: n })),
  ]);
  await mail.pause('paused');
  await mail.trigger('digest');
  await odd.set('line\nbreak \u2028 😀', {
    at: LATER,
    data: { text: '\0\ud800\ufffd', big: 1e21, long: 'é'.repeat(30_000) },
  });
  const contents = (cluster) => Promise.all(names.map((name) => all(cluster.timers(name).list())));

  const first = await from.timers('export');
  expect(first).toMatchObject({ code: 0, stderr: 'Timers exported: 2105.\n' });
  let input = first.stdout;
  for (const to of others) {
    expect(await to.run(['timers', 'import'], { input })).toMatchObject({
      code: 0,
      stdout: 'Timers imported: 2105.\n',
    });
    expect(await contents(await to.join())).toEqual(await contents(source));
    input = (await to.timers('export')).stdout;
    expect(input).toBe(first.stdout);
  }
});

test('bad lines are named, and every other line is stored', async () => {
  const { box, join, timers } = await fleet();
  const bad = [
    [line('cut').slice(0, 20), /is not JSON/],
    [line('zone', { at: undefined, cron: '0 9 * * *', timezone: 'Asia/Tokio' }), /Asia\/Tokio/],
    [line('typo', { dta: 1 }), /Did you mean "data"/],
    [line('nameless', { set: undefined }), /has no "set"/],
    [line('id', { data: 0 }).replace(':0}', ':12345678901234567891}'), /would round/],
    [Buffer.from(line('café'), 'latin1'), /not UTF-8/],
    [line('huge', { data: 'x'.repeat(2 * MAX_LINE_BYTES) }), /longer than 1 MiB/],
    ['[]', /not a JSON object/],
  ];
  const lines = [`\ufeff${line('first')}`, '', ...bad.flatMap(([text], n) => [text, line(`good:${n}`)])];
  writeFileSync(box.path('in.jsonl'), Buffer.concat(lines.flatMap((text) => [Buffer.from(text), Buffer.from('\r\n')])));
  const mail = (await join()).timers('mail');

  const checked = await timers('import', 'in.jsonl', '--dry-run');
  expect(await all(mail.list())).toEqual([]);
  const { code, stdout, stderr } = await timers('import', 'in.jsonl', '--json');
  expect([checked.code, code, JSON.parse(stdout)]).toEqual([2, 2, { imported: 9, refused: 8, dryRun: false }]);
  const errors = stderr
    .trim()
    .split('\n')
    .map((text) => JSON.parse(text))
    .filter(({ level }) => level === 'error');
  const place = (n, cause) => expect.stringMatching(new RegExp(`^in.jsonl, line ${3 + 2 * n}: .*${cause.source}`));
  expect(errors.map(({ msg }) => msg)).toEqual(bad.map(([, cause], n) => place(n, cause)));
  expect((await all(mail.list())).map(({ key }) => key)).toEqual(['first', ...bad.map((_, n) => `good:${n}`)]);
});

test('a file of something else is given up at once, and a missing one makes no store', async () => {
  const { box, run, timers } = await fleet();
  const [other, missing] = await Promise.all([
    run(['timers', 'import'], { input: 'set,key,at\n'.repeat(1000) }),
    timers('import', 'missing.jsonl'),
  ]);
  expect(other.stderr.trim().split('\n')).toHaveLength(21);
  expect([other.code, missing.code, missing.stderr]).toEqual([
    2,
    2,
    expect.stringMatching(/"missing.jsonl" cannot be read/),
  ]);
  expect(box.lines('state.db')).toEqual([]);
});

test('an import that the store cuts short names the line to go on from', async () => {
  const { join, run } = await fleet(redis.url, 'full');
  const lines = Array.from({ length: 6000 }, (_, n) => line(`user:${n}`, { data: 'x'.repeat(1000) }));
  const usedBytes = Number(/used_memory:(\d+)/.exec(await redis.command('INFO', 'memory'))[1]);
  await redis.command('CONFIG', 'SET', 'maxmemory', usedBytes + 5_000_000);
  const cut = await run(['timers', 'import'], { input: lines.join('\n') });
  await redis.command('CONFIG', 'SET', 'maxmemory', 0);
  expect(cut).toMatchObject({ code: 1, stdout: '', stderr: expect.stringMatching(/The import stopped here.*memory/i) });

  const from = Number(/standard input, line (\d+)/.exec(cut.stderr)[1]);
  expect(from).toBeGreaterThan(1);
  await run(['timers', 'import'], { input: lines.slice(from - 1).join('\n') });
  expect((await (await join()).admin.status()).timers).toMatchObject([{ stored: 6000 }]);
});

test('an export names a corrupt timer and goes on, and ends quietly when its reader does', async () => {
  const { box, join, timers } = await fleet(redis.url, 'damaged');
  const mail = (await join()).timers('mail');
  await mail.setMany(Array.from({ length: 5000 }, (_, n) => ({ key: `user:${n}`, at: LATER })));
  const reader = box.start(['timers', 'export', '--cluster', 'damaged']);
  reader.child.stdout.once('data', () => reader.child.stdout.destroy());
  expect((await reader.ended).code).toBe(0);

  const [hash] = await redis.command('KEYS', '*damaged*records:timers');
  expect(await redis.command('HSET', hash, 'mail/user:4990', 'garbage')).toBe(0);
  const { code, stdout, stderr } = await timers('export', '--prefix', 'user:499');
  expect([code, stdout.trim().split('\n').length]).toEqual([1, 10]);
  expect(stderr).toMatch(/"user:4990" in "mail" is corrupt/);
});

test('an export finds a hashed name behind corrupt records, and fails if it cannot', async () => {
  const { join, timers } = await fleet(redis.url, 'nameless');
  const keys = Array.from({ length: 120 }, (_, n) => `k${100 + n}`);
  await (await join()).timers('billing:renewals').setMany(keys.map((key) => ({ key, at: LATER })));
  const [hash] = await redis.command('KEYS', '*nameless*records:timers');
  const fields = (await redis.command('HKEYS', hash)).sort();
  for (const [corrupt, problem] of [
    [110, /Timers exported: 10\. Left out as corrupt: 110\./],
    [120, /The set "~.{20}" is left out/],
  ]) {
    await redis.command('HSET', hash, ...fields.slice(0, corrupt).flatMap((field) => [field, 'garbage']));
    expect(await timers('export')).toMatchObject({ code: 1, stderr: expect.stringMatching(problem) });
  }
});

test.each(['export', 'list mail --json'])('%s fails if its file takes only a part of it', async (words) => {
  const { run, join } = await fleet(redis.url, `full-${words.length}`);
  await (await join()).timers('mail').setMany(Array.from({ length: 50 }, (_, n) => ({ key: `k${n}`, at: LATER })));
  const under = ['sh', '-c', 'ulimit -f 2; exec "$@" > cut', 'sh'];
  const { code, stderr } = await run(['timers', ...words.split(' ')], { under });
  expect([code, stderr]).toEqual([1, expect.stringContaining('EFBIG')]);
});

test('an interrupted import says where to go on, and leaves no dead node, though its named pipe is idle', async () => {
  const { box, join } = await fleet();
  const { admin } = await join();
  execFileSync('mkfifo', [box.path('pipe')]);
  const running = box.start(['timers', 'import', 'pipe', '--cluster', 'shop']);
  const pipe = await open(box.path('pipe'), 'w');
  onTestFinished(() => pipe.close());
  await pipe.writeFile(Array.from({ length: 2001 }, (_, n) => `${line(`k${n}`)}\n`).join(''));
  await pipe.writeFile('bad\n');
  await running.says(/line 2002/);
  running.child.kill('SIGINT');
  await until(() => running.child.signalCode === 'SIGINT', 'its end', 10_000);
  expect((await running.ended).stderr).toContain('line 2001: The import stopped here');
  expect(await admin.status()).toMatchObject({ nodes: [{ name: 'pod-a' }], deaths: [], timers: [{ stored: 2000 }] });
});

test('a watch ends once its file is full', async () => {
  const { box, join } = await fleet(redis.url, 'watched');
  await join();
  const under = ['sh', '-c', 'ulimit -f 0; exec "$@" > cut', 'sh'];
  const { child, ended } = box.start(['status', '--watch', '--json', '--cluster', 'watched'], { under });
  await until(() => child.exitCode === 1, 'its end', 10_000);
  expect((await ended).stderr).toContain('EFBIG');
});

test('lines are the same wherever the chunks end', async () => {
  const bytes = Buffer.from('é1\r\n\r\n2\r3\n4');
  for (let cut = 0; cut <= bytes.length; cut++) {
    const lines = await all(linesOf([bytes.subarray(0, cut), bytes.subarray(cut)]));
    expect(lines.map(String)).toEqual(['é1', '', '2', '3', '4']);
  }
});

test('long numbers that come back the same are taken', () => {
  const value = ['12345678901234567891', 2 ** 53, 1e20, 0.1 + 0.2];
  expect(parseJson(JSON.stringify(value), 'It')).toEqual(value);
});
