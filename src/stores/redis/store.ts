// The contract on Redis: each call is one script, on the server's clock. No key has a TTL, so that the
// volatile-* eviction policies leave them alone.
import { configError, hasCode, messageOf, quote, type SoloistError } from '../../base/errors.js';
import type { Finding, Hint, OpenOptions, Outcome, Store, StoredRecord, Write } from '../contract.js';
import { addressable, damaged, decodedWhole } from '../damage.js';
import { notCreated } from '../driver.js';
import type { Connection, Dialer } from './connection.js';
import { explain } from './errors.js';
import { examineServer } from './examine.js';
import { evaluate, Link, type Script } from './link.js';
import { awaitReplicas } from './replicas.js';
import { checkRights } from './rights.js';
import * as lua from './scripts.js';
import { Subscriber } from './subscriber.js';
import { RedisTimerIndex } from './timer-index.js';

export interface Settings {
  readonly prefix: string;
  readonly waitForReplicas: number;
}

/** Redis drops a subscriber that falls megabytes behind, so a longer list becomes a hint to poll. */
const LONGEST_HINT = 500_000;

export function checkPrefix(prefix: unknown = 'soloist:'): string {
  if (typeof prefix === 'string' && !prefix.includes('{}')) return prefix;
  throw configError(`prefix: ${quote(prefix)} cannot begin a key.`, 'Use text without {}, such as "app:soloist:".');
}

function toRecord(key: string, field: string): StoredRecord | undefined {
  if (field === '') return undefined;
  const space = field.indexOf(' ');
  const [version, value] = [field.slice(0, space), field.slice(space + 1)];
  const revision = Number(version);
  return Number.isNaN(revision) ? damaged(key, version, value) : { key, value, version: revision, revision };
}

function runsOfOneKind(writes: readonly Write[]): [Write, ...Write[]][] {
  const runs: [Write, ...Write[]][] = [];
  let prefix: string | undefined;
  for (const write of writes) {
    if (prefix !== undefined && write.key.startsWith(prefix)) runs.at(-1)?.push(write);
    else {
      prefix = write.key.slice(0, write.key.indexOf('/') + 1);
      runs.push([write]);
    }
  }
  return runs;
}

function toOutcomes(writes: readonly Write[], reply: string | string[]): Outcome[] {
  const revision = Number(typeof reply === 'string' ? reply : reply[0]);
  const outcomes = new Array<Outcome>(writes.length).fill({ status: 'applied', version: revision, revision });
  if (typeof reply === 'string') return outcomes;
  for (const [index, field] of pairs(reply.slice(1))) {
    outcomes[Number(index)] = { status: 'conflict', current: toRecord((writes[Number(index)] as Write).key, field) };
  }
  return outcomes;
}

function* pairs(flat: string[]): Generator<[string, string]> {
  for (let at = 0; at < flat.length; at += 2) yield [flat[at] as string, flat[at + 1] as string];
}

/** Anyone may publish on the channel, so what cannot be read is a hint to poll. */
function toHint(message = '{}'): Hint {
  try {
    const hint = JSON.parse(message);
    return hint.keys.every((key: unknown) => typeof key === 'string') ? hint : {};
  } catch {
    return {};
  }
}

export async function openStore(dialer: Dialer, settings: Settings, options: OpenOptions): Promise<Store> {
  const { description } = dialer;
  const { timeoutMs } = options;
  const { waitForReplicas } = settings;
  // The braces put every key in one slot of a Redis Cluster. Channels are shared by all databases.
  const base = `${settings.prefix}{${encodeURIComponent(options.cluster)}}:`;
  const channel = `${base}hints:${dialer.database}`;
  const state = `${base}state`;
  const sessionKeys = ['3', state, `${base}sessions`, `${base}expiries`];
  const hashOf = (key: string) => `${base}records:${key.slice(0, key.indexOf('/'))}`;
  const nameOf = (key: string) => key.slice(key.indexOf('/') + 1);

  const link = new Link(dialer, timeoutMs);
  const heartbeat = new Link(dialer, timeoutMs);
  const subscriber = new Subscriber(dialer, timeoutMs);

  // Reads wait too: what they saw may be another node's write, which a failover could still undo.
  async function replicated<T>(connection: Connection, script: Script, args: string[]): Promise<T> {
    const reply = await evaluate<T>(connection, script, args);
    // WAIT covers only what came before this connection's last write, so make one.
    const marking = connection.send('HSET', [state, 'waited', '1']).catch((error) => {
      throw explain(description, error);
    });
    await Promise.all([marking, awaitReplicas(connection, waitForReplicas, timeoutMs, description)]);
    return reply;
  }
  const durably = waitForReplicas > 0 ? replicated : evaluate;
  const call = <T>(script: Script, args: string[], via = link) => via.run((on) => durably<T>(on, script, args));
  const quick = <T>(script: Script, args: string[]) => link.run((on) => evaluate<T>(on, script, args));
  const listed = (keys: readonly string[]) => {
    const json = JSON.stringify(keys);
    return json.length > LONGEST_HINT ? '' : json;
  };
  const hintOf = (keys: readonly string[]) => `{"keys":${listed(keys) || null}}`;

  async function examineHints(): Promise<Finding> {
    const probe = new Link(dialer, timeoutMs);
    try {
      await probe.run((connection) => connection.subscribe(channel, () => {}));
      await store.hint?.([]);
      return { check: 'channel', level: 'ok', message: 'The channel can be used.' };
    } catch (error) {
      return { check: 'channel', level: 'warning', message: `Hand-overs wait for the next poll. ${messageOf(error)}` };
    } finally {
      probe.close();
    }
  }

  const timers = new RedisTimerIndex(base, call, toRecord);
  const store: Store = {
    ...timers.reads,
    description,
    maxBatch: 500,
    clockResolutionMs: 1,
    hintsInWrites: true,
    async now() {
      const [seconds, micros] = await quick<string[]>(lua.NOW, ['1', state]);
      return Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
    },

    async openSession({ id, node }, ttlMs) {
      await call(lua.OPEN_SESSION, [...sessionKeys, id, String(ttlMs), node], heartbeat);
      return ttlMs;
    },
    renewSession: async (id) => Number(await call(lua.RENEW_SESSION, [...sessionKeys, id], heartbeat)) === 1,
    closeSession: async (id) => void (await quick(lua.END_SESSION, [...sessionKeys, id, ''])),
    declareDead: async (id) => Number(await call(lua.END_SESSION, [...sessionKeys, id, 'expired'])) === 1,
    async listSessions() {
      const [fields, live] = await quick<[string[], string[]]>(lua.LIST_SESSIONS, sessionKeys);
      return [...pairs(fields)].map(([id, field]) => ({
        id,
        node: field.slice(field.indexOf(' ') + 1),
        expired: !live.includes(id),
      }));
    },

    async get(keys) {
      const args = [String(keys.length + 1), state, ...keys.map(hashOf), ...keys.map(nameOf)];
      return (await call<string[]>(lua.GET, args)).map((field, index) => toRecord(keys[index] as string, field));
    },
    async list(kind) {
      // A scan may return a field twice, and its cursor means nothing to another server.
      const found = new Map<string, StoredRecord>();
      let cursor = '0';
      let scanning: Connection | undefined;
      do {
        const page = await link.run((connection) => {
          if (connection !== scanning) cursor = '0';
          scanning = connection;
          return durably<[string, string[]]>(connection, lua.SCAN, ['2', state, hashOf(`${kind}/`), cursor]);
        });
        cursor = page[0];
        for (const [name, field] of pairs(page[1])) found.set(name, toRecord(`${kind}/${name}`, field) as StoredRecord);
      } while (cursor !== '0');
      return addressable([...found.values()], store.get);
    },
    write(writes) {
      const runs = runsOfOneKind(writes);
      const index = timers.changesOf(writes);
      const keys = [state, ...runs.map(([{ key }]) => hashOf(key)), ...index.keys];
      const args = [String(keys.length), ...keys];
      for (const run of runs) {
        args.push(String(run.length));
        for (const { key } of run) args.push(nameOf(key));
        for (const { version, value } of run) args.push(String(version ?? ''), value ?? '');
      }
      const hints = writes.some((write) => write.hints) && writes.flatMap((write) => write.hints ?? []);
      args.push(hints ? channel : '', hints ? hintOf(hints) : '', index.argument);
      return call<string | string[]>(lua.WRITE, args).then(
        (reply) => toOutcomes(writes, reply),
        (error: SoloistError) => writes.map(() => ({ status: 'unknown', error })),
      );
    },

    async poll() {
      const [changes, sessions, expired] = await quick<[string, string, string[]]>(lua.POLL, sessionKeys);
      return { changes, sessions, expired: expired.filter(decodedWhole) };
    },
    announce: async (keys) => void (await quick(lua.ANNOUNCE, ['1', state, channel, listed(keys)])),
    async hint(keys) {
      await link.run((connection) => connection.send('publish', [channel, hintOf(keys)]));
    },
    watch: (listener) => subscriber.add(channel, (message) => listener(toHint(message))),

    examine: async () => [...(await examineServer(link, waitForReplicas)), await examineHints()],
    async close() {
      for (const part of [link, heartbeat, subscriber]) part.close();
    },
  };

  // A silent host uses up a whole deadline, and the next try begins at the next host.
  async function exists(triesLeft: number): Promise<boolean> {
    try {
      const warning = options.create && (await checkRights(link, description, base, channel));
      if (warning) options.warn(warning);
      return Number(await quick(lua.OPEN, ['1', state, options.create ? 'create' : ''])) === 1;
    } catch (error) {
      if (triesLeft > 1 && hasCode(error, 'SOLOIST_UNREACHABLE')) return exists(triesLeft - 1);
      throw error;
    }
  }

  try {
    if (!(await exists(Math.min(dialer.hosts, 3)))) throw notCreated(description);
    const eviction = (await examineServer(link, waitForReplicas)).find(({ check }) => check === 'eviction');
    if (eviction?.level === 'warning') options.warn(eviction.message);
    return store;
  } catch (error) {
    await store.close();
    throw error;
  }
}
