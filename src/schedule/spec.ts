// A schedule as the user writes it, and as a job's record stores it.
import { type Duration, formatMs, toMs } from '../base/duration.js';
import { configError } from '../base/errors.js';

export type Dialect = 'unix' | 'spring' | 'quartz' | 'robfig';

/** Exactly one of `cron`, `every`, `delay` and `at`. */
export interface Schedule {
  /** A cron expression, a macro such as `@daily`, or either after `CRON_TZ=ZONE`. */
  cron?: string;
  /** How to read `cron`. Needed only where the dialects would disagree. */
  dialect?: Dialect;
  /** The IANA zone that `cron` is read in. Default UTC. */
  timezone?: string;
  /** A fixed rate, on a grid from the epoch. */
  every?: Duration;
  /** A fixed pause after the last finish on any node. */
  delay?: Duration;
  /** Once: a Date, or ISO 8601 text with an offset. */
  at?: Date | string;
}

export const SCHEDULE_OPTIONS = ['cron', 'dialect', 'timezone', 'every', 'delay', 'at'] as const;

/** Part of the stored format. Equal schedules give equal JSON. */
export type Spec =
  | { readonly cron: string; readonly dialect: Dialect; readonly timezone: string }
  | { readonly everyMs: number }
  | { readonly delayMs: number }
  | { readonly at: number };

/** Checks a schedule, and passes over any other keys. */
export function toSpec(schedule: Schedule): Spec {
  const { cron, every, delay, at } = schedule;
  if ([cron, every, delay, at].filter((given) => given !== undefined).length !== 1) {
    throw configError('A schedule needs exactly one of cron, every, delay and at.', 'Give one of them.');
  }
  if (every !== undefined) return { everyMs: toMs(every, 'every', 1) };
  if (delay !== undefined) return { delayMs: toMs(delay, 'delay', 1) };
  if (at !== undefined) return { at: new Date(at).getTime() };
  return { cron: cron as string, dialect: schedule.dialect ?? 'unix', timezone: schedule.timezone ?? 'UTC' };
}

export function describeSpec(spec: Spec): string {
  if ('everyMs' in spec) return `every ${formatMs(spec.everyMs)}`;
  if ('delayMs' in spec) return `${formatMs(spec.delayMs)} after each finish`;
  if ('at' in spec) return `at ${new Date(spec.at).toISOString()}`;
  return `${spec.cron} (${spec.timezone})`;
}

export function toInstant(value: Date | string, _option: string): number {
  return new Date(value).getTime();
}
