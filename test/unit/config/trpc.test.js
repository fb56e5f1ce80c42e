// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the files' own placeholders
import { expect, test } from 'vitest';
import { nextTicks } from '../../../src/schedule/next-ticks.js';
import { load, refusal } from './files.js';

const beside = {
  'handlers.mjs': 'export const jobs = { t() {} }, strategies = { schedulerA: "race", own: () => true }',
};
const trpc = (network, { timeout = 1000, ...options } = {}) =>
  load(
    'trpc_go.yaml',
    `server:
  service:
    - { name: api, protocol: trpc, network: tcp, ip: "\${POD_IP}" }
    - name: t
      protocol: timer
      network: "${network}"
      timeout: ${timeout}
plugins: { log: {} }`,
    { timezone: 'Asia/Shanghai', beside, ...options },
  );

test('a timer service is a job, in a zone that is stated', async () => {
  const { format, jobs, notes } = await trpc('0 0 14 * * * ?startAtOnce=0&scheduler=schedulerA');
  expect(format).toBe('trpc');
  expect(jobs.map(({ name }) => name)).toEqual(['t']);
  expect(jobs[0].options).toEqual({
    cron: '0 0 14 * * *',
    dialect: 'robfig',
    timezone: 'Asia/Shanghai',
    strategy: 'race',
    holdTime: 1000,
    timeout: 1000,
  });
  expect(notes).toEqual(['Times are read in Asia/Shanghai.']);
});

test.each([
  ['0 */5 * * *', { cron: '0 */5 * * * *', strategy: 'everywhere' }],
  ['0 0 1 * * ?', { cron: '0 0 1 * * ?' }],
  ['0 0 1 * * ??startAtOnce=1', { cron: '0 0 1 * * ?', startAtOnce: true }],
  ['0 0 1 * * ?scheduler=own&holdTime=10', { cron: '0 0 1 * * *', strategy: 'own', holdTime: 10_000 }],
  ['@every 5s?scheduler=leader', { cron: '@every 5s', strategy: 'leader' }],
  ['${WHEN}', { cron: '@daily' }],
])('network: %s', async (network, options) => {
  expect((await trpc(network, { env: { WHEN: '@daily' } })).jobs[0].options).toMatchObject(options);
});

test.each([
  ['0 0 12 13 * MON', [4, 11, 13]],
  ['0 0 12 */2 * MON', [11, 25, 1]],
])('the day fields of %s combine as in the timer', async (network, days) => {
  const { cron, dialect } = (await trpc(network)).jobs[0].options;
  const ticks = nextTicks({ cron, dialect }, { after: '2027-01-01T00:00Z', count: 3 });
  expect(ticks.map((tick) => tick.getUTCDate())).toEqual(days);
});

test('a timeout of 0 is none', async () => {
  expect((await trpc('@daily', { timeout: 0 })).jobs[0].options).not.toHaveProperty('timeout');
});

test('can be checked with no handlers', async () => {
  const { jobs, notes } = await trpc('@daily?scheduler=schedulerA', { beside: {} });
  expect(jobs[0].work).toBeUndefined();
  expect(notes).toContainEqual(expect.stringContaining('--handlers'));
});

test.each([
  ['@daily?schedular=a', /:6: server\.service\[1\]\.network: .*Did you mean "scheduler"/],
  ['@daily?scheduler=schedulerB', /:6: .*Did you mean "schedulerA"/],
  ['@daily?holdTime=1s', /:6: .*holdTime: .*seconds/],
  ['@daily?startAtOnce=true', /:6: .*startAtOnce: .*"1"/],
  ['0 0 1 ? * MON', /:6: .*last "\?"/],
  ['0 0 25 * * *', /:6: .*not a valid hour/],
  ['tcp', /:6: .*fields/],
])('refuses network: %s', async (network, message) => expect(await refusal(trpc(network))).toMatch(message));

test('refuses a timeout with a unit, and two timers of one name', async () => {
  expect(await refusal(trpc('@daily', { timeout: '1s' }))).toMatch(/:7: .*timeout: .*milliseconds/);
  const timer = '\n    - { name: t, protocol: timer, network: "@daily" }';
  expect(await refusal(load('trpc_go.yaml', `server:\n  service:${timer}${timer}`))).toMatch(/:4: .*twice/);
});
