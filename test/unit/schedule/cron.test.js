import { describe, expect, test } from 'vitest';
import { nextTicks } from '../../../src/schedule/next-ticks.js';
import { describeSpec, toSpec } from '../../../src/schedule/spec.js';

// 1 January 2027 is a Friday.
const ticks = (schedule, count, after = '2026-12-31T23:59:59Z') =>
  nextTicks(schedule, { after, count }).map((tick) => tick.toISOString());

function refusal(action) {
  try {
    action();
  } catch (error) {
    expect(error.code).toBe('SOLOIST_CONFIG');
    return error.message;
  }
  return expect.unreachable('it was accepted');
}

describe('days', () => {
  test.each([
    ['unix', '0 0 13 * MON', '01-04 01-11 01-13 01-18'],
    ['unix', '0 0 */2 * MON', '01-11 01-25 02-01'],
    ['robfig', '0 0 */2 * MON', '01-01 01-03 01-04'],
    ['robfig', '0 0 */1 * MON', '01-04 01-11'],
    ['spring', '0 0 0 13 * FRI', '08-13'],
    ['spring', '0 0 0 ? * 2', '01-05'],
    ['quartz', '0 0 0 ? * 2', '01-04'],
    ['unix', '0 0 * * 7', '01-03 01-10'],
    ['unix', '0 0 * * */3', '01-02 01-03 01-06'],
    ['spring', '0 0 0 * * */3', '01-03 01-04 01-07'],
    ['quartz', '0 0 0 ? * */3', '01-02 01-03 01-06'],
    ['spring', '0 0 0 * * sun-tue', '01-03 01-04 01-05 01-10'],
    ['unix', '0 0 * * sat-sun', '01-02 01-03 01-09'],
    ['unix', '0 0 * * sat-tue/2', '01-02 01-04 01-09'],
    ['quartz', '0 0 0 ? * 7-2', '01-02 01-03 01-04 01-09'],
    ['quartz', '0 0 0 ? * L', '01-02 01-09'],
    ['quartz', '0 0 0 ? * 6L', '01-29 02-26'],
    ['spring', '0 0 0 ? * 6L', '01-30 02-27'],
    ['quartz', '0 0 0 ? * 2#5', '03-29 05-31'],
    ['spring', '0 0 0 ? * Mon#1,friL', '01-04 01-29 02-01'],
    ['quartz', '0 0 0 L * ?', '01-31 02-28'],
    ['quartz', '0 0 0 LW * ?', '01-29 02-26 03-31'],
    ['quartz', '0 0 0 L-29 * ?', '01-02 03-02 04-01'],
    ['quartz', '0 0 0 L-1W * ?', '01-29 02-26 03-30'],
    ['quartz', '0 0 0 1W 5 ?', '05-03'],
    ['quartz', '0 0 0 31W * ?', '01-29 03-31 05-31 07-30'],
    ['quartz', '0 0 0 30-2 nov-Jan ?', '01-01 01-02 01-30 01-31 11-01'],
    ['unix', '@weekly', '01-03 01-10'],
    ['quartz', '@MONTHLY', '01-01 02-01'],
  ])('%s %s', (dialect, cron, days) => {
    const expected = days.split(' ').map((day) => `2027-${day}T00:00:00.000Z`);
    expect(ticks({ cron, dialect }, expected.length)).toEqual(expected);
  });

  test('L-n follows leap years', () => {
    expect(ticks({ cron: '0 0 L-28 2 *' }, 2)).toEqual(['2028-02-01T00:00:00.000Z', '2032-02-01T00:00:00.000Z']);
  });

  test('a schedule with years ends', () => {
    expect(ticks({ cron: '0 0 0 1 1 ? 2020,2029-2033/4' }, 5).map((tick) => tick.slice(0, 4))).toEqual([
      '2029',
      '2033',
    ]);
  });

  test('finds a tick that is 40 years away', () => {
    expect(ticks({ cron: '0 0 0 29 2 MON', dialect: 'spring' }, 1, '2072-03-01T00:00Z')).toEqual([
      '2112-02-29T00:00:00.000Z',
    ]);
  });

  test.each([
    { cron: '0 0 30 2 *' },
    { cron: '0 0 0 1 * MON#2', dialect: 'spring' },
    { cron: '0 0 0 * * ? 1999' },
    { cron: '* * 2 ? 3 SUN#2', timezone: 'America/New_York' },
    { at: '2020-01-01T00:00:00Z' },
    { delay: '1s' },
  ])('%j has no tick', (schedule) => expect(ticks(schedule, 1)).toEqual([]));
});

describe('times', () => {
  test.each([
    [{ cron: '5/25 * * * *' }, '00:05:00 00:30:00 00:55:00 01:05:00'],
    [{ cron: '5/25 * * * * *' }, '00:00:05 00:00:30 00:00:55 00:01:05'],
    [{ cron: '0 22-3/2 * * *' }, '00:00:00 02:00:00 22:00:00'],
    [{ cron: '0 /40 * * * ?' }, '00:00:00 00:40:00 01:00:00'],
    [{ cron: ' 0\t14  * * * ', timezone: 'Asia/Shanghai' }, '06:00:00'],
    [{ cron: 'CRON_TZ=Asia/Kathmandu 0 14 * * *' }, '08:15:00'],
    [{ cron: 'TZ=America/St_Johns @daily' }, '03:30:00'],
    [{ cron: '@every 1h30m' }, '00:00:00 01:30:00'],
    [{ every: '20s' }, '00:00:00 00:00:20'],
    [{ at: '2027-01-01T09:00+08:00' }, '01:00:00'],
  ])('%j', (schedule, times) => {
    const expected = times.split(' ').map((time) => `2027-01-01T${time}.000Z`);
    expect(ticks(schedule, expected.length)).toEqual(expected);
  });

  test('are strictly after the instant given', () => {
    expect(ticks({ cron: '* * * * * *' }, 1, '2027-01-01T00:00:00Z')).toEqual(['2027-01-01T00:00:01.000Z']);
    expect(ticks({ cron: '* * * * * *' }, 1, '2027-01-01T00:00:00.999Z')).toEqual(['2027-01-01T00:00:01.000Z']);
  });
});

describe('daylight saving', () => {
  test.each([
    ['runs at the end of a gap', '30 2 * * *', 'Europe/Berlin', '03-27T12:00', '03-28T01:00 03-29T00:30'],
    ['runs once for all times in a gap', '0,30 2,3 * * *', 'Europe/Berlin', '03-27T12:00', '03-28T01:00 03-28T01:30'],
    ['runs after a gap that ends at midnight', '30 23 * * *', 'America/Nuuk', '03-27T12:00', '03-28T01:00 03-29T00:30'],
    ['runs on the first pass only', '30 2 * * *', 'Europe/Berlin', '10-30T12:00', '10-31T00:30 11-01T01:30'],
    ['does not run for a node started in the second pass', '30 2 * * *', 'Europe/Berlin', '10-31T01:10', '11-01T01:30'],
    ['with a step, skips a gap', '*/30 2 * * *', 'Europe/Berlin', '03-27T12:00', '03-29T00:00'],
    ['with a wildcard, runs in both passes', '30 * * * *', 'Europe/Berlin', '10-31T00:00', '10-31T00:30 10-31T01:30'],
  ])('%s', (_, cron, timezone, after, instants) => {
    const expected = instants.split(' ').map((instant) => `2027-${instant}:00.000Z`);
    expect(ticks({ cron, timezone }, expected.length, `2027-${after}Z`)).toEqual(expected);
  });
});

describe('refuses', () => {
  test.each([
    [{ cron: '0 0 12 ? * 2' }, /^cron: .* TUE in spring but MON in quartz\. Set the option dialect/],
    [{ cron: '0 0 12 1 * MON' }, /^cron: .*both day fields in spring but .*either day field in robfig.*dialect/],
    [{ cron: '0 0 12 * * */2' }, /^cron: .*dialect/],
    [{ cron: '' }, /^cron: .*5, 6 or 7 fields/],
    [{ cron: '* * * * *', dialect: 'spring' }, /^cron: .*takes 6 fields/],
    [{ cron: '60 * * * *' }, /^cron: .*"60" is not a valid minute\. Use 0 to 59/],
    [{ cron: '0 0 24 * * *' }, /^cron: .*"24" is not a valid hour/],
    [{ cron: '1,,2 * * * *' }, /^cron: .*"" is not a valid minute/],
    [{ cron: '0 0 0 * *' }, /^cron: .*day of the month/],
    [{ cron: '0 0 L-31 * *' }, /^cron: .*Use 0 to 30/],
    [{ cron: '0 0 * * MON#6' }, /^cron: .*Use 1 to 5/],
    [{ cron: '0 0 * * MONDAY' }, /^cron: .*such as MON/],
    [{ cron: '*/0 * * * *' }, /^cron: .*step of 0/],
    [{ cron: '0 0 0 * * *', dialect: 'quartz' }, /^cron: .*exactly one/],
    [{ cron: '0 0 0 ? * ?', dialect: 'quartz' }, /^cron: .*exactly one/],
    [{ cron: '0 0 0 ? * 0', dialect: 'quartz' }, /^cron: .*Use 1 to 7/],
    [{ cron: '0 0 0 ? * 2#1,3#1', dialect: 'quartz' }, /^cron: .*no list/],
    [{ cron: '0 0/60 * * * ?', dialect: 'quartz' }, /^cron: .*at most 59/],
    [{ cron: '0 0 0 * * ? 2030-2028' }, /^cron: .*backwards/],
    [{ cron: '0 0 L * *', dialect: 'robfig' }, /^cron: .*"L"/],
    [{ cron: '0 5-3 * * *', dialect: 'robfig' }, /^cron: .*backwards/],
    [{ cron: '@dayly' }, /^cron: .*Did you mean "@daily"/],
    [{ cron: '@reboot' }, /^cron: .*across nodes/],
    [{ cron: '0~30 * * * *' }, /^cron: .*jitter/],
    [{ cron: '@every 5' }, /^cron: .*no unit/],
    [{ cron: '@every Xm' }, /^cron: .*not a duration/],
    [{ cron: 5 }, /^cron: /],
    [{ cron: `${'1,'.repeat(1000)}1 * * * *` }, /^cron: .*1000 characters/],
    [{ cron: 'CRON_TZ=Mars/Olympus @daily' }, /^cron: .*not a time zone/],
    [{ cron: 'CRON_TZ=Asia/Tokyo @daily', timezone: 'UTC' }, /^timezone: .*differs/],
    ...['Mars/Olympus', 'CST', 'BST', '+08:00', '', null].map((timezone) => [
      { cron: '@daily', timezone },
      /^timezone: .*IANA/,
    ]),
    [{ cron: '@daily', dialect: 'vixie' }, /^dialect: /],
    [{ every: '1d', timezone: 'Asia/Tokyo' }, /^timezone: .*no effect/],
    [{ every: 0 }, /^every: /],
    [{ cron: '@daily', every: '1s' }, /^every: .*exactly one/],
    [{}, /exactly one/],
    ...['2030-01-01T09:00', '2030-01-01', '2030-02-30T00:00Z', '2030-01-01T25:00Z', 'soon', 5, new Date('x')].map(
      (at) => [{ at }, /^at: .*offset/],
    ),
    [{ cron: '@daily', timeZone: 'UTC' }, /Did you mean "timezone"/],
  ])('%j', (schedule, message) => expect(refusal(() => nextTicks(schedule))).toMatch(message));

  test.each([{ count: 10_001 }, { count: 1.5 }, { count: -1 }, { after: 'today' }])('%j', (options) => {
    expect(refusal(() => nextTicks({ every: '1s' }, options))).toMatch(new RegExp(`^${Object.keys(options)}: `));
  });
});

describe('a spec', () => {
  test('needs no dialect where all that read the expression agree', () => {
    expect(toSpec({ cron: '0 0 12 ? * MON-FRI' }).dialect).toBe('spring');
    expect(toSpec({ cron: '0 0 12 * * 2' }).dialect).toBe('spring');
    expect(toSpec({ cron: '0 0 12 ? * L' }).dialect).toBe('quartz');
  });

  test('is the same however the schedule is spelt', () => {
    const spec = { cron: '0 9 * * MON', dialect: 'unix', timezone: 'Asia/Kolkata' };
    expect(toSpec({ cron: 'CRON_TZ=Asia/Kolkata  0 9 * *\tmon' })).toEqual(spec);
    expect(toSpec(spec)).toEqual(spec);
    expect(describeSpec(spec)).toBe('0 9 * * MON (Asia/Kolkata)');
    expect(toSpec({ cron: '@every 90s' })).toEqual(toSpec({ every: 'PT1M30S' }));
  });
});
