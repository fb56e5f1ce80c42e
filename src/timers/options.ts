// Checks what users pass, before the store is asked.
import { toMs } from '../base/duration.js';
import { configError, quote, SoloistError } from '../base/errors.js';
import { checkName, checkOptions, oneOf } from '../base/input.js';
import { toJson } from '../base/json.js';
import { type Policy, toPolicy } from '../jobs/options.js';
import { checkFires } from '../jobs/scheduler.js';
import { type Spec, toInstant, toSpec } from '../schedule/spec.js';
import type { Setting } from './edits.js';
import { isProgress, type Progress } from './record.js';
import type { ExportedTimer, TimerOptions, TimerWorkerOptions } from './types.js';

const MOST_CONCURRENCY = 10_000;
const KINDS = ['in', 'at', 'cron', 'every'] as const;
const ONE_KIND = 'Give exactly one of in, at, cron and every.';

export const SET_OPTIONS = [...KINDS, 'dialect', 'timezone', 'startAt', 'endAt', 'jitter', 'data'];
export const MANY_OPTIONS = ['key', ...SET_OPTIONS];
export const IMPORT_OPTIONS = [...MANY_OPTIONS, 'paused', 'progress'];

export const checkKey = (key: unknown) => checkName(key, 'timer');

/** A timer that has been checked. It takes the store's time, which `in` counts from. */
export type Request = (now: number, set: string | undefined) => Setting;

function toTiming(options: TimerOptions): Spec | number {
  const given = KINDS.filter((kind) => options[kind] !== undefined);
  const [kind, second] = given;
  if (!kind) throw configError('A timer needs a schedule.', ONE_KIND);
  if (second) throw configError(`${second}: cannot be used with ${kind}.`, ONE_KIND);
  if (kind === 'cron' || kind === 'every') return toSpec(options);
  const stray = (['timezone', 'dialect', 'startAt', 'endAt'] as const).find((key) => options[key] !== undefined);
  if (stray) throw configError(`${stray}: has no effect on ${kind}.`, 'Remove it, or use cron or every.');
  return kind === 'in' ? toMs(options.in, 'in') : { at: toInstant(options.at, 'at') };
}

function toRestored({ paused, progress }: ExportedTimer): Setting['restored'] {
  if (paused === undefined && progress === undefined) return undefined;
  const restored = { paused: oneOf(paused, 'paused', [false, true]) || undefined };
  if (progress === undefined) return restored;
  if (!isProgress(progress)) throw configError('progress: is not what an export wrote.', 'Remove it to start afresh.');
  const { cursor, queuedTo, retry, trigger, failed, crashes, last } = progress as Progress;
  return { ...restored, cursor, queuedTo, retry, trigger, failed, crashes, last };
}

/** `known` is the options that are allowed. `now` need only be roughly right. */
export function toRequest(options: TimerOptions, known: readonly string[], now: number): Request {
  if ((options as { delay?: unknown } | null)?.delay !== undefined) {
    throw configError(
      'delay: is a pause between the runs of a job, and a timer has none.',
      'To run once later, use `in`.',
    );
  }
  checkOptions(options, known, 'A timer');
  const timing = toTiming(options);
  const restored = toRestored(options as ExportedTimer);
  if (typeof timing !== 'number' && restored?.cursor === undefined) checkFires(timing, now);
  const startAt = options.startAt === undefined ? undefined : toInstant(options.startAt, 'startAt');
  const endAt = options.endAt === undefined ? undefined : toInstant(options.endAt, 'endAt');
  if ((endAt ?? Infinity) < (startAt ?? -Infinity)) throw configError('endAt: is before startAt.', 'Check both.');
  const jitterMs = toMs(options.jitter ?? 0, 'jitter') || undefined;
  const data = toJson(options.data, 'data:');
  return (from, set) => {
    const relative = typeof timing === 'number';
    const spec = relative ? { at: from + timing } : timing;
    return { definition: { set, spec, jitterMs, startAt, endAt, data }, relative, restored };
  };
}

/** One of many: an error says which. */
export function toKeyedRequest(item: ExportedTimer, index: number, known: readonly string[], now: number) {
  try {
    if (typeof item !== 'object' || item === null) throw configError('It is not an object.', 'Pass { key, at, data }.');
    return [checkKey(item.key), toRequest(item, known, now)] as const;
  } catch (error) {
    if (!(error instanceof SoloistError)) throw error;
    const which = typeof item?.key === 'string' && item.key ? quote(item.key.slice(0, 200)) : `at index ${index}`;
    const problem = error.message.slice(0, error.message.length - error.remedy.length).trim();
    throw configError(`The timer ${which}: ${problem}`, error.remedy, { cause: error });
  }
}

export interface WorkerSettings {
  readonly concurrency: number;
  readonly policy: Policy;
  readonly replace: boolean;
}

export function checkWorkerOptions(options: TimerWorkerOptions): WorkerSettings {
  checkOptions(
    options,
    ['concurrency', 'retry', 'timeout', 'catchUp', 'catchUpWindow', 'overlap', 'onCrash', 'replace'],
    'handle',
  );
  oneOf(options.overlap, 'overlap', ['skip', 'queue']);
  const { concurrency = 10 } = options;
  if (!Number.isInteger(concurrency) || concurrency < 1 || concurrency > MOST_CONCURRENCY) {
    throw configError(`concurrency: ${quote(concurrency)} is not a count.`, `Use from 1 to ${MOST_CONCURRENCY}.`);
  }
  return { concurrency, policy: toPolicy(options), replace: oneOf(options.replace, 'replace', [false, true]) };
}
