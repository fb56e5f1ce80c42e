// The statements, in what MySQL and MariaDB have in common.
import { KEPT_BYTES, LOG_KEY, listOf } from '../announcements.js';
import type { Write } from '../contract.js';
import { someFloor, tablesWith } from '../sql/names.js';
import type { Dialect } from '../sql/store.js';
import { growth, setOf } from '../timers/keys.js';
import { type EntryQuery, entriesOf, type Range, sizeKey, someShard } from '../timers/ordered.js';
import { literal } from './connection.js';
import { examine } from './examine.js';
import { createTables } from './schema.js';

// NOW() would follow the session's zone.
const MICROS = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))";
const EXPIRED = 'expires_at <= UTC_TIMESTAMP(6)';
// The driver would round a damaged revision to the nearest number.
const RECORD = 'name, CAST(revision AS BINARY), value';
const expiry = (ms: string | number) => `UTC_TIMESTAMP(6) + INTERVAL ${ms} * 1000 MICROSECOND`;

export function mysqlDialect(name: string): Dialect {
  const tables = tablesWith('');
  const { sessions, records, counters } = tables;
  const cluster = literal(name);
  const ours = `cluster = ${cluster}`;
  const session = (id: string) => `${ours} AND id = ${literal(id)}`;
  const changes = `FROM ${counters} WHERE ${ours} AND name = 'changes'`;
  const raise = (counter: string, to: string) => `INSERT INTO ${counters} (cluster, name, value)
    VALUES (${cluster}, '${counter}', ${to}) ON DUPLICATE KEY UPDATE value = GREATEST(value, ${to})`;

  const keyed = `${records} FORCE INDEX (PRIMARY)`;
  const inRange = ([from, to]: Range) =>
    `${keyed} WHERE ${ours} AND name >= ${literal(from)} AND name < ${literal(to)}`;
  const firstOf = (range: Range, limit: number, columns = 'name') =>
    `(SELECT ${columns} FROM ${inRange(range)} ORDER BY name LIMIT ${limit})`;

  function entries({ ranges, peeks, limit, each, timeAt, nameAt, records: prefix }: EntryQuery): string {
    const due = `SELECT e.name, CAST(r.revision AS BINARY), r.value FROM (
        SELECT name FROM (${ranges.map((range) => firstOf(range, each)).join(' UNION ALL ')}) found
        ORDER BY SUBSTRING(name, ${timeAt + 1}) LIMIT ${limit}
      ) e LEFT JOIN ${records} r FORCE INDEX (PRIMARY)
        ON r.${ours} AND r.name = CONCAT(${literal(prefix)}, SUBSTRING(e.name, ${nameAt + 1}))`;
    return [due, ...peeks.map((range) => firstOf(range, 1, 'name, NULL, NULL'))].join(' UNION ALL ');
  }

  // `applying` selects the rows whose writes apply, and `places` gives a row's place in the batch. An entry is written
  // only by the batch that holds its timer's row, and sizes are taken in name order.
  function index(writes: readonly Write[], applying: string, places: string): string[] {
    const keys = writes.map(entriesOf);
    const chosen = (side: 0 | 1) =>
      keys.some((pair) => pair[side]) &&
      `ELT(${places}, ${keys.map(({ [side]: key }) => (key ? literal(key) : 'NULL'))})`;
    const [removed, added] = [chosen(0), chosen(1)];
    const shard = someShard();
    const sets = new Set(writes.filter(growth).map(({ key }) => setOf(key)));
    const insert = `INSERT INTO ${records} (cluster, name, revision, value)`;
    const listed = (entry: string) => `(SELECT DISTINCT ${entry} AS entry FROM ${applying}) listed`;
    const sizes = [...sets].sort().map((set) => {
      const changes = writes.map((each) => (growth(each) !== 0 && setOf(each.key) === set ? growth(each) : 0));
      return `SELECT COALESCE(SUM(ELT(${places}, ${changes})), 0) INTO @growth FROM ${applying};
        ${insert} VALUES (${cluster}, ${literal(sizeKey(set, shard))}, @growth, '')
        ON DUPLICATE KEY UPDATE revision = revision + @growth`;
    });
    return [
      removed && `DELETE ${records} FROM ${listed(removed)} STRAIGHT_JOIN ${keyed} ON ${ours} AND name = entry`,
      added &&
        `${insert} SELECT ${cluster}, entry, 0, '' FROM ${listed(added)} WHERE entry IS NOT NULL
        ON DUPLICATE KEY UPDATE value = ''`,
      ...sizes,
    ].filter((statement) => statement !== false);
  }

  // The batch first takes every key in name order, with a row at revision 0 where there is none, so a create is a
  // replace like any other. Only then is the revision drawn: sooner, it could land after a higher one.
  // InnoDB's gap locks can still deadlock around a deleted key, and the loser is tried again.
  function write(writes: readonly Write[]): string {
    const batch = writes.map(({ key, version = 0, value }) => ({
      name: literal(key),
      expected: literal(version + key),
      creates: version === 0,
      value,
    }));
    const names = (some: typeof batch) => some.map((each) => each.name);
    const among = (some: typeof batch) => `${ours} AND name IN (${names(some)})`;
    // A list of pairs, or of ORs, takes the optimizer many times as long.
    const unchanged = (some: typeof batch) => `CONCAT(revision, name) IN (${some.map((each) => each.expected)})`;
    const applying = `${keyed} WHERE ${among(batch)} AND ${unchanged(batch)}`;
    const places = `FIELD(name, ${names(batch)})`;
    const kept = batch.filter(({ value }) => value !== undefined);
    const deleted = batch.filter(({ value }) => value === undefined);
    const existing = batch.filter(({ creates }) => !creates);
    const rows = names(batch)
      .sort()
      .map((each) => `(${cluster}, ${each}, 0, '')`);
    return [
      'START TRANSACTION',
      `INSERT INTO ${records} (cluster, name, revision, value) VALUES ${rows} ON DUPLICATE KEY UPDATE revision = revision`,
      `SELECT GREATEST(${MICROS}, COALESCE(MAX(value), 0) + 1,
          (SELECT COALESCE(MAX(revision), 0) + 1 FROM ${keyed} WHERE ${among(batch)} AND revision < ${Number.MAX_SAFE_INTEGER}))
        INTO @revision FROM ${counters} WHERE ${ours} AND name <> 'changes'`,
      `SELECT ${places}, @revision FROM ${applying}`,
      ...index(writes, applying, places),
      kept.length > 0 &&
        `UPDATE ${keyed} SET revision = @revision,
          value = ELT(FIELD(name, ${names(kept)}), ${kept.map(({ value = '' }) => literal(value))})
        WHERE ${among(kept)} AND ${unchanged(kept)}`,
      existing.length > 0 &&
        `DELETE ${records} FROM ${keyed}
        WHERE ${among(existing)} AND (revision = 0 AND value = '' OR ${deleted.length > 0 ? unchanged(deleted) : 'FALSE'})`,
      deleted.length > 0 && raise(someFloor(), '@revision'),
      'COMMIT',
    ]
      .filter(Boolean)
      .join(';');
  }

  // The first step takes the counter's row, so announcements reach their record one at a time. No batch takes either row.
  function announce(keys: readonly string[]): string {
    return `START TRANSACTION;
      INSERT INTO ${counters} (cluster, name, value) VALUES (${cluster}, 'changes', ${MICROS})
        ON DUPLICATE KEY UPDATE value = value + 1;
      SELECT value - 1, GREATEST(value, ${MICROS}) INTO @before, @after ${changes};
      UPDATE ${counters} SET value = @after WHERE ${ours} AND name = 'changes';
      SET @line = CONCAT(${literal('\n')}, @before, ' ', @after, ' ', ${literal(listOf(keys))});
      INSERT INTO ${records} (cluster, name, revision, value) VALUES (${cluster}, '${LOG_KEY}', 1, @line)
        ON DUPLICATE KEY UPDATE value = CONCAT(RIGHT(value, ${KEPT_BYTES}), @line);
      COMMIT`;
  }

  return {
    probe: `SELECT 1 FROM ${sessions}, ${records} LIMIT 0; SELECT 1 ${changes}`,
    createTables: createTables(tables).trim(),
    createCluster: raise('changes', MICROS),
    now: `SELECT ${MICROS} DIV 1000`,
    openSession: ({ id, node }, ttlMs) => `INSERT INTO ${sessions} (cluster, id, node, ttl_ms, expires_at)
      VALUES (${cluster}, ${literal(id)}, ${literal(node)}, ${ttlMs}, ${expiry(ttlMs)})`,
    // The time is that of the statement's start, so a renewal that was overtaken must not shorten the session.
    renewSession: (
      id,
    ) => `UPDATE ${sessions} SET expires_at = GREATEST(expires_at, ${expiry('ttl_ms')}) WHERE ${session(id)};
      SELECT 1 FROM DUAL WHERE ROW_COUNT() > 0`,
    closeSession: (id) => `DELETE FROM ${sessions} WHERE ${session(id)}`,
    listSessions: `SELECT id, node, ${EXPIRED} FROM ${sessions} WHERE ${ours}`,
    declareDead: (id) => `DELETE FROM ${sessions} WHERE ${session(id)} AND ${EXPIRED};
      SELECT 1 FROM ${sessions} WHERE ${session(id)}`,
    get: (keys) => `SELECT ${RECORD} FROM ${records} WHERE ${ours} AND name IN (${keys.map(literal)})`,
    // 0 is the character after the slash.
    list: (kind) => `SELECT ${RECORD} FROM ${records}
      WHERE ${ours} AND name >= ${literal(`${kind}/`)} AND name < ${literal(`${kind}0`)}`,
    range: (range, limit) => firstOf(range, limit, RECORD),
    entries,
    count: (ranges) => `SELECT ${ranges.map((range) => `(SELECT COUNT(*) FROM ${inRange(range)})`).join(' + ')}`,
    write,
    renumber: (key, from, to) => `UPDATE ${records} SET revision = ${to}, value = 'damaged'
      WHERE ${ours} AND name = ${literal(key)} AND revision = ${from}`,
    // GROUP_CONCAT would cut a long list short, so the ids' hashes are folded together.
    poll: `SELECT 'changes', CAST(value AS BINARY) ${changes}
      UNION ALL SELECT 'sessions', CAST(BIT_XOR(CAST(CONV(LEFT(SHA2(id, 256), 16), 16, 10) AS UNSIGNED)) AS BINARY)
        FROM ${sessions} WHERE ${ours}
      UNION ALL SELECT 'expired', id FROM ${sessions} WHERE ${ours} AND ${EXPIRED}`,
    announce,
    announcements: (start) => `SELECT SUBSTRING(value, LOCATE(${literal(start)}, value)) FROM ${records}
      WHERE ${ours} AND name = '${LOG_KEY}'`,
    encode: (text) => text,
    decode: (text) => text,
    examine: (database) => examine(database, tables),
  };
}
