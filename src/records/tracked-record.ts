// One record that a node follows: it is read, a decision is made, and the decision's write is sent conditionally.
//
//   idle ──wake──▶ queued ──▶ reading ──reply──▶ queued
//                    │  └───▶ writing ──applied or conflict──▶ queued
//                    ▼           └──no reply──▶ in doubt ──pause──▶ queued
//                  idle ──nothing here needs it──▶ forgotten
//
// A write in doubt may land later. A second write on the same version settles it, as only one of the two can apply,
// so the next decision is written even when it changes nothing. A create cannot be settled that way: it can land
// whenever the key is absent. Such a key is read again at each renewal, unless its record is in use.
import { internalError, quote, type SoloistError } from '../base/errors.js';
import type { Timer } from '../base/runtime.js';
import type { Outcome, StoredRecord, Version, Write } from '../stores/contract.js';
import type { Kind } from './kind.js';
import type { Link } from './link.js';

/** A decision that throws is made again this often, a second apart, and then only when something changes. */
const MOST_RETRIES = 3;
/** News can come faster than it is read, so a decision is made after this many reads in a row. */
const MOST_READS = 3;

export interface Change<T> {
  /** Undefined deletes the record. */
  readonly value: T | undefined;
  readonly label?: string | undefined;
  /** A list of sessions is a hint that only they act on. */
  readonly tell?: 'announce' | 'hint' | readonly string[] | undefined;
}

/** Goes before a hinted key that is meant for one session. The first release takes the whole for a key that it lacks. */
export const addressOf = (session: string) => `to/${session}/`;

export interface Decision<T> {
  readonly write?: Change<T> | undefined;
  /** Runs once the store has confirmed the write, or at once if there is none. True spares the next decision. */
  readonly effects?: (() => unknown) | undefined;
}

/** What a record needs of the loop that serves it. */
export interface Loop {
  readonly link: Link;
  /** The tracked records of one kind, by name. */
  ofKind(kind: { readonly name: string }): Map<string, TrackedRecord<unknown>>;
  enqueue(record: TrackedRecord<unknown>): void;
  /** Has the record read again at each renewal, for a while. */
  suspect(record: TrackedRecord<unknown>): void;
  isSuspect(record: TrackedRecord<unknown>): boolean;
}

export abstract class TrackedRecord<T> {
  readonly name: string;
  readonly key: string;
  /** How many calls or decisions in a row have failed. */
  failures = 0;
  /** Why the last of them failed. */
  failure: SoloistError | undefined;
  /** The record as the store last gave or confirmed it. Until then it is taken to be absent. */
  protected value: T | undefined;
  protected revision = 0;
  /** Why the stored value cannot be used, if it cannot. No decision is made then. */
  protected unreadable: SoloistError | undefined;
  readonly #loop: Loop;
  readonly #kind: Kind<T>;
  #phase: 'idle' | 'queued' | 'reading' | 'writing' | 'in doubt' | 'forgotten' = 'idle';
  #owed: 'nothing' | 'decision' | 'read' = 'nothing';
  #readsInARow = 0;
  #version: Version | undefined;
  #sent: Decision<T> | undefined;
  #doubt: Change<T> | undefined;
  #timer: Timer | undefined;
  #onSettled: (() => void)[] | undefined;

  constructor(loop: Loop, kind: Kind<T>, name: string) {
    this.name = name;
    this.key = kind.key(name);
    this.#loop = loop;
    this.#kind = kind;
    loop.ofKind(kind).set(name, this);
  }

  /**
   * The write may be refused, so whatever follows from it belongs in the decision's effects. A decision changes nothing
   * else, except that it may start or give up a local wait whose answer a later decision reads.
   */
  protected abstract decide(): Decision<T>;
  /** Whether anything here depends on the record. If not, it is forgotten. */
  protected abstract get needed(): boolean;
  /** The store has given or confirmed `value`. */
  protected confirmed(): void {}
  /** A write was refused, as another had come first. */
  protected conflicted(): void {}
  /** A call or a decision failed, or the record cannot be read. */
  protected failed(_error: SoloistError): void {}
  /** Whether the next decision may depend on that session being alive. */
  mentions(_session: string): boolean {
    return false;
  }
  /** Whether the record is there, and is wanted here. No one else deletes such a record, so no create can land. */
  get inUse(): boolean {
    return this.value !== undefined && this.needed;
  }

  /** Something that `decide` looks at has changed. */
  wake(): void {
    if (this.#owed === 'nothing') this.#owed = 'decision';
    if (this.#phase === 'idle') this.resume();
  }

  /** The record may have changed. */
  refresh(): void {
    this.#owed = 'read';
    this.wake();
  }

  /** Resolves once no call is in flight and no write is in doubt. */
  settled(): Promise<void> {
    if (this.#phase === 'idle' || this.#phase === 'forgotten') return Promise.resolve();
    this.#onSettled ??= [];
    return new Promise((resolve) => this.#onSettled?.push(resolve));
  }

  /** One timer, which each decision must set again if it still wants it. */
  protected later(delayMs: number, callback = () => this.wake()): void {
    this.cancelTimer();
    if (!this.#loop.link.closed) this.#timer = this.#loop.link.runtime.setTimer(delayMs, callback);
  }

  cancelTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  // The rest is for the loop.

  resume(): void {
    this.#phase = 'queued';
    this.#loop.enqueue(this);
  }

  /** Takes its turn in the queue, and returns the call that it needs, if any. */
  step(): Write | 'read' | undefined {
    const loop = this.#loop;
    this.cancelTimer();
    this.#phase = 'idle';
    if (loop.link.closed || !(this.needed || this.#doubt || loop.isSuspect(this))) return this.#rest();
    const mustRead = this.#owed === 'read';
    this.#owed = 'nothing';
    if (mustRead && this.#readsInARow < MOST_READS) {
      this.#phase = 'reading';
      return 'read';
    }
    const write = this.#decideNow();
    if (mustRead) this.refresh();
    return write;
  }

  read(record: StoredRecord | undefined): void {
    this.#readsInARow++;
    this.#succeeded(() => this.#adopt(record));
  }

  written(outcome: Exclude<Outcome, { status: 'unknown' }>): void {
    const { write, effects } = this.#sent as Decision<T> & { write: Change<T> };
    this.#sent = undefined;
    this.#succeeded(() => {
      if (outcome.status === 'conflict') {
        this.conflicted();
        return this.#adopt(outcome.current);
      }
      this.#endDoubt();
      this.value = write.value;
      this.#version = write.value === undefined ? undefined : outcome.version;
      this.revision = outcome.revision;
      if (write.tell === 'announce' || !this.#loop.link.store.hintsInWrites) this.#tell(write);
      this.confirmed();
      return effects?.();
    });
  }

  /** The loop resumes it after a pause. */
  unanswered(error: SoloistError): void {
    if (this.#phase === 'reading') this.#owed = 'read';
    else {
      if (!this.#doubt?.tell) this.#doubt = this.#sent?.write;
      if (this.#version === undefined) this.#loop.suspect(this);
    }
    this.#phase = 'in doubt';
    this.failures++;
    this.failure = error;
    this.failed(error);
  }

  #decideNow(): Write | undefined {
    this.#readsInARow = 0;
    try {
      if (this.unreadable) this.failed(this.unreadable);
      else return this.#carryOut(this.decide());
    } catch (cause) {
      this.#crashed(cause);
    }
    return this.#rest();
  }

  #carryOut(decision: Decision<T>): Write | undefined {
    const unchanged = this.#doubt && this.value !== undefined ? { value: this.value } : undefined;
    const write: Change<T> | undefined = decision.write ?? unchanged;
    if (!write) {
      this.#doubt = undefined;
      decision.effects?.();
      this.failures = 0;
      this.failure = undefined;
      return this.#rest();
    }
    const value = this.#kind.encode(write.value);
    this.#sent = decision.write ? decision : { write };
    this.#phase = 'writing';
    return { key: this.key, version: this.#version, value, label: write.label, hints: this.#hintsOf(write) };
  }

  #succeeded(apply: () => unknown): void {
    this.failures = 0;
    this.failure = undefined;
    try {
      if (apply() !== true && this.#owed === 'nothing') this.#owed = 'decision';
    } catch (cause) {
      this.#crashed(cause);
    }
    this.#phase = 'idle';
    if (this.#owed === 'nothing') this.#rest();
    else this.resume();
  }

  #adopt(record: StoredRecord | undefined): void {
    if (record?.version !== this.#version) {
      this.#endDoubt();
      this.#version = record?.version;
      this.revision = record?.revision ?? 0;
      this.value = record && this.#kind.read(record);
      this.unreadable = record && this.value === undefined ? this.#kind.refusal(record) : undefined;
      if (this.unreadable) {
        this.#loop.link.events.emit('error', this.unreadable);
        this.#loop.suspect(this);
      }
    }
    if (!this.unreadable) this.confirmed();
  }

  /** The version has moved on. The write in doubt may be what moved it, so others hear of it either way. */
  #endDoubt(): void {
    const doubt = this.#doubt;
    // Several writes may have been in doubt, each meant for other sessions.
    if (doubt) this.#tell(typeof doubt.tell === 'object' ? { ...doubt, tell: 'hint' } : doubt);
    this.#doubt = undefined;
  }

  #tell(write: Change<T>): void {
    const { link } = this.#loop;
    if (write.tell === 'announce') link.announce(this.key);
    else if (write.tell) for (const key of this.#hintsOf(write) ?? []) link.hint(key);
  }

  #hintsOf({ tell }: Change<T>): string[] | undefined {
    if (typeof tell === 'object') return tell.map((session) => addressOf(session) + this.key);
    return tell === 'hint' ? [this.key] : undefined;
  }

  #crashed(cause: unknown): void {
    this.failure = internalError(`deciding what to write to ${quote(this.key)}`, cause);
    if (++this.failures === 1) this.#loop.link.events.emit('error', this.failure);
    if (this.failures <= MOST_RETRIES) this.later(1000);
    this.failed(this.failure);
  }

  #rest(): undefined {
    // Its effects may have woken it again.
    if (this.#phase !== 'idle') return;
    const loop = this.#loop;
    if (!this.needed && !loop.isSuspect(this)) {
      // This is final. Another object may take the key, and a late timer must not bring this one back beside it.
      this.#phase = 'forgotten';
      loop.ofKind(this.#kind).delete(this.name);
    }
    const waiting = this.#onSettled;
    this.#onSettled = undefined;
    if (waiting) for (const resolve of waiting) resolve();
  }
}
