import { configError } from '../base/errors.js';
import { systemRuntime } from '../base/runtime.js';
import type { StoreProvider } from '../stores/contract.js';
import { MemoryServer } from '../stores/memory/store.js';
import { type ManualClock, ManualRuntime } from './manual-clock.js';

/** Under a manual clock no node dies unseen, so heartbeats and polls are rare and a day passes in a few steps. */
const MANUAL_TTL_MS = 30 * 86_400_000;

/** A store for tests. Nodes that are given the same one form a cluster, inside one process. */
export function memoryStore({ clock }: { clock?: ManualClock } = {}): StoreProvider {
  if (clock === undefined) {
    const server = new MemoryServer(Date.now, systemRuntime.defer);
    return { kind: 'memory', open: (options) => server.open(options) };
  }
  if (!(clock instanceof ManualRuntime)) throw configError('clock: is not a manual clock.', 'Use manualClock().');
  const server = new MemoryServer(
    () => clock.monotonic(),
    (callback) => clock.defer(callback),
  );
  return {
    kind: 'memory',
    runtime: clock,
    defaultTtlMs: MANUAL_TTL_MS,
    open: async (options) => ({ ...(await server.open(options)), pollMs: MANUAL_TTL_MS }),
  };
}
