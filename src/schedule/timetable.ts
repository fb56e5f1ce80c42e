// The ticks of a schedule. Pure: instants are milliseconds since the epoch.
import { Cron } from 'croner';
import type { Spec } from './spec.js';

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

function walking(next: Timetable['next']): Timetable {
  const within = (after: number, until: number) => {
    const ticks = [];
    for (let tick = next(after); tick !== undefined && tick <= until; tick = next(tick)) ticks.push(tick);
    return ticks;
  };
  return {
    next,
    last: (after, until) => within(after, until).at(-1),
    count: (after, until) => within(after, until).length,
  };
}

/** A `delay` has no ticks of its own: each follows from a run's finish. */
export function timetableOf(spec: Spec): Timetable {
  if ('everyMs' in spec) return grid(spec.everyMs);
  if ('delayMs' in spec) return walking(() => undefined);
  if ('at' in spec) return walking((after) => (spec.at > after ? spec.at : undefined));
  const cron = new Cron(spec.cron, { timezone: spec.timezone });
  return walking((after) => cron.nextRun(new Date(after))?.getTime());
}
