// A time zone's offsets from UTC, as Intl knows them. Instants and offsets are in seconds.

import { cache } from '../base/cache.js';
import { configError, quote } from '../base/errors.js';

/** From `at` on, the offset is `after`. */
export interface Change {
  readonly at: number;
  readonly before: number;
  readonly after: number;
}

export interface Zone {
  offset(instant: number): number;
  /** The changes in (`after`, `until`], in order. */
  changes(after: number, until: number): Change[];
}

const UTC: Zone = { offset: () => 0, changes: () => [] };

// Intl cannot list changes, so they are found by sampling. No zone changes twice within one block.
const BLOCK = 4 * 86_400;

function sampled(timeZone: string): Zone {
  const format = new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset', year: 'numeric' });
  const read = (instant: number) => {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(format.format(instant * 1000)) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds));
  };
  const blocks = cache<number, Change>(10_000);
  // A block with no change in it is given one that changes nothing.
  const changeIn = (block: number) =>
    blocks(block, () => {
      let [low, at] = [block * BLOCK, (block + 1) * BLOCK];
      const [before, after] = [read(low), read(at)];
      while (before !== after && at - low > 1) {
        const middle = Math.floor((low + at) / 2);
        if (read(middle) === before) low = middle;
        else at = middle;
      }
      return { at, before, after };
    });
  return {
    offset(instant) {
      const { at, before, after } = changeIn(Math.floor(instant / BLOCK));
      return instant < at ? before : after;
    },
    changes(after, until) {
      const found = [];
      for (let block = Math.floor(after / BLOCK); block * BLOCK < until; block++) {
        const change = changeIn(block);
        if (change.before !== change.after && change.at > after && change.at <= until) found.push(change);
      }
      return found;
    },
  };
}

// Intl takes more than IANA's names: "BST" as Bangladesh, "CST" as Chicago, and offsets on some versions of Node only.
const IANA_NAME = /^(?:[A-Z][\w+/-]{3,63}|UTC|UCT|GMT|[CEMW]ET|[EMH]ST|PRC|RO[CK]|GB|NZ)$/i;
const zones = cache<string, Zone>(1000);

function findZone(name: string): Zone | undefined {
  if (name === 'UTC') return UTC;
  try {
    return typeof name === 'string' && IANA_NAME.test(name) ? zones(name, () => sampled(name)) : undefined;
  } catch {
    return undefined;
  }
}

export const isZone = (name: string): boolean => findZone(name) !== undefined;

/** Refuses a zone that is not known, as a fault in `option`. */
export function zoneOf(name: string, option = 'timezone'): Zone {
  const zone = findZone(name);
  if (zone) return zone;
  throw configError(
    `${option}: ${quote(name)} is not a time zone.`,
    'Use an IANA name, such as "Asia/Shanghai", "America/New_York" or "UTC".',
  );
}
