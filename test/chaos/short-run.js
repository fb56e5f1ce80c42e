// Each fault once. A stalled host only adds faults, and slows a healing that is waited for, not timed.
import { describe, expect, test } from 'vitest';
import { removeFolder, tempFolder } from '../servers/process.js';
import { useServer } from '../support/server.js';
import { findFaketime } from './fleet.js';
import { judge } from './judge.js';
import { readEvents, runChaos } from './run.js';
import { STORES } from './stores.js';

// Starting a process is the dearest step, so three of the five are spared restarts.
const SHORT = { seed: 1, ttlMs: 1500, beatMs: 300, gapMs: 150, spared: 3 };
// Their calls cost the most, and a host that cannot keep up with the schedules would never be seen to heal.
const PACES = {
  kubernetes: { ttlMs: 3000, beatMs: 600 },
  mongodb: { ttlMs: 3000, beatMs: 900 },
  'mongodb-replicas': { ttlMs: 4000, beatMs: 1500 },
};

export function shortRuns(...stores) {
  describe.each(stores)('five processes on %s', (store) => {
    const server = useServer(() => {
      if (store !== 'sqlite') findFaketime();
      return STORES[store]();
    });

    test('keep the promises through real faults, and heal', { timeout: 600_000 }, async () => {
      const folder = tempFolder();
      await runChaos(server, folder, { ...SHORT, ...PACES[store], store });
      const report = judge(readEvents(folder));
      expect(report.violations).toEqual([]);
      expect(report.sessionsLost).toBeGreaterThan(0);
      expect(Object.keys(report.holds)).toEqual(expect.arrayContaining(['shard', 'once']));
      removeFolder(folder);
    });
  });
}
