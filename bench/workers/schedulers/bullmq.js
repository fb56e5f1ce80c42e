import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { range } from '../../figures.js';

export async function open({ url, jobs, index, processes }, onRun) {
  const connection = new Redis(url, { maxRetriesPerRequest: null });
  const queue = new Queue('jobs', { connection });
  await queue.waitUntilReady();
  const template = (job) => ({ data: { job }, opts: { removeOnComplete: true } });
  return {
    async start() {
      const mine = range(jobs).filter((job) => job % processes === index);
      await Promise.all(
        mine.map((job) => queue.upsertJobScheduler(`job-${job}`, { pattern: '* * * * * *' }, template(job))),
      );
      // A scheduled job's id ends with the instant that it was due.
      const handler = async ({ id, data }) => onRun(data.job, Number(id.split(':').at(-1)));
      await new Worker('jobs', handler, { connection, concurrency: 100 }).waitUntilReady();
    },
  };
}
