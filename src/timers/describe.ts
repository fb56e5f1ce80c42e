// A timer's record as users see it.
import { formatMs } from '../base/duration.js';
import type { HistoryEntry } from '../base/events.js';
import { describeEntry, iso } from '../jobs/history.js';
import type { Entry } from '../jobs/log.js';
import { runId } from '../jobs/record.js';
import { giveBack } from './plan.js';
import { corruptTimer, isOneOff, nextStart, type Owed, stateOf, type TimerRecord } from './record.js';
import type { ExportedTimer, TimerInfo, TimerSchedule } from './types.js';

/** What a timer's run ids begin with. It also seeds the jitter. Escaping keeps it apart from another set's. */
export const fullName = (set: string, key: string) => `${set.replace(/[%/]/g, encodeURIComponent)}/${key}`;

export const dataOf = ({ data }: TimerRecord): unknown => (data === undefined ? undefined : JSON.parse(data));

export function describeRun(set: string, key: string, entry: Entry): HistoryEntry {
  return { ...describeEntry(set, entry), key, id: runId(fullName(set, key), entry[0], entry[6]?.request) };
}

function scheduleOf({ spec, startAt, endAt, jitterMs }: TimerRecord): TimerSchedule {
  return {
    ...('at' in spec && { at: iso(spec.at) }),
    ...('everyMs' in spec && { every: formatMs(spec.everyMs) }),
    ...('cron' in spec && spec),
    ...(startAt !== undefined && { startAt: iso(startAt) }),
    ...(endAt !== undefined && { endAt: iso(endAt) }),
    ...(jitterMs !== undefined && { jitter: formatMs(jitterMs) }),
  };
}

/** A corrupt record, which has no `timer`, shows as failed. */
export function describeTimer(set: string, key: string, timer: TimerRecord | undefined): TimerInfo {
  if (!timer) {
    const last = describeRun(set, key, [0, 'failed', '', 0, 0, 0, { error: corruptTimer(set, key).message }]);
    return { key, state: 'failed', nextAt: null, schedule: {}, data: undefined, last };
  }
  const next = nextStart(timer);
  return {
    key,
    state: stateOf(timer),
    nextAt: next === undefined ? null : new Date(next),
    schedule: scheduleOf(timer),
    data: dataOf(timer),
    last: timer.last ? describeRun(set, key, timer.last) : null,
  };
}

/** No one will report the end of a run. A one-off is owed again, and for a tick the next handler's `onCrash` decides. */
function withoutRun(stored: TimerRecord): TimerRecord {
  const timer = stored.run && !stored.run.replaced && giveBack(stored, stored.run).timer;
  if (!timer) return stored;
  return isOneOff(timer) ? timer : { ...timer, retry: { ...(timer.retry as Owed), unfinished: true } };
}

/** A corrupt record has only its key. */
export function exportTimer(key: string, stored: TimerRecord | undefined): ExportedTimer {
  if (!stored) return { key };
  const timer = withoutRun(stored);
  const { cursor, queuedTo, retry, trigger, failed, crashes, last, paused } = timer;
  return {
    key,
    ...scheduleOf(timer),
    ...(timer.data !== undefined && { data: dataOf(timer) }),
    ...(paused && { paused }),
    progress: JSON.parse(JSON.stringify({ cursor, queuedTo, retry, trigger, failed, crashes, last })),
  };
}
