// Each fault once on each store. Only safety is timed: a stalled host makes healing slower, and no check fails for it.
import { describe, expect, test } from 'vitest';
import { findProgram, removeFolder, tempFolder } from '../servers/process.js';
import { useServer } from '../support/server.js';
import { judge } from './judge.js';
import { readEvents, runChaos } from './run.js';
import { STORES } from './stores.js';

const BRIEF = { seed: 1, ttlMs: 1500, beatMs: 300, gapMs: 300 };
const stores = Object.keys(STORES).filter((store) => store !== 'redis-lossy');

describe.each(stores)('five processes on %s', (store) => {
  const server = useServer(() => {
    findProgram('faketime', { debian: 'faketime' });
    return STORES[store]();
  });

  test('keep the promises through real faults, and heal', { timeout: 600_000 }, async () => {
    const folder = tempFolder();
    await runChaos(server, folder, { ...BRIEF, store });
    const report = judge(readEvents(folder));
    expect(report.violations).toEqual([]);
    expect(report.sessionsLost).toBeGreaterThan(0);
    removeFolder(folder);
  });
});
