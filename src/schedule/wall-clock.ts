// The readings of a wall clock that match a cron expression. A reading is in seconds, counted as if it were UTC.
import { Cron } from 'croner';
import { cache } from '../base/cache.js';
import type { Fields } from './dialects.js';

export const DAY = 86_400;
/** The calendar repeats every 400 years: what does not happen in that time never does. */
export const CALENDAR_CYCLE = 146_097 * DAY;

/** Months are numbered from January of year 0. */
function monthOf(reading: number): number {
  const date = new Date(reading * 1000);
  return date.getUTCFullYear() * 12 + date.getUTCMonth();
}

function startOf(month: number): number {
  return Date.UTC(Math.floor(month / 12), month % 12) / 1000;
}

const shapes = cache<string, number[]>(10_000);

/** The matching days of a month, from 0. They depend only on its length and its first weekday. */
function daysIn(month: number, { days, weekdays, eitherDay }: Fields): number[] {
  const start = startOf(month);
  const length = (startOf(month + 1) - start) / DAY;
  return shapes(`${length} ${(start / DAY) % 7} ${days} ${weekdays} ${eitherDay}`, () => {
    // croner has no L-n. One that falls before the 1st becomes the 31st, which a month so short lacks too.
    const plain = days.replace(/L-(\d+)/g, (_, back) => String(length > Number(back) ? length - Number(back) : 31));
    const cron = new Cron(`0 0 ${plain} * ${weekdays}`, { utcOffset: 0, domAndDow: !eitherDay });
    return Array.from({ length }, (_, day) => day).filter((day) => cron.match(new Date((start + day * DAY) * 1000)));
  });
}

export class WallClock {
  private readonly perDay: number;

  constructor(private readonly fields: Fields) {
    this.perDay = fields.hours.length * fields.minutes.length * fields.seconds.length;
  }

  /** The first match strictly after `after`. */
  next(after: number): number | undefined {
    for (const midnight of this.days(after, after + CALENDAR_CYCLE)) {
      const passed = this.timesUpTo(after - midnight);
      if (passed < this.perDay) return midnight + this.time(passed);
    }
    return undefined;
  }

  /** The matches in (`after`, `until`]; negative if the clock went back. */
  count(after: number, until: number): number {
    let total = 0;
    for (const midnight of this.days(Math.min(after, until), Math.max(after, until))) {
      total += this.timesUpTo(until - midnight) - this.timesUpTo(after - midnight);
    }
    return total;
  }

  /** The start of each matching day, in the months from that of `from` to that of `to`. */
  private *days(from: number, to: number): Generator<number> {
    const { months, years } = this.fields;
    for (let month = monthOf(from), last = monthOf(to); month <= last; month++) {
      if (!months.includes((month % 12) + 1) || years?.includes(Math.floor(month / 12)) === false) continue;
      const start = startOf(month);
      for (const day of daysIn(month, this.fields)) yield start + day * DAY;
    }
  }

  /** How many of a day's times are at or before `second`. */
  private timesUpTo(second: number): number {
    if (second < 0) return 0;
    if (second >= DAY) return this.perDay;
    const { hours, minutes, seconds } = this.fields;
    const below = (values: readonly number[], limit: number) => values.findLastIndex((value) => value < limit) + 1;
    const [hour, minute] = [Math.floor(second / 3600), Math.floor(second / 60) % 60];
    const inMinute = minutes.includes(minute) ? below(seconds, (second % 60) + 1) : 0;
    const inHour = hours.includes(hour) ? below(minutes, minute) * seconds.length + inMinute : 0;
    return below(hours, hour) * minutes.length * seconds.length + inHour;
  }

  /** The day's time with this index, as a second of the day. */
  private time(index: number): number {
    const { hours, minutes, seconds } = this.fields;
    const pick = (values: readonly number[], each: number) =>
      values[Math.floor(index / each) % values.length] as number;
    return pick(hours, minutes.length * seconds.length) * 3600 + pick(minutes, seconds.length) * 60 + pick(seconds, 1);
  }
}
