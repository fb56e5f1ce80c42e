import { type Duration, toMs } from '../../base/duration.js';
import { configError } from '../../base/errors.js';
import type { Limits } from './contender.js';

export interface HoldOptions {
  /** The hold is lost and freed after this long, even if its work goes on. */
  maxHold?: Duration | undefined;
  /** The hold is kept for this long from its start, however soon it is released, while this process lives. */
  minHold?: Duration | undefined;
}

export interface WaitOptions {
  /** How long to wait. By default, until `signal` aborts; on ShedLock, not at all. */
  wait?: Duration | undefined;
  /** Ends the wait. It has no effect on a lock that is held. */
  signal?: AbortSignal | undefined;
}

export const HOLD_OPTIONS = ['maxHold', 'minHold'];
export const WAIT_OPTIONS = ['wait', 'signal'];

export function toLimits({ wait, signal, maxHold, minHold }: HoldOptions & WaitOptions, usualWaitMs: number): Limits {
  if (signal !== undefined && !(signal instanceof AbortSignal)) {
    throw configError('signal is not an AbortSignal.', "Pass an AbortController's signal.");
  }
  const maxHoldMs = maxHold === undefined ? Infinity : toMs(maxHold, 'maxHold', 1);
  const minHoldMs = toMs(minHold ?? 0, 'minHold');
  if (minHoldMs > maxHoldMs) throw configError('minHold is longer than maxHold.', 'Shorten it.');
  return { waitMs: wait === undefined ? usualWaitMs : toMs(wait, 'wait'), signal, maxHoldMs, minHoldMs };
}
