import { Cron } from 'croner';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { cache } from '../../../src/base/cache.js';
import { toSpec } from '../../../src/schedule/spec.js';
import { timetableOf } from '../../../src/schedule/timetable.js';
import { WallClock } from '../../../src/schedule/wall-clock.js';

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
const of = (schedule) => timetableOf(JSON.parse(JSON.stringify(toSpec(schedule))));
const check = (numRuns, ...property) => fc.assert(fc.property(...property), { seed: 20_270_101, numRuns });

function walk(next, after, until) {
  const ticks = [];
  for (let tick = next(after); tick <= until; tick = next(tick)) ticks.push(tick);
  return ticks;
}

// Changes of an hour, half an hour and two hours, at night and at midnight.
const CHANGES = [
  ['America/New_York', '2027-03-14T07:00Z'],
  ['America/New_York', '2027-11-07T06:00Z'],
  ['Australia/Lord_Howe', '2024-04-06T15:00Z'],
  ['Australia/Lord_Howe', '2024-10-05T15:30Z'],
  ['Antarctica/Troll', '2024-03-31T01:00Z'],
  ['Antarctica/Troll', '2024-10-27T01:00Z'],
  ['America/Sao_Paulo', '2018-02-18T02:00Z'],
  ['America/Sao_Paulo', '2018-11-04T03:00Z'],
  ['America/Havana', '2023-11-05T05:00Z'],
  ['UTC', '2028-03-01T00:00Z'],
];
// croner drops a fixed time in a gap that ends on another day.
const GAPS_TO_MIDNIGHT = [
  ['America/Nuuk', '2024-03-31T01:00Z'],
  ['Pacific/Apia', '2011-12-30T10:00Z'],
];

const crons = fc
  .tuple(
    fc.constantFrom('0', '59', '0,30', '*/45'),
    fc.constantFrom('0', '30', '59', '0,15,45', '28-31', '*/20'),
    fc.constantFrom('*', '0', '1', '2', '3', '23', '0-3', '1,2,23', '*/2'),
    fc.constantFrom('* * *', '* * *', '* * SUN', '* * MON-SAT', '*/2 * *', 'L * *'),
  )
  .map((fields) => fields.join(' '));
const distances = fc.oneof(
  fc.constantFrom(0, 1, 1000, HOUR),
  fc.integer({ min: 0, max: 3 * HOUR }),
  fc.integer({ min: 0, max: 5 * DAY }),
);
const stretches = (changes) =>
  fc
    .tuple(crons, fc.constantFrom(...changes), distances, distances, distances)
    .map(([cron, [timezone, at], a, b, c]) => {
      const [after, middle, until] = [-a, b, c - HOUR].map((ms) => Date.parse(at) + ms).sort((x, y) => x - y);
      return { cron, timezone, after, middle, until };
    });
const anyStretch = stretches([...CHANGES, ...GAPS_TO_MIDNIGHT]);

test('the set of ticks does not depend on the starting instant', () => {
  check(1000, anyStretch, ({ cron, timezone, after, middle, until }) => {
    const { next } = of({ cron, timezone });
    expect(walk(next, middle, until)).toEqual(walk(next, after, until).filter((tick) => tick > middle));
  });
});

test('last and count agree with walking', () => {
  check(1000, anyStretch, ({ cron, timezone, after, middle, until }) => {
    const { next, last, count } = of({ cron, timezone });
    for (const from of [after, middle]) {
      const ticks = walk(next, from, until);
      expect([count(from, until), last(from, until)]).toEqual([ticks.length, ticks.at(-1)]);
    }
    expect([count(until, after), last(until, after)]).toEqual([0, undefined]);
  });
});

test('ticks around a change of the clocks are those that croner finds by itself', () => {
  check(1000, stretches(CHANGES), ({ cron, timezone, after, middle, until }) => {
    const croner = new Cron(cron, { timezone, fixedTimeRule: 'no-wildcard' });
    for (const from of [after, middle, until]) {
      expect(of({ cron, timezone }).next(from)).toBe(croner.nextRun(new Date(from)).getTime());
    }
  });
});

test.each(['0 15 1-3 * * *', '0 */20 1,2 * * SUN', '0 0 0 L-2W * ?', '0 0 2 ? 3,10 SUNL 2025-2040/3'])(
  'last and count of %s agree with walking over twenty years',
  (cron) => {
    const { next, last, count } = of({ cron, timezone: 'Europe/London' });
    const [after, until] = [Date.UTC(2020, 5, 7), Date.UTC(2041, 1, 3)];
    const ticks = walk(next, after, until);
    expect([count(after, until), last(after, until)]).toEqual([ticks.length, ticks.at(-1)]);
  },
);

test('30 million missed ticks are counted without visiting them', () => {
  const { last, count } = of({ cron: '* * * * * *', timezone: 'America/New_York' });
  const steps = vi.spyOn(WallClock.prototype, 'next');
  const after = Date.UTC(2027, 0, 1);
  expect(count(after, after + 30e9 + 999)).toBe(30e6);
  expect(last(after, after + 30e9 + 999)).toBe(after + 30e9);
  expect(steps.mock.calls.length).toBeLessThan(50);
  steps.mockRestore();
});

test('jobs that share a schedule share its answers', () => {
  const steps = vi.spyOn(WallClock.prototype, 'next');
  const tick = Date.UTC(2027, 0, 1);
  for (let job = 0; job < 10_000; job++) {
    const { next, last, count } = of({ cron: '*/2 * * * * *', timezone: 'Asia/Tokyo' });
    const now = tick + (job % 1000);
    if (last(tick - 2000, now) !== tick || count(tick - 2000, now) !== 1 || next(now) !== tick + 2000) expect.fail();
  }
  expect(steps).toHaveBeenCalledTimes(2);
  steps.mockRestore();
});

test('every and at count as they tick', () => {
  const instants = fc.integer({ min: 0, max: 100 });
  const schedules = fc.oneof(
    instants.map((ms) => ({ every: ms + 1 })),
    instants.map((ms) => ({ at: new Date(ms) })),
  );
  check(300, schedules, instants, instants, (schedule, after, until) => {
    const timetable = of(schedule);
    const ticks = walk((instant) => timetable.next(instant), after, until);
    expect([timetable.count(after, until), timetable.last(after, until)]).toEqual([ticks.length, ticks.at(-1)]);
  });
});

test('a cache is bounded', () => {
  const remembered = cache(2);
  const make = vi.fn();
  for (const key of ['a', 'a', 'b', 'c', 'a']) remembered(key, make);
  expect(make).toHaveBeenCalledTimes(4);
});
