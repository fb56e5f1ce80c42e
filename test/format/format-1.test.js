// Data that the first release wrote must open for good. If this fails, mend the code, and leave the fixture as it is.
import { readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connect, connectAdmin } from '../../src/index.js';
import { useServer } from '../support/server.js';
import { CLUSTER, fixture, JOB, LOCK, lasting, ROLE, SCHEDULE } from './contents.js';
import { KINDS, layoutsOf, RAW } from './raw.js';

async function opensWhole(name, server) {
  const raw = RAW[name];
  const { tokens, status, history } = JSON.parse(readFileSync(fixture(`${name}.expected.json`), 'utf8'));
  await raw.load(server, readFileSync(fixture(raw.file), 'utf8'));
  const options = { store: raw.url?.(server) ?? server.url, cluster: CLUSTER };

  const admin = await connectAdmin(options);
  onTestFinished(() => admin.close());
  const found = await admin.status();
  expect(lasting(found)).toMatchObject(status);
  expect(found).toMatchObject({
    nodes: [{ name: 'main' }, { name: 'spare', drained: true }],
    roles: [{ name: ROLE, leader: 'main', pin: { node: 'main' } }],
    jobs: [{ name: JOB, paused: true, queued: 3, running: [{ node: 'main' }] }],
    locks: [{ name: LOCK, holder: 'main', waiters: ['spare'] }],
    corrupt: [],
  });
  expect(history).toHaveLength(24);
  expect(await admin.history(JOB)).toMatchObject(history);

  await raw.endSessions(server);
  const node = await connect({ ...options, node: 'heir', ttl: '60s' });
  onTestFinished(() => node.close());
  const runs = [];
  node.schedule(JOB, SCHEDULE, ({ scheduledAt, token }) => void runs.push({ at: scheduledAt.toISOString(), token }));
  const role = node.role(ROLE);
  await expect.poll(() => role.term?.token ?? 0).toBeGreaterThan(tokens.role);
  expect(await node.withLock(LOCK, ({ token }) => token)).toBeGreaterThan(tokens.lock);

  // Ticks that have come due since are skipped, as the job is still paused.
  const ended = async () => (await admin.history(JOB)).filter(({ outcome }) => outcome !== 'skipped');
  await expect
    .poll(ended)
    .toMatchObject([
      ...Array(3).fill({ outcome: 'succeeded', node: 'heir' }),
      { id: status.jobs[0].running[0].id, outcome: 'abandoned' },
      ...history,
    ]);
  expect(runs.map(({ at }) => at)).toEqual([0, 1, 2].map((hour) => `2024-02-01T0${hour}:00:00.000Z`));
  expect(runs[0].token).toBeGreaterThan(tokens.run);
  expect(await admin.status()).toMatchObject({ roles: [{ pin: { node: 'main' } }], jobs: [{ paused: true }] });
}

describe.each(KINDS)('format 1 on %s', (kind) => {
  const names = layoutsOf(kind);
  const server = useServer(RAW[names[0]].start);
  test.each(names)('%s opens whole, and a node goes on from it', (name) => opensWhole(name, server));
});
