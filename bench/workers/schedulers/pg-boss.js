import { setTimeout as sleep } from 'node:timers/promises';
import { PgBoss } from 'pg-boss';
import { range } from '../../figures.js';

/** Stored before any instance starts, since schedules are read only every 30 s. */
async function store(url, jobs) {
  const boss = await new PgBoss({ connectionString: url, schedule: false, supervise: false }).start();
  await boss.createQueue('jobs', { notify: true });
  const schedule = (job) => boss.schedule('jobs', '* * * * * *', { job }, { key: `job-${job}`, precision: 'second' });
  await Promise.all(range(jobs).map(schedule));
  // As autovacuum soon would. Without statistics, its first look at the schedules takes many seconds.
  await boss.getDb().executeSql('ANALYZE');
  await boss.stop();
}

export async function open({ url, jobs, index }, onRun) {
  if (index === 0) await store(url, jobs);
  const boss = new PgBoss({ connectionString: url, useListenNotify: true }).on('error', console.error);
  const polling = { pollingIntervalSeconds: 0.5, notifyPollingIntervalSeconds: 0.5, burstWhenBatchFull: true };
  return {
    async start() {
      // It looks at schedules each second from its own start, so that must not keep step with the benchmark.
      await sleep(Math.random() * 1000);
      await boss.start();
      // A job does not say which tick it is for. It is given the latest that it can be for.
      await boss.work('jobs', { ...polling, batchSize: 500, includeMetadata: true }, async (batch) => {
        for (const { data, createdOn } of batch) onRun(data.job, Math.floor(createdOn / 1000) * 1000);
      });
    },
  };
}
