// One node that campaigns for many roles.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../dist/index.js';
import { hostMs, range } from '../figures.js';
import { cpuMs, serve } from './serve.js';

let cluster;
let roles;
let grants = [];
let calls = 0;

serve({
  async connect(options) {
    cluster = await connect({ ...options, ready: false });
    cluster.on('granted', () => grants.push(hostMs())).on('storeCall', () => calls++);
  },
  async campaign(count) {
    roles = range(count).map((index) => cluster.role(`role-${index}`));
    await Promise.all(roles.map(({ ready }) => ready));
  },
  ready: () => cluster.setReady(true),
  rebalance: async () => void (await cluster.admin.rebalance()),
  leading: () => roles.filter(({ isLeader }) => isLeader).length,
  /** When each role was granted since the last call. */
  grants() {
    const taken = grants;
    grants = [];
    return taken;
  },
  async rest(spanMs) {
    const before = { cpuMs: cpuMs(), calls };
    await sleep(spanMs);
    return { cpuMs: cpuMs() - before.cpuMs, calls: calls - before.calls };
  },
});
