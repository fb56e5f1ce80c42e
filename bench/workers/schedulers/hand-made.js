// What people write themselves: every process has every timer, and SET NX picks one for each tick.
import { Cron } from 'croner';
import { Redis } from 'ioredis';

export async function open({ url, jobs }, onRun) {
  const redis = new Redis(url);
  await redis.ping();
  const claim = async (job) => {
    const tick = Math.floor(Date.now() / 1000) * 1000;
    if (await redis.set(`job-${job}:${tick}`, '1', 'PX', 60_000, 'NX')) onRun(job, tick);
  };
  return {
    start() {
      for (let job = 0; job < jobs; job++) new Cron('* * * * * *', () => claim(job));
    },
  };
}
