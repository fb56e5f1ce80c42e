// From a wall clock's matches to instants, in seconds. These are the two rules of croner's
// `fixedTimeRule: 'no-wildcard'`, in a form that can count ticks without visiting them.
import { CALENDAR_CYCLE, DAY, type WallClock } from './wall-clock.js';
import type { Zone } from './zone.js';

export interface Ticks {
  next(after: number): number | undefined;
  count(after: number, until: number): number;
}

/** No offset, and no change of offset, is this large. */
const NEAR = 2 * DAY;

/** A tick whenever the clock shows a match: none in a gap, and again in a repeated hour. */
export function inRealTime(clock: WallClock, zone: Zone): Ticks {
  return {
    next(after) {
      for (let from = after; from < after + CALENDAR_CYCLE; ) {
        const offset = zone.offset(from + 1);
        const tick = (clock.next(from + offset) ?? Infinity) - offset;
        const [change] = zone.changes(from + 1, Math.min(tick, from + NEAR));
        if (change) from = change.at - 1;
        else if (tick <= from + NEAR) return tick;
        else from = Math.max(from + NEAR, tick - NEAR);
      }
      return undefined;
    },
    count(after, until) {
      let total = clock.count(after + zone.offset(after), until + zone.offset(until));
      for (const change of zone.changes(after, until)) {
        total -= clock.count(change.at - 1 + change.before, change.at - 1 + change.after);
      }
      return total;
    },
  };
}

/** A tick when the clock first reaches or passes a match: at the end of a gap, and on the first pass of an hour. */
export function atFixedTimes(clock: WallClock, zone: Zone): Ticks {
  const highestReading = (instant: number) =>
    Math.max(
      instant + zone.offset(instant),
      ...zone.changes(instant - NEAR, instant).map(({ at, before }) => at - 1 + before),
    );
  return {
    next(after) {
      const reading = clock.next(highestReading(after));
      if (reading === undefined) return undefined;
      const [change] = zone.changes(reading - DAY, reading + DAY);
      if (!change) return reading - zone.offset(reading);
      return reading - change.before < change.at
        ? reading - change.before
        : Math.max(change.at, reading - change.after);
    },
    count(after, until) {
      let total = clock.count(highestReading(after), highestReading(until));
      // The matches that meet at the end of a gap are one tick.
      for (const change of zone.changes(after, until)) {
        total -= Math.max(0, clock.count(change.at - 1 + change.before, change.at + change.after) - 1);
      }
      return total;
    },
  };
}
