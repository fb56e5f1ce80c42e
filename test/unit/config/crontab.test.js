import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { load, refusal } from './files.js';

const crontab = (text, options) => load('crontab', text, { timezone: 'UTC', ...options });
const names = async (...lines) => (await crontab(lines.join('\n'))).jobs.map(({ name }) => name);

test('variables hold for the lines below them', async () => {
  const { jobs, notes } = await crontab(
    `@daily first
  # a comment
SHELL = /bin/bash
CRON_TZ=Asia/Tokyo
PADDED=" a b "
RAW=$HOME/x # kept
RANDOM_DELAY=5
MAILTO=ops
HOME=${tmpdir()}
-5\t4 * * sun\t-n second --flag=1 # kept too`,
  );
  expect(jobs[0].options).toEqual({ cron: '@daily', dialect: 'unix', timezone: 'UTC' });
  expect(jobs[0].work).toMatchObject({ command: 'first', shell: '/bin/sh' });
  expect(jobs[0].work.env).toEqual({});
  expect(jobs[1].options).toEqual({ cron: '5 4 * * sun', dialect: 'unix', timezone: 'Asia/Tokyo', jitter: '5m' });
  expect(jobs[1].work).toMatchObject({
    command: 'second --flag=1 # kept too',
    shell: '/bin/bash',
    cwd: tmpdir(),
    env: { PADDED: ' a b ', RAW: '$HOME/x # kept' },
  });
  expect(notes).toEqual(['Times are read in UTC.', expect.stringContaining('MAILTO')]);
});

test("says that it uses the host's zone", async () => {
  const zone = new Intl.DateTimeFormat().resolvedOptions().timeZone;
  const { jobs, notes } = await crontab('@daily a', { timezone: undefined });
  expect(jobs[0].options.timezone).toBe(zone);
  expect(notes).toEqual([expect.stringContaining(`${zone}, this host's zone`)]);
});

test.each([
  ['date +\\%F', 'date +%F', undefined],
  ['mail ops%Hello,%%100\\% done%', 'mail ops', 'Hello,\n\n100% done\n'],
  ['cat%one', 'cat', 'one\n'],
  ['echo \\\\%x', 'echo \\\\', 'x\n'],
])('%% in %s', async (written, command, input) => {
  const [{ work }] = (await crontab(`* * * * * ${written}`)).jobs;
  expect([work.command, work.input]).toEqual([command, input]);
});

test('the user column is read by a flag', async () => {
  const { jobs, notes } = await crontab('17 * * * * root cd / && run-parts\n@daily www-data a', { userColumn: true });
  expect(jobs.map(({ work }) => work.command)).toEqual(['cd / && run-parts', 'a']);
  expect(notes).toContainEqual(expect.stringContaining('user column'));
});

test('names stay the same when lines move, come or go', async () => {
  const [a, b, c] = ['0 1 * * * /opt/backup.sh', '0 2 * * * /opt/backup.sh', '@daily cd /app && ./备份 -v'];
  const before = await names(a, b, c);
  expect(before.map((name) => name.replace(/-\w{12}$/, ''))).toEqual(['backup.sh', 'backup.sh', '备份']);
  expect(await names('PATH=/bin', c, '# moved', b.replace(' ', '\t '), a)).toEqual(before.toReversed());
  expect(await names(b)).toEqual([before[1]]);
  // Names are stored, so a new release must derive the same ones.
  expect(before[0]).toBe('backup.sh-89d6025d27d2');
});

test('lines that are alike stay separate jobs', async () => {
  const [first, second] = await names('DB=a', '@daily dump', 'DB=b', '@daily dump');
  expect(await names('DB=b', '@daily dump', 'DB=a', '@daily dump')).toEqual([second, first]);
  expect(new Set(await names('@daily dump', '@daily dump', 'DB=b', '@daily dump')).size).toBe(3);
});

test('a name shows no secret', async () => {
  const found = await names('@daily PASS=hunter2 dump', '@daily PASS="a hunter2 b" dump', '@daily mysql -phunter2');
  expect(found.map((name) => name.split('-')[0])).toEqual(['dump', 'job', 'mysql']);
});

test.each([
  ['@reboot a', /^crontab:2: @reboot .*across nodes/],
  ['@every 5m a', /^crontab:2: a crontab has no @every.*soloist.yaml/],
  ['~ * * * * a', /^crontab:2: .*"~".*jitter/],
  ['0 1~5 * * * a', /^crontab:2: .*"~"/],
  ['0 25 * * * a', /^crontab:2: .*not a valid hour/],
  ['0 0 31 2 * a', /^crontab:2: .*never/],
  ['* * * * *', /^crontab:2: .*no command/],
  ['0 0 12 * * ? a', /^crontab:2: .*sixth time field/],
  ['0 0 * * * root a', /^crontab:2: .*--user-column/],
  ['CRON_TZ=Mars/Olympus', /^crontab:2: CRON_TZ: .*not a time zone/],
  ['PASS="hunter2', /^crontab:2: PASS: .*closing quote/],
  ['export PASS=hunter2', /^crontab:2: .*neither a variable nor a job/],
  ['0 0 * * PASS=hunter2 dump', /^crontab:2: .*neither/],
])('refuses %s', async (line, expected) => {
  const message = await refusal(crontab(`@daily fine\n${line}`));
  expect(message).toMatch(expected);
  expect(message).not.toContain('hunter2');
});

test('refuses too many jobs or variables at the line that passes the limit', async () => {
  expect(await refusal(crontab('@daily a\n'.repeat(100_000)))).toMatch(/^crontab:10001: .*10,000/);
  expect(await refusal(crontab('A=1\n'.repeat(100_000)))).toMatch(/^crontab:1001: .*1,000/);
});
