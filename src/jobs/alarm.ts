// One timer for all of a node's jobs, on the store's clock.
import type { Runtime, Timer } from '../base/runtime.js';
import type { StoreClock } from '../session/store-clock.js';

/** Between slices the first runs start, renewals go out, and the application has its turn. */
const AT_A_TIME = 250;

export interface Sleeper {
  ring(): void;
}

export class Alarm {
  readonly #runtime: Runtime;
  readonly #clock: StoreClock;
  readonly #sleepers = new Map<number, Set<Sleeper>>();
  /** The keys of `sleepers`, latest first. */
  readonly #times: number[] = [];
  #timer: Timer | undefined;
  #stopped = false;

  constructor(runtime: Runtime, clock: StoreClock) {
    this.#runtime = runtime;
    this.#clock = clock;
  }

  /** Moves a sleeper from one time to another. Infinity is never. */
  move(sleeper: Sleeper, from: number, to: number): void {
    if (from === to) return;
    const left = this.#sleepers.get(from);
    if (left?.delete(sleeper) && left.size === 0) {
      this.#sleepers.delete(from);
      this.#times.splice(this.#placeOf(from), 1);
    }
    if (to === Infinity || this.#sleepers.get(to)?.add(sleeper)) return;
    this.#sleepers.set(to, new Set([sleeper]));
    this.#times.splice(this.#placeOf(to), 0, to);
    if (this.#times.at(-1) === to) this.arm();
  }

  /** Also to be called when the clock's offset has changed. */
  arm(): void {
    this.#timer?.cancel();
    const first = this.#times.at(-1);
    if (first === undefined || this.#stopped) return;
    this.#timer = this.#runtime.setTimer(first - this.#clock.now(), () => this.#ring());
  }

  stop(): void {
    this.#stopped = true;
    this.#timer?.cancel();
  }

  #ring(): void {
    if (this.#stopped) return;
    const due = this.#dueBy(this.#clock.now());
    for (const [sleeper, time] of due) this.move(sleeper, time, Infinity);
    for (const [sleeper] of due) sleeper.ring();
    if (due.length < AT_A_TIME) this.arm();
    else this.#runtime.defer(() => this.#ring());
  }

  /** The earliest slice. */
  #dueBy(now: number): [Sleeper, number][] {
    const due: [Sleeper, number][] = [];
    for (let index = this.#times.length - 1; (this.#times[index] ?? Infinity) <= now; index--) {
      const time = this.#times[index] as number;
      for (const sleeper of this.#sleepers.get(time) ?? []) if (due.push([sleeper, time]) === AT_A_TIME) return due;
    }
    return due;
  }

  /** The index of the first time that is not later than `time`. */
  #placeOf(time: number): number {
    let [low, high] = [0, this.#times.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#times[middle] as number) > time) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
