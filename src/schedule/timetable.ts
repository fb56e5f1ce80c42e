// The ticks of a schedule. Pure: instants are milliseconds since the epoch.
import { cache } from '../base/cache.js';
import { atFixedTimes, inRealTime } from './daylight-saving.js';
import { type Fields, readCron } from './dialects.js';
import { EARLIEST_MS, LATEST_MS, type Spec } from './spec.js';
import { WallClock } from './wall-clock.js';
import { type Zone, zoneOf } from './zone.js';

export interface Timetable {
  /** The first tick strictly after `after`. */
  next(after: number): number | undefined;
  /** The last tick in (`after`, `until`]. Quick however many there are. */
  last(after: number, until: number): number | undefined;
  /** How many ticks are in (`after`, `until`]. Quick however many there are. */
  count(after: number, until: number): number;
}

function grid(everyMs: number): Timetable {
  const index = (instant: number) => Math.floor(instant / everyMs);
  return {
    next: (after) => (index(after) + 1) * everyMs,
    last: (after, until) => (index(until) > index(after) ? index(until) * everyMs : undefined),
    count: (after, until) => Math.max(0, index(until) - index(after)),
  };
}

/** A class, as each of millions of timers has an instant of its own. */
class Once implements Timetable {
  readonly #at: number;

  constructor(at: number) {
    this.#at = at;
  }

  next(after: number): number | undefined {
    return after < this.#at ? this.#at : undefined;
  }

  last(after: number, until: number): number | undefined {
    return this.#at <= until ? this.next(after) : undefined;
  }

  count(after: number, until: number): number {
    return this.last(after, until) === undefined ? 0 : 1;
  }
}

const NO_TICKS: Timetable = { next: () => undefined, last: () => undefined, count: () => 0 };

/** Jobs that share a schedule ask the same few questions each second. */
const ANSWERS_KEPT = 16;

function cron(fields: Fields, zone: Zone): Timetable {
  const ticks = (fields.fixedTime ? atFixedTimes : inRealTime)(new WallClock(fields), zone);
  const nexts = cache<number, number>(ANSWERS_KEPT);
  const lasts = cache<string, number>(ANSWERS_KEPT);
  const counts = cache<string, number>(ANSWERS_KEPT);
  const secondOf = (instant: number) => Math.floor(Math.min(Math.max(instant, EARLIEST_MS), LATEST_MS) / 1000);
  const following = (second: number) => ticks.next(second) ?? Infinity;
  const next = (second: number) => nexts(second, () => following(second));
  // By bisection: `tick` is always a tick, and there is none in (`high`, `until`].
  const lastFrom = (first: number, until: number) => {
    let [tick, high] = [first, until];
    while (tick < high) {
      const middle = Math.floor((tick + high) / 2);
      const found = following(middle);
      if (found <= high) tick = found;
      else high = middle;
    }
    return tick;
  };
  return {
    next(after) {
      const tick = next(secondOf(after)) * 1000;
      return tick > after && tick <= LATEST_MS ? tick : undefined;
    },
    last(after, until) {
      const [first, end] = [next(secondOf(after)), secondOf(until)];
      if (first > end) return undefined;
      return 1000 * (next(first) > end ? first : lasts(`${first} ${end}`, () => lastFrom(first, end)));
    },
    count(after, until) {
      const [first, end] = [next(secondOf(after)), secondOf(until)];
      if (first > end) return 0;
      return next(first) > end ? 1 : counts(`${first} ${end}`, () => 1 + ticks.count(first, end));
    },
  };
}

const grids = cache<number, Timetable>(20_000);
const crons = cache<string, Timetable>(20_000);
/** A claim asks several times about one spec, and making its key costs more than the answer. */
const bySpec = new WeakMap<Spec, Timetable>();

/** Equal specs share a timetable. A `delay` has no ticks of its own: each follows from a run's finish. */
export function timetableOf(spec: Spec): Timetable {
  if ('everyMs' in spec) return grids(spec.everyMs, grid);
  if ('delayMs' in spec) return NO_TICKS;
  if ('at' in spec) return new Once(spec.at);
  return bySpec.get(spec) ?? cronTimetable(spec);
}

function cronTimetable(spec: Extract<Spec, { cron: string }>): Timetable {
  const timetable = crons(`${spec.dialect} ${spec.timezone} ${spec.cron}`, () =>
    cron(readCron(spec.cron, spec.dialect), zoneOf(spec.timezone)),
  );
  bySpec.set(spec, timetable);
  return timetable;
}
