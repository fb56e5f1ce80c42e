// The contract on SQLite. Writers take turns, so each call is one plain transaction on the host's clock.
import { appended, keysBetween, LOG_KEY } from '../announcements.js';
import type { Outcome, Store, StoredRecord, Version, Write } from '../contract.js';
import { addressable, damaged, decodedWhole } from '../damage.js';
import { notCreated, unreachable } from '../driver.js';
import { growth, setOf } from '../timers/keys.js';
import { earliestOf, entriesOf, orderedIndex, type Range, sizeKey } from '../timers/ordered.js';
import type { Sql, SqliteFile } from './file.js';

// Names are BLOBs because TEXT ends at a NUL.
const TABLES = [
  `soloist_clusters (cluster BLOB NOT NULL PRIMARY KEY,
    revision INTEGER NOT NULL, changes INTEGER NOT NULL, sessions INTEGER NOT NULL)`,
  `soloist_sessions (cluster BLOB NOT NULL, id TEXT NOT NULL,
    node BLOB NOT NULL, ttl_ms INTEGER NOT NULL, expires_at INTEGER NOT NULL, PRIMARY KEY (cluster, id))`,
  `soloist_records (cluster BLOB NOT NULL, key BLOB NOT NULL,
    revision INTEGER NOT NULL, value TEXT NOT NULL, PRIMARY KEY (cluster, key))`,
];
const RECORD = 'cluster = ?1 AND key = CAST(?2 AS BLOB)';
const RANGE = 'cluster = ?1 AND key >= CAST(?2 AS BLOB) AND key < CAST(?3 AS BLOB)';
const SESSION = 'cluster = ?1 AND id = ?2';

// Any column can hold a value of any type, and the driver aborts the process on TEXT that is not UTF-8.
const VERSION = `iif(typeof(revision) = 'integer' AND revision BETWEEN 1 AND ${Number.MAX_SAFE_INTEGER},
  revision, 'x' || hex(revision))`;
const CONTENT = `${VERSION}, CAST(value AS BLOB)`;
const EXPIRY = "iif(typeof(expires_at) IN ('integer', 'real'), expires_at, 0)";

function toRecord(key: string, version: Version, bytes: Buffer): StoredRecord {
  const value = bytes.toString();
  return typeof version === 'string' ? damaged(key, version, value) : { key, value, version, revision: version };
}

export async function openStore(file: SqliteFile, name: string, create: boolean): Promise<Store> {
  const cluster = Buffer.from(name);
  const exists = (sql: Sql) => sql.one('SELECT 1 FROM soloist_clusters WHERE cluster = ?', cluster) !== undefined;

  function build(sql: Sql): void {
    for (const table of TABLES) sql.run(`CREATE TABLE IF NOT EXISTS ${table}`);
    sql.run('INSERT OR IGNORE INTO soloist_clusters VALUES (?, 0, 0, 0)', cluster);
  }

  /** Raises a counter to at least the time in microseconds, so that it does not repeat after the file is lost. */
  function advance(sql: Sql, counter: 'revision' | 'changes' | 'sessions'): number {
    const next = `iif(${counter} >= ?2 AND ${counter} < ${Number.MAX_SAFE_INTEGER}, ${counter} + 1, ?2)`;
    const text = `UPDATE soloist_clusters SET ${counter} = ${next} WHERE cluster = ?1`;
    if (sql.run(text, cluster, Date.now() * 1000) === 0) throw notCreated(file.description);
    return sql.one<[number]>(`SELECT ${counter} FROM soloist_clusters WHERE cluster = ?`, cluster)?.[0] as number;
  }

  function read(sql: Sql, key: string): StoredRecord | undefined {
    const row = sql.one<[Version, Buffer]>(`SELECT ${CONTENT} FROM soloist_records WHERE ${RECORD}`, cluster, key);
    return row && toRecord(key, ...row);
  }

  function change(sql: Sql, { key, version, value }: Write, revision: number): number {
    if (version === undefined) {
      const text = 'INSERT INTO soloist_records VALUES (?, CAST(? AS BLOB), ?, ?) ON CONFLICT DO NOTHING';
      return sql.run(text, cluster, key, revision, value);
    }
    const current = `${RECORD} AND ${VERSION} = ?3`;
    if (value === undefined) return sql.run(`DELETE FROM soloist_records WHERE ${current}`, cluster, key, version);
    const text = `UPDATE soloist_records SET revision = ?4, value = ?5 WHERE ${current}`;
    return sql.run(text, cluster, key, version, revision, value);
  }

  /** Keeps the timer index in step with writes that have applied. */
  function index(sql: Sql, writes: readonly Write[]): void {
    const insert = "INSERT INTO soloist_records VALUES (?1, CAST(?2 AS BLOB), ?3, '') ON CONFLICT DO";
    const sizes = new Map<string, number>();
    for (const write of writes) {
      const [removed, added] = entriesOf(write);
      if (removed) sql.run(`DELETE FROM soloist_records WHERE ${RECORD}`, cluster, removed);
      if (added) sql.run(`${insert} NOTHING`, cluster, added, 0);
      if (growth(write) !== 0) sizes.set(setOf(write.key), (sizes.get(setOf(write.key)) ?? 0) + growth(write));
    }
    for (const [set, by] of sizes)
      sql.run(`${insert} UPDATE SET revision = revision + ?3`, cluster, sizeKey(set, 0), by);
  }

  /** The first rows of a range: the key, and then `columns`. */
  function first<Rest extends unknown[]>(sql: Sql, range: Range, limit: number, columns = '0') {
    const text = `SELECT key, ${columns} FROM soloist_records WHERE ${RANGE} ORDER BY key LIMIT ?4`;
    const rows = sql.all<[Buffer, ...Rest]>(text, cluster, ...range, limit);
    return rows.map(([key, ...rest]): [string, ...Rest] => [key.toString(), ...rest]);
  }

  const timers = orderedIndex({
    encode: (key) => key,
    decode: (text) => text,
    records: (range, limit) =>
      file.transact('read', (sql) =>
        first<[Version, Buffer]>(sql, range, limit, CONTENT).map((row) => ({ key: row[0], record: toRecord(...row) })),
      ),
    entries: (query) =>
      file.transact('read', (sql) => {
        const keys = (ranges: readonly Range[], limit: number) =>
          ranges.flatMap((range) => first(sql, range, limit).map(([key]) => key));
        const recordOf = (entry: string) => read(sql, query.records + entry.slice(query.nameAt));
        return [
          ...earliestOf(keys(query.ranges, query.each), query).map((key) => ({ key, record: recordOf(key) })),
          ...keys(query.peeks, 1).map((key) => ({ key, record: undefined })),
        ];
      }),
    count: (ranges) =>
      file.transact('read', (sql) => {
        const text = `SELECT count(*) FROM soloist_records WHERE ${RANGE}`;
        return ranges.reduce((sum, range) => sum + (sql.one<[number]>(text, cluster, ...range)?.[0] ?? 0), 0);
      }),
    sizes: (range) => file.transact('read', (sql) => first<[number]>(sql, range, -1, 'CAST(revision AS INTEGER)')),
  });

  /** Removes a session that expires by `time`, and tells whether it is gone. */
  function remove(sql: Sql, id: string, time: number): boolean {
    if (sql.run(`DELETE FROM soloist_sessions WHERE ${SESSION} AND ${EXPIRY} <= ?3`, cluster, id, time) > 0) {
      advance(sql, 'sessions');
    }
    return sql.one(`SELECT 1 FROM soloist_sessions WHERE ${SESSION}`, cluster, id) === undefined;
  }

  const get: Store['get'] = (keys) => file.transact('read', (sql) => keys.map((key) => read(sql, key)));

  const built = (sql: Sql) => sql.one("SELECT 1 FROM sqlite_schema WHERE name = 'soloist_clusters'") && exists(sql);
  if (!(await file.transact('read', built))) {
    if (!create) throw notCreated(file.description);
    await file.transact('write', build);
  }

  return {
    ...timers,
    description: file.description,
    maxBatch: 250,
    clockResolutionMs: 1,
    // There are no hints, and a poll costs microseconds.
    pollMs: 100,
    now: async () => Date.now(),

    openSession: ({ id, node }, ttlMs) =>
      file.transact('write', (sql) => {
        build(sql);
        const values = [cluster, id, Buffer.from(node), ttlMs, Date.now() + ttlMs + 1];
        sql.run('INSERT INTO soloist_sessions VALUES (?, ?, ?, ?, ?)', ...values);
        advance(sql, 'sessions');
        return ttlMs;
      }),
    renewSession: (id) =>
      file.transact('write', (sql) => {
        const text = `UPDATE soloist_sessions SET expires_at = ?3 + ttl_ms + 1
          WHERE ${SESSION} AND typeof(ttl_ms) IN ('integer', 'real')`;
        return Boolean(built(sql)) && sql.run(text, cluster, id, Date.now()) > 0;
      }),
    closeSession: (id) => file.transact('write', (sql) => void (built(sql) && remove(sql, id, Number.MAX_VALUE))),
    listSessions: () =>
      file.transact('read', (sql) => {
        const text = `SELECT CAST(id AS BLOB), CAST(node AS BLOB), ${EXPIRY} <= ?2
          FROM soloist_sessions WHERE cluster = ?1`;
        const rows = sql.all<[Buffer, Buffer, number]>(text, cluster, Date.now());
        return rows.map(([id, node, expired]) => ({
          id: id.toString(),
          node: node.toString(),
          expired: expired === 1,
        }));
      }),
    declareDead: (id) => file.transact('write', (sql) => remove(sql, id, Date.now())),

    get,
    list: async (kind) => {
      const records = await file.transact('read', (sql) => {
        // '0' is the byte after '/'.
        const range = [Buffer.from(`${kind}/`), Buffer.from(`${kind}0`)];
        const text = `SELECT key, ${CONTENT} FROM soloist_records WHERE cluster = ? AND key >= ? AND key < ?`;
        const rows = sql.all<[Buffer, Version, Buffer]>(text, cluster, ...range);
        return rows.map(([key, ...content]) => toRecord(key.toString(), ...content));
      });
      return addressable(records, get);
    },
    write: (writes) =>
      file
        .transact('write', (sql) => {
          const revision = advance(sql, 'revision');
          const outcomes = writes.map((write): Outcome => {
            if (change(sql, write, revision) > 0) return { status: 'applied', version: revision, revision };
            return { status: 'conflict', current: read(sql, write.key) };
          });
          index(
            sql,
            writes.filter((_, place) => outcomes[place]?.status === 'applied'),
          );
          return outcomes;
        })
        .catch((error) => writes.map(() => ({ status: 'unknown', error: unreachable(file.description, error) }))),

    poll: () =>
      file.transact('read', (sql) => {
        const text = `SELECT CAST(changes AS BLOB), CAST(sessions AS BLOB), (
            SELECT CAST(json_group_array(id) AS BLOB) FROM soloist_sessions
            WHERE cluster = ?1 AND typeof(id) = 'text' AND ${EXPIRY} <= ?2
          ) FROM soloist_clusters WHERE cluster = ?1`;
        const [changes, sessions, expired] = sql.one<Buffer[]>(text, cluster, Date.now()) ?? [0, 0, '[]'];
        const ids: string[] = JSON.parse(String(expired));
        return { changes: String(changes), sessions: String(sessions), expired: ids.filter(decodedWhole) };
      }),
    announce: (keys) =>
      file.transact('write', (sql) => {
        const before = sql.one<[Buffer]>(
          'SELECT CAST(changes AS BLOB) FROM soloist_clusters WHERE cluster = ?',
          cluster,
        );
        const after = advance(sql, 'changes');
        const log = appended(read(sql, LOG_KEY)?.value ?? '', String(before?.[0]), String(after), keys);
        const text = `INSERT INTO soloist_records VALUES (?1, CAST(?2 AS BLOB), 1, ?3)
          ON CONFLICT DO UPDATE SET revision = 1, value = ?3`;
        sql.run(text, cluster, LOG_KEY, log);
      }),
    announcedBetween: (from, to) =>
      file.transact('read', (sql) => keysBetween(read(sql, LOG_KEY)?.value ?? '', from, to)),
    close: async () => file.close(),
  };
}
