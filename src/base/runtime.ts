export interface Timer {
  cancel(): void;
}

/** Time, timers and randomness. Injected, so that the same code runs in a seeded simulation. */
export interface Runtime {
  /** Milliseconds on a clock that never steps. The only clock that a lease is measured on. */
  monotonic(): number;
  /** How long the event loop has spent running code, and not waiting. Only for explaining a lost lease. */
  busyMs?(): number;
  /** Calls back once, `delayMs` from now, for a delay of any length. */
  setTimer(delayMs: number, callback: () => void): Timer;
  /** Calls back once this turn of the event loop is over. */
  defer(callback: () => void): void;
  /** A number in [0, 1). */
  random(): number;
  /** Lower-case letters and digits that no other call, in any process, returns. */
  uniqueId(): string;
}

const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemRuntime: Runtime = {
  monotonic: () => performance.now(),
  // Test runners put a lesser object in the place of `performance`.
  busyMs: () => performance.now() - (performance.nodeTiming?.idleTime ?? performance.now()),
  setTimer(delayMs, callback) {
    let handle: NodeJS.Timeout;
    const arm = (leftMs: number) => {
      handle =
        leftMs > LONGEST_TIMEOUT_MS
          ? setTimeout(arm, LONGEST_TIMEOUT_MS, leftMs - LONGEST_TIMEOUT_MS)
          : setTimeout(callback, Math.max(0, Math.ceil(leftMs)));
    };
    arm(delayMs);
    return { cancel: () => clearTimeout(handle) };
  },
  defer: (callback) => void setImmediate(callback),
  random: Math.random,
  uniqueId: () => (crypto.getRandomValues(new BigUint64Array(1))[0] as bigint).toString(36),
};

/**
 * A timer for giving up on another party. When it fires late, this process was blocked and could not do its own part,
 * so it waits as long again, once, and `mostMs` at most. Then it lets a reply that is waiting be read.
 */
export function setPatience(runtime: Runtime, delayMs: number, callback: () => void, mostMs = delayMs): Timer {
  const dueAt = runtime.monotonic() + delayMs;
  let timer: Timer | undefined = runtime.setTimer(delayMs, () => {
    const lateMs = runtime.monotonic() - dueAt;
    timer = runtime.setTimer(Math.min(lateMs, mostMs), () => runtime.defer(() => timer && callback()));
  });
  return {
    cancel() {
      timer?.cancel();
      timer = undefined;
    },
  };
}

/** Resolves true when `promise` settles, or false after `limitMs`. */
export function settlesWithin(runtime: Runtime, limitMs: number, promise: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = runtime.setTimer(limitMs, () => resolve(false));
    const settled = () => {
      timer.cancel();
      resolve(true);
    };
    promise.then(settled, settled);
  });
}

export function sleep(runtime: Runtime, delayMs: number): Promise<void> {
  return new Promise((resolve) => runtime.setTimer(delayMs, resolve));
}

export interface Backoff {
  initialMs: number;
  maxMs: number;
}

/** The pause after the given number of failures in a row: doubling, capped, and shortened by up to half. */
export function backoffMs(runtime: Runtime, { initialMs, maxMs }: Backoff, failures: number): number {
  return Math.min(maxMs, initialMs * 2 ** (failures - 1)) * (1 - runtime.random() / 2);
}
