// A timer's stored record, and where it belongs in the index of its set.
import { quote, SoloistError } from '../base/errors.js';
import { hash } from '../base/hash.js';
import { type Entry, isEntry } from '../jobs/log.js';
import { isNotice, isSpec, type Notice, type Pending, type Running, type Timing } from '../jobs/record.js';
import { type Check, fields, flag, instant, Kind, number, optional, text } from '../records/kind.js';
import { shared } from '../schedule/spec.js';
import type { Slot, StoredRecord } from '../stores/contract.js';
import { TIMER_KIND } from '../stores/timers/keys.js';

/** What `set` gives. */
export interface Definition extends Timing {
  readonly startAt?: number | undefined;
  readonly endAt?: number | undefined;
  /** JSON text in memory, so that a handler which changes its copy changes nothing that is stored. */
  readonly data?: string | undefined;
}

export interface Owed extends Pending {
  /** When its first attempt that started was claimed. */
  readonly since?: number | undefined;
  /** How many of the earlier attempts were cut short by a crash or a shutdown. `retry` does not count them. */
  readonly interrupted?: number | undefined;
  /** From an export: this attempt was running, and its end is unknown. */
  readonly unfinished?: boolean | undefined;
}

/**
 * `replaced` means that the timer has been moved or deleted since, so that this run's end leaves no retry. `amended` means
 * that it has been set anew with the same ticks.
 */
export type Claim = Owed & Running & { readonly amended?: boolean };

/** How far a timer has got. An export carries this. */
export interface Progress {
  /** Every tick up to this instant has been claimed or passed over. */
  readonly cursor: number;
  /** Ticks up to here came due during a run, and wait their turn under `overlap: 'queue'`. */
  readonly queuedTo?: number | undefined;
  readonly retry?: Owed | undefined;
  readonly trigger?: Owed | undefined;
  readonly failed?: boolean | undefined;
  /** How many runs in a row have lost their node. */
  readonly crashes?: number | undefined;
  readonly last?: Entry | undefined;
}

export interface TimerRecord extends Definition, Progress {
  /** The set's name, where its id is a hash. */
  readonly set?: string | undefined;
  /** When the first tick after the cursor should start. Stored, so that a reader need not know the time zone. */
  readonly due?: number | undefined;
  readonly paused?: boolean | undefined;
  readonly run?: Claim | undefined;
  /** The record stays until its run has ended, so that the run of a new timer with this key cannot overlap it. */
  readonly deleted?: boolean | undefined;
  /** Until a failure has been told, the record stays, and is indexed among the running, where a dead node's are found. */
  readonly untold?: Notice | undefined;
}

const owed = {
  at: instant,
  reason: optional(text),
  request: optional(text),
  attempt: optional(number),
  notBefore: optional(instant),
  since: optional(instant),
  interrupted: optional(number),
  unfinished: optional(flag),
};
const progress = {
  cursor: instant,
  queuedTo: optional(instant),
  retry: optional(fields(owed)),
  trigger: optional(fields(owed)),
  failed: optional(flag),
  crashes: optional(number),
  last: optional(isEntry),
};
export const isProgress = fields(progress);

// A cron expression is not read here: the record is sound even where this process lacks its time zone.
const SHAPES = [
  fields({ at: instant }),
  fields({ everyMs: number }),
  fields({ cron: text, dialect: text, timezone: text }),
];
const isTimerSpec: Check = (spec) =>
  SHAPES.some((shape) => shape(spec)) && ('cron' in (spec as object) || isSpec(spec));

/**
 * A record with every field there. Adding a field to a spread copy gives each copy a hidden class of its own, which costs
 * more than all the rest of a claim. Fields of a later release are kept.
 */
export function whole(timer: TimerRecord, more?: Partial<TimerRecord>): TimerRecord {
  const blank = {
    set: undefined,
    spec: undefined,
    jitterMs: undefined,
    startAt: undefined,
    endAt: undefined,
    cursor: undefined,
    due: undefined,
    queuedTo: undefined,
    paused: undefined,
    failed: undefined,
    deleted: undefined,
    crashes: undefined,
    retry: undefined,
    trigger: undefined,
    run: undefined,
    last: undefined,
    untold: undefined,
    data: undefined,
  } satisfies Record<keyof TimerRecord, undefined>;
  return Object.assign(blank as object, timer, more);
}

export const TIMERS = new Kind<TimerRecord>(
  TIMER_KIND,
  fields({
    ...progress,
    spec: isTimerSpec,
    jitterMs: optional(number),
    startAt: optional(instant),
    endAt: optional(instant),
    due: optional(instant),
    paused: optional(flag),
    deleted: optional(flag),
    untold: optional(isNotice),
    run: optional(fields({ ...owed, session: text, node: text, startedAt: instant })),
  }),
  {
    revive(parsed) {
      const record = parsed as { spec: Timing['spec']; data?: unknown };
      if ('cron' in record.spec) record.spec = shared(record.spec);
      if (record.data !== undefined) record.data = JSON.stringify(record.data);
      return whole(record as TimerRecord);
    },
    encode(timer) {
      if (timer.data === undefined) return JSON.stringify(timer);
      return `${JSON.stringify({ ...timer, data: undefined }).slice(0, -1)},"data":${timer.data}}`;
    },
  },
);

/** A set's name in the store's keys, which have no room for both a long name and a long key. */
export function setId(name: string): string {
  if (/^[\w.-]{1,24}$/.test(name)) return name;
  // Loaded on use: it would add a fifth to the time that importing the library takes.
  const { createHash } = process.getBuiltinModule('node:crypto');
  return `~${createHash('sha256').update(name).digest('base64url').slice(0, 20)}`;
}

/** Whether `setId` made this from a name that it could not keep. */
export const isHashedId = (id: string) => /^~[\w-]{20}$/.test(id);

// Each timer is in one lane of its set's index. The lanes, and the hash that picks a partition, are part of the format.
export const PARTITIONS: readonly string[] = [...'0123456789abcdef'];
/** Timers that may be what kills their nodes. A node runs one of them at a time, so they cannot kill each other. */
export const SUSPECT = 'S';
export const WAITING_LANES = [...PARTITIONS, SUSPECT];
export const RESTING = {
  running: { lane: 'R', at: 0 },
  paused: { lane: 'P', at: 0 },
  failed: { lane: 'F', at: 0 },
} as const satisfies Record<string, Slot>;

/** A record that is no timer, and gives its key a version. Nodes delete it once its cursor has passed. */
export const placeholder = (until: number, set?: string): TimerRecord => ({
  set,
  spec: { at: 0 },
  cursor: until,
  deleted: true,
});
export const isPlaceholder = ({ deleted, run, untold }: TimerRecord) => !!deleted && !run && !untold;

/** One crash is most likely another's fault. */
export const SUSPECT_AFTER_CRASHES = 2;
const LATEST_SLOT = 10 ** 15 - 1;

export const isOneOff = ({ spec }: Timing) => 'at' in spec;

/** When the next run should start, if nothing is running by then. What an operator triggered goes on through a pause. */
export function nextStart({ retry, trigger, paused, failed, due }: TimerRecord): number | undefined {
  if (failed || (paused && !trigger && retry?.reason !== 'trigger')) return undefined;
  return retry ? (retry.notBefore ?? retry.at) : (trigger?.at ?? due);
}

export function stateOf(timer: TimerRecord): 'waiting' | keyof typeof RESTING {
  if (timer.run || timer.deleted) return 'running';
  if (timer.failed) return 'failed';
  return timer.paused && nextStart(timer) === undefined ? 'paused' : 'waiting';
}

export function slotOf(key: string, timer: TimerRecord): Slot {
  const state = timer.untold ? 'running' : stateOf(timer);
  if (state !== 'waiting') return RESTING[state];
  const suspect = (timer.crashes ?? 0) >= SUSPECT_AFTER_CRASHES;
  return {
    lane: suspect ? SUSPECT : (PARTITIONS[hash(key) % PARTITIONS.length] as string),
    at: Math.min(LATEST_SLOT, Math.max(0, Math.ceil(nextStart(timer) ?? 0))),
  };
}

/** A key as it was last read. With a version and no timer, its record is corrupt. */
export interface Seen {
  readonly key: string;
  readonly version: StoredRecord['version'] | undefined;
  readonly timer: TimerRecord | undefined;
  /** Where its index entry is. Nodes move that of a corrupt record among the failed. */
  readonly slot: Slot | undefined;
}

export function see(key: string, record: StoredRecord | undefined): Seen {
  const timer = record && TIMERS.read(record);
  return { key, version: record?.version, timer, slot: timer ? slotOf(key, timer) : record && RESTING.failed };
}

/** The record as a write that has applied left it. */
export function written(key: string, timer: TimerRecord | undefined, version: Seen['version']): Seen {
  return { key, version: timer && version, timer, slot: timer && slotOf(key, timer) };
}

export const isCorrupt = ({ version, timer }: Seen) => version !== undefined && !timer;

export function corruptTimer(set: string, key: string): SoloistError {
  const problem = `The record of the timer ${quote(key)} in ${quote(set)} is not one that Soloist wrote, so it does not run.`;
  return new SoloistError('SOLOIST_CORRUPT', problem, 'Set it again, or delete it.');
}
