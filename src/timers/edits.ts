// What each call of a user makes of a timer's record. Pure. Undefined is no record, and the same object is no change.
import { isDeepStrictEqual } from 'node:util';
import { cache } from '../base/cache.js';
import { dueAt, dueTicks } from '../jobs/ticks.js';
import type { Spec } from '../schedule/spec.js';
import { timetableOf } from '../schedule/timetable.js';
import { isZone } from '../schedule/zone.js';
import { type Definition, isOneOff, type Progress, type TimerRecord, whole } from './record.js';

/** The instant after which ticks are still to be claimed. */
export const claimedTo = ({ cursor, startAt = Number.NEGATIVE_INFINITY }: TimerRecord) => Math.max(cursor, startAt - 1);

/** Brings `due` in line with the cursor. `name` seeds the jitter. */
export function retimed(name: string, timer: TimerRecord): TimerRecord {
  const tick = timetableOf(timer.spec).next(claimedTo(timer));
  const over = tick === undefined || tick > (timer.endAt ?? Infinity);
  return { ...timer, due: over ? undefined : dueAt(name, timer, tick) };
}

/** A timer with nothing left to run or to show leaves no record. */
export function unlessSpent(timer: TimerRecord): TimerRecord | undefined {
  if (timer.run || timer.untold) return timer;
  return !timer.deleted && (timer.due !== undefined || timer.retry || timer.trigger || timer.failed)
    ? timer
    : undefined;
}

function sameData(a: string | undefined, b: string | undefined): boolean {
  return a === b || (a !== undefined && b !== undefined && isDeepStrictEqual(JSON.parse(a), JSON.parse(b)));
}

const zoneNames = cache<string, string>(1000);

/** Versions of Node choose different names for one zone, so this is only compared, and never stored. */
function canonicalZone(timeZone: string): string {
  // Another process may have stored a zone that this one lacks.
  if (!isZone(timeZone)) return timeZone;
  return zoneNames(timeZone, () => new Intl.DateTimeFormat('en', { timeZone }).resolvedOptions().timeZone);
}

/** Another spelling of a zone has the same ticks, so it must not move a timer. */
function sameSpec(a: Spec, b: Spec): boolean {
  if (!('cron' in a && 'cron' in b) || a.timezone === b.timezone) return isDeepStrictEqual(a, b);
  return isDeepStrictEqual(
    { ...a, timezone: canonicalZone(a.timezone) },
    { ...b, timezone: canonicalZone(b.timezone) },
  );
}

function sameDefinition(a: Definition, b: Definition): boolean {
  const sameBounds = a.startAt === b.startAt && a.endAt === b.endAt && a.jitterMs === b.jitterMs;
  return sameBounds && sameSpec(a.spec, b.spec) && sameData(a.data, b.data);
}

export interface Setting {
  readonly definition: Definition & Pick<TimerRecord, 'set'>;
  /** It was given as `in`, and so asks for a run even if that instant has just had one. */
  readonly relative?: boolean;
  /** From an import. */
  readonly restored?: Partial<Progress & Pick<TimerRecord, 'paused'>> | undefined;
}

/** A one-off's cursor is at its instant, or just before. Any other is from before its line was given a new time. */
function restoredOf({ definition: { spec }, restored }: Setting): Setting['restored'] {
  const cursor = restored?.cursor;
  if (!('at' in spec) || cursor === undefined || cursor === spec.at || cursor === spec.at - 1) return restored;
  return { paused: restored?.paused, last: restored?.last };
}

export function set(name: string, stored: TimerRecord | undefined, setting: Setting, now: number) {
  const { definition, relative } = setting;
  const restored = restoredOf(setting);
  const { spec } = definition;
  const old = stored?.deleted ? undefined : stored;
  if (old && sameDefinition(old, definition)) {
    const again = isOneOff(old) && !restored && (old.failed || (relative && old.due === undefined));
    if (!again) return old;
  }
  const repeats = stored && !isOneOff(stored) && !isOneOff(definition);
  // An export that is no further on than the stored timer would have its ticks and retries run again.
  const outdated = repeats && stored.cursor >= (restored?.cursor ?? Number.NEGATIVE_INFINITY);
  if (old && outdated && !old.failed && sameSpec(old.spec, spec)) {
    // The ticks are the same ones, so one that is due or running stays so.
    const cursor = (old.startAt ?? now) > now ? Math.max(old.cursor, now) : claimedTo(old);
    const run = old.run && { ...old.run, amended: true };
    return unlessSpent(retimed(name, { ...old, ...definition, cursor, run, paused: (restored ?? old).paused }));
  }
  const fresh = {
    // The clock of the node that claimed the last tick may be ahead of this one.
    cursor: 'at' in spec ? spec.at - 1 : Math.max(now, repeats ? stored.cursor : now),
    trigger: repeats ? old?.trigger : undefined,
    // A handler that sets its own key before it kills its process must not escape the count.
    crashes: old?.failed ? undefined : old?.crashes,
    last: old?.last,
    paused: old?.paused,
    untold: stored?.untold,
    run: stored?.run && { ...stored.run, replaced: true },
  };
  const isBehind = outdated && restored?.cursor !== undefined;
  const caughtUp = isBehind && { cursor: stored.cursor, queuedTo: undefined, retry: undefined, trigger: fresh.trigger };
  const timer = whole(Object.assign(fresh, definition), caughtUp ? { ...restored, ...caughtUp } : restored);
  // An exported one-off that has no run in hand is still owed.
  const owed = 'at' in spec && !timer.retry && !timer.trigger && !timer.failed;
  return unlessSpent(retimed(name, owed && restored ? { ...timer, cursor: spec.at - 1 } : timer));
}

export function remove(timer: TimerRecord | undefined): TimerRecord | undefined {
  if (!timer?.run && !timer?.untold) return undefined;
  if (timer.deleted) return timer;
  const { set, spec, cursor, run, untold } = timer;
  return { set, spec, cursor, run, untold, deleted: true };
}

export function pause(timer: TimerRecord): TimerRecord {
  return timer.paused ? timer : { ...timer, paused: true };
}

/** The cursor past the ticks that should have started by now. One that waits out its jitter is still to come. */
const pastDue = (name: string, timer: TimerRecord, now: number) =>
  dueTicks(name, timer, timer, now)?.last ?? timer.cursor;

/** A repeating timer goes on from now. A one-off is never missed. */
export function resume(name: string, timer: TimerRecord, now: number): TimerRecord | undefined {
  if (!timer.paused) return timer;
  if (isOneOff(timer)) return { ...timer, paused: undefined };
  return unlessSpent(retimed(name, { ...timer, paused: undefined, cursor: pastDue(name, timer, now) }));
}

/** A one-off runs now instead of later. A repeating timer has one run more, after any retry that it owes. */
export function trigger(name: string, timer: TimerRecord, now: number, request: string): TimerRecord {
  if (timer.trigger) return timer;
  const { spec, cursor, failed, run } = timer;
  const retry = timer.retry && { ...timer.retry, notBefore: Math.min(now, timer.retry.notBefore ?? now) };
  // A second run of a one-off that is under way would have another id, so no idempotency key could stop it.
  if ('at' in spec && run && !run.replaced) return timer;
  if ('at' in spec && retry) return { ...timer, retry: { ...retry, reason: 'trigger' } };
  if ('at' in spec && failed && timer.due === undefined) {
    // Its work may have been done in part, so it keeps the id and the instant that it had.
    const [at = spec.at, , , , , , detail] = timer.last ?? [];
    const again = { at, request: detail?.request, reason: 'trigger', notBefore: now } as const;
    return { ...timer, retry: again, failed: undefined };
  }
  return retimed(name, {
    ...timer,
    cursor: 'at' in spec ? spec.at : failed ? pastDue(name, timer, now) : cursor,
    retry,
    trigger: { at: now, reason: 'trigger', request },
    failed: undefined,
  });
}
