// The release moves the change counter and keeps no keys. Its operator's commands must still reach a node of this build.
import { randomUUID } from 'node:crypto';
import { expect, onTestFinished } from 'vitest';
import { until } from '../servers/process.js';

export async function announcementsBesideRelease(server, old, next) {
  const options = { store: server.url, cluster: randomUUID() };
  const node = await next.load().connect({ ...options, ttl: '50s' });
  onTestFinished(() => node.close());
  const runs = { ours: 0, theirs: 0 };
  await Promise.all(Object.keys(runs).map((job) => node.schedule(job, { cron: '@yearly' }, () => runs[job]++).ready));
  const admin = await old.load().connectAdmin(options);
  onTestFinished(() => admin.close());
  for (const round of [1, 2, 3]) {
    await admin.trigger('theirs');
    await node.admin.trigger('ours');
    await until(async () => {
      const { jobs } = await node.admin.status();
      return runs.ours === round && runs.theirs === round && jobs.every(({ running }) => running.length === 0);
    }, 'both runs to end');
  }
  expect(await admin.prune()).toEqual({ jobs: [], roles: [], corrupt: [] });
}
