// What a store does. There is no election, lock or job logic here: each algorithm is written once, above it.
//
// Rules for every call:
// - It settles within about `timeoutMs`, with the server silent too, and a later call reconnects by itself.
//   A large batch may go in parts, which each have that long for as long as the server answers.
// - A write is never sent twice, unless the server has said that the first one did nothing.
// - It fails with a SoloistError (UNREACHABLE, FORBIDDEN, CONFIG or NOT_FOUND) that holds no secret.
// - It sees only its own cluster.
import type { SoloistError } from '../base/errors.js';
import type { Runtime } from '../base/runtime.js';

/**
 * A key is `KIND/NAME`. KIND is lower-case ASCII letters. NAME is any well-formed Unicode text, with slashes
 * and NUL too, and is compared byte for byte.
 */
export const MAX_KEY_BYTES = 256;
/** A value is well-formed Unicode text without NUL, and is not empty. */
export const MAX_VALUE_BYTES = 192 * 1024;
/** A create can land whenever its key is absent. This is far longer than a connection can still deliver one. */
export const LATE_CREATE_MS = 3_600_000;

/** Opaque. A stale version never applies, even after its record was deleted and created again. */
export type Version = string | number;

export interface Stamp {
  readonly version: Version;
  /**
   * A safe integer above that of every earlier write to this key, before any deletion too, and the same for
   * everyone who reads this write. Fencing tokens are revisions.
   */
  readonly revision: number;
}

export interface StoredRecord extends Stamp {
  readonly key: string;
  readonly value: string;
}

/** A create has no `version`, a delete has no `value`, a replace has both. */
export interface Write {
  readonly key: string;
  readonly version: Version | undefined;
  /** Writing the value that is already there still makes a new version. */
  readonly value: string | undefined;
  /** The holder's node name, for stores whose own tools can show one. Never read back. */
  readonly label?: string | undefined;
  /** For a timer: the index entries that go and come, atomically with the record. One that is not there is passed over. */
  readonly from?: Slot | undefined;
  readonly to?: Slot | undefined;
  /** Keys to hint once a create or a replace has applied. A store without `hintsInWrites` passes over them. */
  readonly hints?: readonly string[] | undefined;
}

export type Outcome =
  /** After a delete the stamp means nothing. */
  | ({ readonly status: 'applied' } & Stamp)
  /** The write did nothing, and never will. `current` was read at the refusal or after it. */
  | { readonly status: 'conflict'; readonly current: StoredRecord | undefined }
  /** The write may have landed, or may land later. */
  | { readonly status: 'unknown'; readonly error: SoloistError };

export interface SessionEntry {
  /** Up to 40 lower-case ASCII letters, digits and inner hyphens. Never reused. */
  readonly id: string;
  readonly node: string;
}

export interface SessionState extends SessionEntry {
  /** Past its ttl by the store's judgement, and not yet declared dead. */
  readonly expired: boolean;
}

/** All that a node at rest asks for. Its size does not grow with the records or the live sessions. */
export interface Pulse {
  /** The change counter: differs after each `announce`. */
  readonly changes: string;
  /** Differs whenever the set of sessions does. */
  readonly sessions: string;
  /** Ids for which `declareDead` is expected to succeed. */
  readonly expired: readonly string[];
}

/** May be lost, late or repeated. Polling alone is correct. */
export interface Hint {
  /** Records worth reading again. Absent when the store cannot say which: the listener then polls at once. */
  readonly keys?: readonly string[];
  /** The change counter around one `announce`, only where `keys` is the whole of what it named. */
  readonly before?: string;
  readonly after?: string;
}

export interface Finding {
  readonly check: string;
  readonly level: 'ok' | 'warning' | 'problem';
  readonly message: string;
}

/** A timer's place in the index of its set. */
export interface Slot {
  /** One ASCII letter or digit. */
  readonly lane: string;
  /** A whole number of up to 15 digits. */
  readonly at: number;
}

/** The record is absent, or does not belong here, only if someone has changed it without its index entry. */
export interface Listed {
  readonly key: string;
  readonly record: StoredRecord | undefined;
}

export interface Indexed extends Listed {
  readonly slot: Slot;
}

export interface PageQuery {
  readonly set: string;
  /** Only a lane whose entries are all at 0. */
  readonly lane?: string | undefined;
  readonly prefix: string;
  /** A name, which need not exist. The page begins after it. */
  readonly after?: string | undefined;
  /** Up to 1,000. */
  readonly limit: number;
}

/** The entries of some lanes, of which there is at least one, up to and with the time `until`. */
export interface LaneQuery {
  readonly set: string;
  readonly lanes: readonly string[];
  readonly until: number;
  /** Earlier entries may be left out. It spares a store that would step over the remains of those that are gone. */
  readonly since?: number | undefined;
}

export interface DueQuery extends LaneQuery {
  readonly limit: number;
  /** The store refuses if it knows that this user could claim a timer, and not store the end of its run. */
  readonly toClaim?: boolean;
}

/**
 * A timer's key is `timers/SET/NAME`, where SET is up to 24 ASCII letters, digits and `_.~-`, and NAME is up to 200
 * bytes. Every write of one has `from` or `to`. The cost of these calls does not grow with the timers that they leave out.
 */
export interface TimerIndex {
  /** A page of a set's timers, in the order of their names, by a collation of the store's own. As fresh as `get`. */
  listTimers(query: PageQuery): Promise<Listed[]>;
  /**
   * The earliest entries, up to 1,000, in order of time; and the first time after `until`, or Infinity. May lag behind
   * the writes of others for as long as their hints do.
   */
  dueTimers(query: DueQuery): Promise<{ due: Indexed[]; next: number }>;
  /** As fresh as `dueTimers`. */
  countTimers(query: LaneQuery): Promise<number>;
  /** The size of each set that has a timer. */
  timerSets(): Promise<Map<string, number>>;
}

export interface Store extends TimerIndex {
  /** Where this is, with no secret in it. */
  readonly description: string;
  /** The most keys in one `get` or `write`. They are all timers' keys, or none is. */
  readonly maxBatch: number;
  /** `now()` is up to this much behind the store's clock, and never ahead of it. */
  readonly clockResolutionMs: number;
  /** How often a node at rest polls, where the default of 500 ms does not suit. */
  readonly pollMs?: number;
  /** The most timers in a cluster, where there is a limit. A create past it is `unknown`, with a CONFIG error. */
  readonly maxTimers?: number;
  /** Whether `write` sends the `hints` itself, which saves their readers a round trip. */
  readonly hintsInWrites?: boolean;

  /** The store's time, in milliseconds since the epoch. */
  now(): Promise<number>;

  /**
   * Resolves to the ttl granted: the session outlives the sending of this call, and of each good renewal, by
   * at least that. Builds the cluster's tables or folders again if they have gone.
   */
  openSession(session: SessionEntry, ttlMs: number): Promise<number>;
  /** False once the session is gone; never brings one back. Does not queue behind other calls. */
  renewSession(id: string): Promise<boolean>;
  /** Ends a session, whichever store object opened it. Does nothing if it is gone. */
  closeSession(id: string): Promise<void>;
  listSessions(): Promise<SessionState[]>;
  /**
   * Removes the session if it has expired, atomically against its renewal. True means that it is gone for good,
   * by this call or earlier, so that no renewal can succeed any more. Never answered from a cache.
   */
  declareDead(id: string): Promise<boolean>;

  /** In the order of `keys`. Sees every write that was acknowledged, to anyone, before the call. */
  get(keys: readonly string[]): Promise<(StoredRecord | undefined)[]>;
  /** Every record of one KIND, as fresh as `get`. No snapshot: each that existed throughout is there, once. */
  list(kind: string): Promise<StoredRecord[]>;
  /** Independent conditional writes to distinct keys. Outcomes are in their order. Never rejects. */
  write(writes: readonly Write[]): Promise<Outcome[]>;

  poll(): Promise<Pulse>;
  /** Moves the change counter, then hints `keys` (any number of them) to every watcher. Safe to repeat. */
  announce(keys: readonly string[]): Promise<void>;
  /**
   * The keys that were announced while the change counter went from one polled value to a later one. Undefined if the
   * store cannot name them all, or if an announcement named none. Called only where there is no `watch`.
   */
  announcedBetween?(from: string, to: string): Promise<string[] | undefined>;
  /** Hints `keys` and should leave the counter alone. Absent, with `watch`, where the store has no hints. */
  hint?(keys: readonly string[]): Promise<void>;
  /** Listens until `close`, reconnecting by itself. Called at most once. Resolves after the first try; never rejects. */
  watch?(listener: (hint: Hint) => void): Promise<void>;

  /** Checks that are particular to this kind of store, for `doctor`. Changes nothing. */
  examine?(): Promise<Finding[]>;
  /** The same for what only timers need. It is asked only where some are in use. */
  examineTimers?(): Promise<Finding>;
  /** Frees every socket and timer that the store made, promptly. Sessions still open are left to expire. */
  close(): Promise<void>;
}

export interface OpenOptions {
  /** Any name: well-formed Unicode, up to 200 bytes. */
  readonly cluster: string;
  /** The deadline of each call. Opening may take a few times that, and longer if it makes tables. */
  readonly timeoutMs: number;
  /** False for those who only look: no file, table or folder is made, and a missing one is NOT_FOUND. */
  readonly create: boolean;
  /** For a setting of the server that puts the promises at risk. */
  readonly warn: (message: string) => void;
}

/** A store that is ready to be opened: what `connect` takes in place of a URL. Its members are not public. */
export interface StoreProvider {
  readonly kind: string;
  /** @internal */
  open(options: OpenOptions): Promise<Store>;
  /** @internal By which another thread can open the same store. */
  readonly url?: string;
  /** @internal */
  readonly runtime?: Runtime;
  /** @internal */
  readonly defaultTtlMs?: number;
}
