// A record is the node records/KIND/NAME. ZooKeeper's versions restart at 0 when a node is created again, so each
// life of a record has a random name: the first line of its data, and its only child, which every write checks.
import { posix } from 'node:path';
import { systemRuntime } from '../../base/runtime.js';
import type { Outcome, Stamp, StoredRecord, Write } from '../contract.js';
import { splitBySize } from '../parts.js';
import { toStoreError } from './client.js';
import { long, type Op, op, Refusal, refused, type Stat } from './codec.js';
import type { Link } from './link.js';
import { decodeName, encodeName, type Tree } from './tree.js';

export const MAX_BATCH = 500;
/** Half of what a server takes. It answers a larger packet by hanging up. */
const PACKET_BYTES = 512 * 1024;
const OP_OVERHEAD_BYTES = 128;

interface Plan {
  write: Write;
  path: string;
  life: string;
  /** The last one gives the new stamp. */
  ops: Op[];
}

function pathOf({ root }: Tree, key: string): string {
  const slash = key.indexOf('/');
  return `${root}/records/${key.slice(0, slash)}/${encodeName(key.slice(slash + 1))}`;
}

const stampOf = (life: string, stat: Stat): Stamp => ({
  version: `${life}:${stat.version}`,
  revision: long(stat.mzxid),
});

async function fetch(tree: Tree, link: Link, key: string): Promise<StoredRecord | undefined> {
  const node = await link.read(pathOf(tree, key));
  if (!node) return undefined;
  const [life = ''] = node.text.split('\n', 1);
  return { key, value: node.text.slice(life.length + 1) || node.text, ...stampOf(life, node.stat) };
}

export async function getRecords(tree: Tree, keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
  const [, ...records] = await tree.client.run((link) =>
    Promise.all([link.barrier(), ...keys.map((key) => fetch(tree, link, key))]),
  );
  return records;
}

export async function listRecords(tree: Tree, kind: string): Promise<StoredRecord[]> {
  // The packet limit binds requests only: the server sends any number of names.
  const [, names] = await tree.client.run((link) =>
    Promise.all([link.barrier(), link.children(`${tree.root}/records/${kind}`)]),
  );
  const keys = names.map((name) => `${kind}/${decodeName(name)}`);
  const pages = [];
  while (keys.length > 0) pages.push(await getRecords(tree, keys.splice(0, MAX_BATCH)));
  return pages.flat().filter((record) => record !== undefined);
}

function plan(tree: Tree, write: Write): Plan {
  const path = pathOf(tree, write.key);
  const [life = '', count = 0] = String(write.version ?? systemRuntime.uniqueId()).split(':');
  const child = `${path}/${life}`;
  const version = Number(count);
  if (write.value === undefined) return { write, path, life, ops: [op.remove(child), op.remove(path, version)] };
  const guard = write.version === undefined ? [op.create(path), op.create(child)] : [op.check(child)];
  return { write, path, life, ops: [...guard, op.set(path, `${life}\n${write.value}`, version)] };
}

async function apply(link: Link, plans: Plan[]): Promise<Outcome[]> {
  const results = await link.transact(plans.flatMap(({ ops }) => ops));
  let last = -1;
  return plans.map(({ life, ops }) => {
    last += ops.length;
    const stat = results[last]?.stat;
    return { status: 'applied', ...(stat ? stampOf(life, stat) : { version: '', revision: 0 }) };
  });
}

/** One transaction if none conflicts. A refusal undoes them all, and then each is sent alone, in a pipeline. */
async function commit(tree: Tree, link: Link, plans: Plan[]): Promise<Outcome[]> {
  try {
    return await apply(link, plans);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (plans.length > 1) {
      const alone = (one: Plan) => commit(tree, link, [one]).catch((cause) => unknown(tree, [one], cause));
      return (await Promise.all(plans.map(alone))).flat();
    }
    const [{ write, path }] = plans as [Plan];
    if (write.version === undefined && refused(error, 'NO_NODE')) {
      await tree.build(link);
      await link.makePath(posix.dirname(path));
      return commit(tree, link, plans);
    }
    if (!refused(error, 'NO_NODE', 'NODE_EXISTS', 'BAD_VERSION')) throw error;
    // A refusal passes through the quorum as a write does, so this read needs no barrier.
    return [{ status: 'conflict', current: await fetch(tree, link, write.key) }];
  }
}

function unknown(tree: Tree, plans: Plan[], cause: unknown): Outcome[] {
  const error = toStoreError(tree.ensemble, cause);
  return plans.map(() => ({ status: 'unknown', error }));
}

const bytesOf = ({ ops }: Plan) =>
  ops.reduce((sum, { path, data }) => sum + path.length + (data?.length ?? 0) + OP_OVERHEAD_BYTES, 0);

export async function writeRecords(tree: Tree, writes: readonly Write[]): Promise<Outcome[]> {
  const planned = writes.map((write) => plan(tree, write));
  const packets = splitBySize(planned, PACKET_BYTES, bytesOf);
  const send = (plans: Plan[]) =>
    tree.client.run((link) => commit(tree, link, plans)).catch((cause) => unknown(tree, plans, cause));
  return (await Promise.all(packets.map(send))).flat();
}
