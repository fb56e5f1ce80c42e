// A node that is between sessions looks absent, so its jobs can be pruned under it. This mark keeps it from running
// their ticks again when it rejoins.
import { fields, instant, Kind } from './kind.js';
import type { Link } from './link.js';

const PRUNED = new Kind<{ cursor: number }>('meta', fields({ cursor: instant }));
const KEY = PRUNED.key('pruned');

/** The latest tick that any pruned job may have claimed. A corrupt mark must not keep a node from rejoining. */
export async function readPruned(link: Link): Promise<number | undefined> {
  const record = await link.get(KEY);
  return record && PRUNED.read(record)?.cursor;
}

export async function markPruned(link: Link, cursor: number): Promise<void> {
  let current = await link.get(KEY);
  while (((current && PRUNED.read(current)?.cursor) ?? -Infinity) < cursor) {
    const outcome = await link.write({ key: KEY, version: current?.version, value: PRUNED.encode({ cursor }) });
    if (outcome.status === 'applied') return;
    if (outcome.status === 'unknown') throw outcome.error;
    current = outcome.current;
  }
}
