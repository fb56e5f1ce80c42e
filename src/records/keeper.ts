// The one loop under roles, locks and jobs: read a record, decide, write conditionally, and decide again.
//
// An unknown write may land later. A second write on the same version settles it, as only one of the two can apply,
// so a keeper in doubt writes even when it has nothing to change. An unknown create cannot be settled that way: it
// can land whenever the key is absent. Such a key is read again at each renewal, unless its record is in use.
import type { SoloistError } from '../base/errors.js';
import type { Timer } from '../base/runtime.js';
import type { Outcome, StoredRecord, Version } from '../stores/contract.js';
import { corrupt, type Kind } from './kind.js';
import type { Link } from './link.js';

/** Far longer than a connection that its client has dropped can still deliver a request. */
const LATE_CREATE_MS = 3_600_000;

export interface Step<T> {
  /** Undefined deletes the record. */
  readonly value: T | undefined;
  readonly label?: string | undefined;
  readonly tell?: 'announce' | 'hint' | undefined;
  /** Called once the store has confirmed this very write. */
  applied?(revision: number): void;
  /** Asked after that. True saves the next `decide`, unless the keeper has been woken since this one. */
  isLast?(): boolean;
}

/** The keepers of one node, by key. */
export class Keepers {
  readonly link: Link;
  readonly all = new Map<string, Keeper<unknown>>();
  /** Keepers to read again at each renewal, and until when. */
  readonly suspects = new Map<Keeper<unknown>, number>();

  constructor(link: Link) {
    this.link = link;
  }

  wakeAll(): void {
    for (const keeper of [...this.all.values()]) keeper.wake();
  }

  recheck(): void {
    for (const [keeper, until] of this.suspects) {
      if (this.link.runtime.monotonic() > until) this.suspects.delete(keeper);
      if (!keeper.inUse) keeper.refresh();
    }
  }
}

export abstract class Keeper<T> {
  readonly key: string;
  protected readonly link: Link;
  /** The record as last seen. Until `refresh` or a conflict says otherwise, it is taken to be absent. */
  protected value: T | undefined;
  protected revision = 0;
  /** Why the last call failed, until one succeeds. */
  protected failure: SoloistError | undefined;
  readonly #keepers: Keepers;
  readonly #kind: Kind<T>;
  #version: Version | undefined;
  #stale = false;
  #dirty = false;
  #busy = false;
  #doubt: Step<T> | undefined;
  #timer: Timer | undefined;
  #onSettled: (() => void)[] | undefined;

  constructor(keepers: Keepers, kind: Kind<T>, name: string) {
    this.key = kind.key(name);
    this.link = keepers.link;
    this.#keepers = keepers;
    this.#kind = kind;
    keepers.all.set(this.key, this);
  }

  /** The write that `value` calls for now, if any. Never called with a read still owed. */
  protected abstract decide(): Step<T> | undefined;
  /** Whether anything here depends on the record. If not, it is not read. */
  protected abstract get needed(): boolean;
  /** Whether the keeper can be forgotten once it has settled. */
  protected get finished(): boolean {
    return !this.needed;
  }
  /** Whether the record is there, and is wanted here. No one else deletes such a record, so no create can land. */
  get inUse(): boolean {
    return this.value !== undefined && !this.finished;
  }
  /** A call failed, and will be tried again; or the record is corrupt. */
  protected failed(_error: SoloistError): void {}

  /** Something that `decide` looks at has changed. */
  wake(): void {
    this.#dirty = true;
    if (this.#busy) return;
    this.#busy = true;
    void this.#run();
  }

  /** The record may have changed. */
  refresh(): void {
    this.distrust();
    this.wake();
  }

  /** The record is to be read before the next decision. */
  protected distrust(): void {
    this.#stale = true;
  }

  /** Resolves once no call is in flight and no write is in doubt. */
  settled(): Promise<void> {
    if (!this.#busy) return Promise.resolve();
    this.#onSettled ??= [];
    return new Promise((resolve) => this.#onSettled?.push(resolve));
  }

  /** One timer, which each `decide` must set again if it still wants it. */
  protected later(delayMs: number, callback: () => void): void {
    this.cancelTimer();
    this.#timer = this.link.runtime.setTimer(delayMs, callback);
  }

  cancelTimer(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
  }

  async #run(): Promise<void> {
    const { suspects, all } = this.#keepers;
    for (let failures = 0; (this.#dirty || this.#doubt) && !this.link.closed; ) {
      this.#dirty = false;
      this.cancelTimer();
      if (!this.needed && !this.#doubt && !suspects.has(this)) break;
      try {
        let isLast = false;
        if (this.#stale) await this.#read();
        else {
          const step = this.#nextStep();
          if (!step) continue;
          isLast = this.#conclude(step, await this.#send(step));
        }
        this.failure = undefined;
        failures = 0;
        if (isLast) continue;
      } catch (error) {
        this.failure = error as SoloistError;
        this.failed(this.failure);
        await this.link.recover(error, ++failures);
      }
      this.#dirty = true;
    }
    this.#busy = false;
    if (this.finished && !suspects.has(this) && all.get(this.key) === this) all.delete(this.key);
    const waiting = this.#onSettled;
    this.#onSettled = undefined;
    if (waiting) for (const resolve of waiting) resolve();
  }

  #nextStep(): Step<T> | undefined {
    if (this.#version !== undefined && this.value === undefined) {
      this.failed(corrupt(this.key));
      return undefined;
    }
    const step = this.decide();
    if (step || !this.#doubt) return step;
    if (this.value !== undefined) return { value: this.value };
    this.#doubt = undefined;
    return undefined;
  }

  async #read(): Promise<void> {
    this.#stale = false;
    try {
      this.#see(await this.link.get(this.key));
    } catch (error) {
      this.#stale = true;
      throw error;
    }
  }

  #send({ value, label }: Step<T>): Promise<Outcome> {
    return this.link.write({ key: this.key, version: this.#version, value: this.#kind.encode(value), label });
  }

  /** True if nothing is left to decide. */
  #conclude(step: Step<T>, outcome: Outcome): boolean {
    if (outcome.status === 'unknown') {
      if (!this.#doubt?.tell) this.#doubt = step;
      if (this.#version === undefined) this.#suspect();
      throw outcome.error;
    }
    if (outcome.status === 'conflict') {
      this.#see(outcome.current);
      return false;
    }
    this.#settle();
    this.value = step.value;
    this.#version = step.value === undefined ? undefined : outcome.version;
    this.revision = outcome.revision;
    if (step.tell) this.link[step.tell](this.key);
    step.applied?.(outcome.revision);
    return step.isLast?.() ?? false;
  }

  #see(record: StoredRecord | undefined): void {
    if (record?.version === this.#version) return;
    this.#settle();
    this.#version = record?.version;
    this.revision = record?.revision ?? 0;
    this.value = record && this.#kind.read(record);
    if (record && this.value === undefined) {
      this.link.events.emit('error', corrupt(this.key));
      this.#suspect();
    }
  }

  /** The version has moved on. The write in doubt may be what moved it, so others hear of it either way. */
  #settle(): void {
    if (this.#doubt?.tell) this.link[this.#doubt.tell](this.key);
    this.#doubt = undefined;
  }

  #suspect(): void {
    this.#keepers.suspects.set(this, this.link.runtime.monotonic() + LATE_CREATE_MS);
  }
}
