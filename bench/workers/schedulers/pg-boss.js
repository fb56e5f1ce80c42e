import { setTimeout as sleep } from 'node:timers/promises';
import { PgBoss } from 'pg-boss';
import { range } from '../../figures.js';

export async function open({ url, jobs, index, processes }, onRun) {
  // It looks at schedules each second from its own start, so that must not keep step with the benchmark.
  await sleep(Math.random() * 1000);
  const boss = new PgBoss({ connectionString: url, useListenNotify: true, cronMonitorIntervalSeconds: 1 });
  await boss.on('error', console.error).start();
  await boss.createQueue('jobs', { notify: true });
  const schedule = (job) => boss.schedule('jobs', '* * * * * *', { job }, { key: `job-${job}`, precision: 'second' });
  const polling = { pollingIntervalSeconds: 0.5, notifyPollingIntervalSeconds: 0.5, burstWhenBatchFull: true };
  return {
    async start() {
      const mine = range(jobs).filter((job) => job % processes === index);
      await Promise.all(mine.map(schedule));
      // A job does not say which tick it is for. It is given the latest that it can be for.
      await boss.work('jobs', { ...polling, batchSize: 500, includeMetadata: true }, async (batch) => {
        for (const { data, createdOn } of batch) onRun(data.job, Math.floor(createdOn / 1000) * 1000);
      });
    },
  };
}
