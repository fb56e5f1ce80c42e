// The timers that one node holds, of all its sets, and the care that it takes with those that may kill it.
//
// A crash counts against every timer that was running. So that the culprits cannot use up the others' attempts, a node
// runs one suspect at a time, and gives one that is near its limit a moment with no other timer beside it.
import type { Runtime } from '../base/runtime.js';
import type { Indexed } from '../stores/contract.js';
import { SUSPECT, SUSPECT_AFTER_CRASHES, see } from './record.js';

/** Of the six or more that a timer is allowed. */
const ALONE_AFTER_CRASHES = 4;
/** The longest that a node holds back its other timers, before such a run and again during it. */
const QUIET_MS = 1000;
/** How long a slow suspect keeps the next waiting, by its crashes. They grow, for a handler that is slow to kill. */
const TURNS_MS = [10_000, 40_000, 160_000, 640_000];

const crashesOf = ({ key, record }: Indexed) => see(key, record).timer?.crashes ?? 0;

export class Held {
  readonly #runtime: Runtime;
  readonly #onFreed: () => void;
  readonly #keys = new Set<string>();
  #suspect: { readonly key: string; readonly until: number } | undefined;
  #quietUntil: number | undefined;
  #hasWaited = false;

  /** `onFreed` is called when timers that were held back may be taken. */
  constructor(runtime: Runtime, onFreed: () => void) {
    this.#onFreed = onFreed;
    this.#runtime = runtime;
  }

  get hasSuspect(): boolean {
    return this.#suspect !== undefined && this.#runtime.monotonic() < this.#suspect.until;
  }

  /** While this is above 0, nothing is to be claimed. */
  get quietMs(): number {
    return (this.#quietUntil ?? Number.NEGATIVE_INFINITY) - this.#runtime.monotonic();
  }

  has(key: string): boolean {
    return this.#keys.has(key);
  }

  /** False for an entry that must wait until something here is released. */
  allows({ key, slot }: Indexed): boolean {
    return !this.#keys.has(key) && (slot.lane !== SUSPECT || !this.hasSuspect);
  }

  /** Those of the entries that are allowed which should be claimed now, up to `room`. */
  choose(allowed: readonly Indexed[], room: number): readonly Indexed[] {
    if (this.quietMs > 0 || room <= 0) return [];
    const suspect = allowed.find(({ slot }) => slot.lane === SUSPECT);
    if (!suspect || crashesOf(suspect) < ALONE_AFTER_CRASHES) {
      return allowed.filter((entry) => entry === suspect || entry.slot.lane !== SUSPECT).slice(0, room);
    }
    this.#hasWaited = this.#keys.size > 0 && !this.#hasWaited;
    this.#quietUntil = this.#runtime.monotonic() + QUIET_MS;
    return this.#hasWaited ? [] : [suspect];
  }

  /** A run whose crash would reach `crashLimit` is never put at risk, however slow. */
  add(entry: Indexed, crashLimit: number): void {
    const { key, slot } = entry;
    this.#keys.add(key);
    if (slot.lane !== SUSPECT) return;
    const crashes = crashesOf(entry);
    const turnMs = TURNS_MS[Math.min(crashes - SUSPECT_AFTER_CRASHES, TURNS_MS.length - 1)] as number;
    this.#suspect = { key, until: crashes + 1 < crashLimit ? this.#runtime.monotonic() + turnMs : Infinity };
  }

  delete(key: string): void {
    this.#keys.delete(key);
    const wasSuspect = this.#suspect?.key === key;
    if (!wasSuspect && (this.#keys.size > 0 || this.#quietUntil === undefined)) return;
    if (wasSuspect) this.#suspect = undefined;
    this.#quietUntil = undefined;
    this.#onFreed();
  }
}
