// A node that prints what it holds, one JSON line each, timed on the clock that all processes of a host share.
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '../../dist/index.js';

const [mode, store, node, counter] = process.argv.slice(2);
const say = (event) => console.log(JSON.stringify({ ...event, node, at: Number(process.hrtime.bigint() / 1000n) }));
const cluster = await connect({ store, node, ttl: mode === 'roles' ? '4s' : '30s', rebalance: false });

if (mode === 'roles') {
  for (let index = 0; index < 12; index++) cluster.role(`role-${index}`);
  for (const event of ['granted', 'revoked']) cluster.on(event, ({ role, token }) => say({ event, role, token }));
} else {
  const waiter = async (index) => {
    for (let more = true; more; ) {
      more = await cluster.withLock('counter', async ({ token }) => {
        const count = Number(readFileSync(counter, 'utf8'));
        if (count >= 360) return false;
        await sleep(2);
        writeFileSync(counter, String(count + 1));
        say({ count, token, waiter: `${node}${index}` });
        return true;
      });
    }
  };
  await Promise.all([0, 1, 2, 3].map(waiter));
  await cluster.close();
}
