import parseUnits from 'parse-duration';
import { parse as parseIso } from 'tinyduration';
import { configError, quote } from './errors.js';

/** Milliseconds, or text such as `'1h30m'` or `'PT15S'`. */
export type Duration = number | string;

// Both parsers skip what they do not know, so the whole text must have a shape that they read in full.
// Months and years are left out: they have no fixed length.
const UNITS = /^(\d+(\.\d+)? ?(ms|s|m|h|d|w|(millisecond|sec|second|min|minute|hr|hour|day|week)s?) ?)+$|^\d+$/;
const ISO = /^P(?!$)(\d+W)?(\d+D)?(T(?!$)(\d+H)?(\d+M)?(\d+(\.\d+)?S)?)?$/i;
const LONGEST_MS = 100 * 365 * 86_400_000;

function parse(text: string): number | null {
  if (UNITS.test(text)) return parseUnits(text);
  if (!ISO.test(text)) return null;
  const { weeks = 0, days = 0, hours = 0, minutes = 0, seconds = 0 } = parseIso(text.toUpperCase());
  return ((((weeks * 7 + days) * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000;
}

/** Reads the duration given for `option`, in whole milliseconds. */
export function toMs(value: unknown, option: string, leastMs = 0): number {
  const ms = typeof value === 'string' ? parse(value.trim()) : value;
  if (typeof ms !== 'number' || !(ms >= 0 && ms <= LONGEST_MS)) {
    throw configError(
      `${option}: ${quote(value)} is not a duration.`,
      'Write milliseconds, or text such as "30s", "1h30m" or "PT15S", up to 100 years.',
    );
  }
  if (ms < leastMs) {
    throw configError(`${option}: ${quote(value)} is too short.`, `Use at least ${formatMs(leastMs)}.`);
  }
  return Math.round(ms);
}

const STEPS = [
  ['d', 86_400_000],
  ['h', 3_600_000],
  ['m', 60_000],
  ['s', 1000],
  ['ms', 1],
] as const;

/** The text that `toMs` reads back as `ms`. */
export function formatMs(ms: number): string {
  let left = Math.round(ms);
  let text = '';
  for (const [unit, size] of STEPS) {
    if (left >= size) text += `${Math.floor(left / size)}${unit}`;
    left %= size;
  }
  return text || '0s';
}
