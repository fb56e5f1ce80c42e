// The contract on any SQL server. A dialect supplies the statements.
import { randomInt } from 'node:crypto';
import { hasCode, type SoloistError } from '../../base/errors.js';
import { keysBetween, lineFrom } from '../announcements.js';
import type { Finding, OpenOptions, Outcome, SessionEntry, Store, StoredRecord, Write } from '../contract.js';
import { addressable, damaged, decodedWhole } from '../damage.js';
import { BUILD_TIMEOUT_MS, notCreated } from '../driver.js';
import { writeInParts } from '../parts.js';
import { type EntryQuery, orderedIndex, type Range } from '../timers/ordered.js';
import { Database, type Endpoint } from './database.js';

/** The SQL for one cluster. Each comment gives the columns that come back. */
export interface Dialect {
  /** A row if the cluster is there. Reads every table. */
  readonly probe: string;
  /** Makes the tables that are missing. */
  readonly createTables: string;
  readonly createCluster: string;
  /** Milliseconds. */
  readonly now: string;
  openSession(session: SessionEntry, ttlMs: number): string;
  /** A row if it was renewed. */
  renewSession(id: string): string;
  closeSession(id: string): string;
  /** id, node, 1 if expired. */
  readonly listSessions: string;
  /** A row if it is still there. */
  declareDead(id: string): string;
  /** key, revision, value. */
  get(keys: readonly string[]): string;
  /** key, revision, value. */
  list(kind: string): string;
  /** key, revision, value, in order. */
  range(range: Range, limit: number): string;
  /** The entry's key, and its record's revision and value, which are empty or null if there is none. */
  entries(query: EntryQuery): string;
  /** The number of rows. */
  count(ranges: readonly Range[]): string;
  /** The places of writes that applied, counted from 1 and joined by commas, and their revision. */
  write(writes: readonly Write[]): string;
  /** Moves a record from the revision `from`, which Soloist cannot have drawn, to `to`, and leaves it corrupt. */
  renumber(key: string, from: bigint, to: number): string;
  /** `changes`, `sessions` or `expired`, and its value. */
  readonly poll: string;
  announce(keys: readonly string[]): string;
  /** The text of the latest announcements from `start` on, if that is in it. */
  announcements(start: string): string;
  /** A name as it is stored. */
  encode(name: string): string;
  /** Reads a name as it comes back in a row. */
  decode(text: string): string;
  examine(database: Database): Promise<Finding[]>;
}

const CONNECTIONS = 3;
/** Values can be large, and a whole reply must come within one deadline. */
const KEYS_A_READ = 500;

function ifMissing<T>(value: T): (error: unknown) => T {
  return (error) => {
    if (hasCode(error, 'SOLOIST_NOT_FOUND')) return value;
    throw error;
  };
}

/** `extend` adds what only one dialect has, and may refuse the server. */
export async function openSqlStore(
  endpoint: Endpoint,
  sql: Dialect,
  { create, timeoutMs }: OpenOptions,
  extend?: (store: Store, database: Database) => Promise<Store>,
): Promise<Store> {
  const database = new Database(endpoint, CONNECTIONS, timeoutMs);
  // Two, so that a renewal stuck on a silent connection does not hold up the next.
  const heartbeat = new Database(endpoint, 2, timeoutMs);

  async function build(maker = database): Promise<void> {
    // Looking first spares a user who may not create tables: IF NOT EXISTS needs that right too.
    const found = await database.query(sql.probe).catch(ifMissing(undefined));
    if (found?.length) return;
    if (!create) throw notCreated(endpoint.description);
    if (!found) {
      // Of nodes that start together, those that lose the race get an error, and find the winner's tables.
      await maker
        .query(sql.createTables)
        .catch((error) => database.query(sql.probe).catch(() => Promise.reject(error)));
    }
    await database.query(sql.createCluster);
  }

  function toRecord([key = '', text = '', value = '']: string[]): StoredRecord {
    const revision = Number(text);
    if (!Number.isSafeInteger(revision) || revision < 1) return damaged(sql.decode(key), text, value);
    return { key: sql.decode(key), value, version: revision, revision };
  }

  const read = async (statement: string) => (await database.query(statement)).map(toRecord);

  const timers = orderedIndex({
    encode: sql.encode,
    decode: sql.decode,
    records: async (range, limit) =>
      (await database.query(sql.range(range, limit))).map((row) => ({ key: row[0] as string, record: toRecord(row) })),
    entries: async (query) =>
      (await database.query(sql.entries(query))).map(([key = '', revision, value = '']) => ({
        key,
        record: revision ? toRecord([query.records + key.slice(query.nameAt), revision, value]) : undefined,
      })),
    count: async (ranges) => Number((await database.query(sql.count(ranges)))[0]?.[0]),
    sizes: async (range) =>
      (await database.query(sql.range(range, 2 ** 31 - 1))).map(([key = '', share]) => [key, Number(share)]),
  });

  async function get(keys: readonly string[]): Promise<(StoredRecord | undefined)[]> {
    const found = new Map<string, StoredRecord>();
    for (let from = 0; from < keys.length; from += KEYS_A_READ) {
      for (const record of await read(sql.get(keys.slice(from, from + KEYS_A_READ)))) found.set(record.key, record);
    }
    return keys.map((key) => found.get(key));
  }

  // A damaged record's revision would be taken for a create's, or raise every later one past the safe integers.
  // So it is first exchanged for one that only this write knows, and that is below any drawn from the clock.
  async function renumbered(write: Write): Promise<Write> {
    if (typeof write.version !== 'string') return write;
    const version = randomInt(1, 2 ** 47);
    await database.query(sql.renumber(write.key, BigInt(write.version), version));
    return { ...write, version };
  }

  async function write(writes: readonly Write[]): Promise<Outcome[]> {
    const outcomes = new Array<Outcome | undefined>(writes.length).fill(undefined);
    try {
      const sound = writes.every(({ version }) => typeof version !== 'string');
      const batch = sound ? writes : await Promise.all(writes.map(renumbered));
      for (const [places, text] of await database.query(sql.write(batch))) {
        const applied = { status: 'applied', version: Number(text), revision: Number(text) } as const;
        for (const place of places ? places.split(',') : []) outcomes[Number(place) - 1] = applied;
      }
      // Read apart: a large reply to a frozen process would stall the server before its commit, with rows locked.
      const currents = await get(writes.filter((_, index) => !outcomes[index]).map(({ key }) => key));
      return outcomes.map((outcome) => outcome ?? { status: 'conflict', current: currents.shift() });
    } catch (error) {
      return outcomes.map((outcome) => outcome ?? { status: 'unknown', error: error as SoloistError });
    }
  }

  const store: Store = {
    ...timers,
    description: endpoint.description,
    maxBatch: 500,
    clockResolutionMs: 1,
    now: async () => Number((await database.query(sql.now))[0]?.[0]),
    async openSession(session, ttlMs) {
      await build();
      await heartbeat.query(sql.openSession(session, ttlMs));
      return ttlMs;
    },
    // A session goes with its table, and opening the next one builds that again.
    renewSession: async (id) => (await heartbeat.query(sql.renewSession(id)).catch(ifMissing([]))).length > 0,
    closeSession: async (id) => void (await database.query(sql.closeSession(id)).catch(ifMissing([]))),
    listSessions: async () =>
      (await database.query(sql.listSessions)).map(([id = '', node = '', expired]) => ({
        id,
        node: sql.decode(node),
        expired: expired === '1',
      })),
    declareDead: async (id) => (await database.query(sql.declareDead(id))).length === 0,
    get,
    list: async (kind) => addressable(await read(sql.list(kind)), get),
    write: (writes) => writeInParts(writes, write),
    async poll() {
      const rows = await database.query(sql.poll);
      const all = (name: string) => rows.filter((row) => row[0] === name).map((row) => row[1] as string);
      return {
        changes: all('changes').join(),
        sessions: all('sessions').join(),
        expired: all('expired').filter(decodedWhole),
      };
    },
    announce: async (keys) => void (await database.query(sql.announce(keys))),
    announcedBetween: async (from, to) =>
      keysBetween((await database.query(sql.announcements(lineFrom(from))))[0]?.[0] ?? '', from, to),
    examine: () => sql.examine(database),
    async close() {
      database.close();
      heartbeat.close();
    },
  };
  try {
    const extended = (await extend?.(store, database)) ?? store;
    const maker = new Database(endpoint, 1, BUILD_TIMEOUT_MS);
    await build(maker).finally(() => maker.close());
    return extended;
  } catch (error) {
    await store.close();
    throw error;
  }
}

/** A finding that is `ok` with the first message, or else at `level` with the second. */
export function finding(check: string, ok: boolean, good: string, level: Finding['level'], bad: string): Finding {
  return ok ? { check, level: 'ok', message: good } : { check, level, message: bad };
}
