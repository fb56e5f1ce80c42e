// The least that a claim can cost: a fixed share of the jobs, and one batched conditional write for each tick.
// There is no election, history or failover.
import { Redis } from 'ioredis';
import pg from 'pg';
import { range } from '../../figures.js';

const BATCH = 500;

const CLAIM = `local won = {}
for i = 2, #ARGV do
  if tonumber(redis.call('HGET', KEYS[1], ARGV[i]) or 0) < tonumber(ARGV[1]) then
    redis.call('HSET', KEYS[1], ARGV[i], ARGV[1])
    won[#won + 1] = tonumber(ARGV[i])
  end
end
return won`;

async function onRedis(url) {
  const redis = new Redis(url);
  const sha = await redis.script('LOAD', CLAIM);
  return (jobs, tick) => redis.evalsha(sha, 1, 'cursors', tick, ...jobs);
}

async function onPostgres(url, mine, index) {
  const pool = new pg.Pool({ connectionString: url, max: 4 });
  const table = `cursors_${index}`;
  await pool.query(`CREATE TABLE ${table} (job int PRIMARY KEY, tick bigint) WITH (fillfactor = 40)`);
  await pool.query(`INSERT INTO ${table} SELECT unnest($1::int[]), 0`, [mine]);
  const claim = `UPDATE ${table} SET tick = $2 WHERE job = ANY($1) AND tick < $2 RETURNING job`;
  return async (jobs, tick) => (await pool.query(claim, [jobs, tick])).rows.map(({ job }) => job);
}

export async function open({ url, jobs, index, processes }, onRun) {
  const mine = range(jobs).filter((job) => job % processes === index);
  const claim = await (url.startsWith('redis') ? onRedis : onPostgres)(url, mine, index);
  const batches = range(Math.ceil(mine.length / BATCH)).map((at) => mine.slice(at * BATCH, (at + 1) * BATCH));
  const fireAt = (tick) => {
    if (Date.now() < tick) return void setTimeout(fireAt, tick - Date.now(), tick);
    for (const batch of batches) {
      void claim(batch, tick).then((won) => {
        for (const job of won) onRun(job, tick);
      });
    }
    fireAt(tick + 1000);
  };
  return { start: () => fireAt(Math.ceil(Date.now() / 1000) * 1000) };
}
