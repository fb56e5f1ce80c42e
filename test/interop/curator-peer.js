// The Node counterpart of CuratorPeer.java, with the same arguments.
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { curatorElection, curatorMutex } from '../../dist/interop/curator/index.js';

const [host, path, recipe, folder] = process.argv.slice(2);
const options = { url: `zookeeper://${host}`, path, id: 'node', ttl: '4s' };

async function turn() {
  appendFileSync(`${folder}/log`, '+node\n');
  await sleep(30);
  if (existsSync(`${folder}/stay-node`)) {
    appendFileSync(`${folder}/log`, '=node\n');
    await sleep(600_000);
  }
  appendFileSync(`${folder}/log`, '-node\n');
}

if (recipe === 'mutex') {
  const mutex = await curatorMutex(options);
  for (;;) await mutex.withLock({}, turn).catch(console.error);
}
(await curatorElection({ ...options, recipe })).lead(turn, console.error);
