// The statements. They take constants, as only a message without parameters can hold several of them, and they
// keep no state in the session, as PgBouncer would lose it.
import { KEPT_BYTES, LOG_KEY, listOf } from '../announcements.js';
import type { OpenOptions } from '../contract.js';
import type { Dialect } from '../sql/store.js';
import { isTimerKey } from '../timers/keys.js';
import type { EntryQuery, Range } from '../timers/ordered.js';
import { literal, WRITING } from './connection.js';
import { examine } from './examine.js';
import { encode, MICROS, requirePolicies, texts } from './fragments.js';
import { channelOf, keyLists } from './hints.js';
import { createTables, ENTRY, entriesFrom, tablesIn, timersIn } from './schema.js';
import { writesIn } from './writes.js';

const EXPIRED = 'expires_at <= clock_timestamp()';
const expiry = (ms: string | number) => `clock_timestamp() + ${ms} * interval '1 millisecond'`;

// A name with a % that `encode` did not write is no key.
const IS_KEY = "(strpos(name, '%') = 0 OR name !~ '%(?!25|00)')";
// A row that was edited by hand, and that no claim could move, must not stay at the head of its lane.
const IS_ENTRY = `${IS_KEY} AND left(name, 7) = 'timers/' AND slot ~ '^./[0-9]{15}$'`;

// With stale statistics the planner would read a whole range and sort it, to find its first few rows.
const IN_INDEX_ORDER = 'SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off; SET LOCAL jit = off;';
const spans = (ranges: readonly Range[]) =>
  `unnest(${texts(ranges.map(([from]) => from))}, ${texts(ranges.map(([, to]) => to))}) AS span (low, high)`;

export function postgresDialect(
  schema: string,
  { cluster: name }: OpenOptions,
): Dialect & { hint(keys: readonly string[]): string; announce(keys: readonly string[], pooled: boolean): string } {
  const { sessions, records, counters } = tablesIn(schema);
  const cluster = literal(encode(name));
  const ours = `cluster = ${cluster}`;
  const session = (id: string) => `${ours} AND id = ${literal(id)}`;
  const changes = `SELECT value FROM ${counters} WHERE ${ours} AND name = 'changes'`;
  const notify = (payload: string) => `pg_notify('${channelOf(schema, name)}', ${payload})`;
  const hint = (lists: string[]) =>
    `SELECT ${notify('payload')} FROM unnest(${texts(lists.map((keys) => `{"keys":${keys}}`))}) payload`;

  const timers = timersIn(schema);
  const tableOf = (key = '') => (isTimerKey(key) ? timers : records);
  // No condition names the cluster's column, so the planner cannot take the primary key for the better index.
  const before = entriesFrom(cluster);
  const spanned = `${timers} WHERE ${ENTRY} >= ${before} || span.low AND ${ENTRY} < ${before} || span.high`;
  const firstOf = (ranges: readonly Range[], columns: string, limit: number) =>
    `SELECT substr(entry, length(${before}) + 1) AS name, ${columns} FROM ${spans(ranges)},
      LATERAL (SELECT ${ENTRY} AS entry, revision, value FROM ${spanned} AND ${IS_ENTRY} ORDER BY 1 LIMIT ${limit}) e`;

  function entries({ ranges, peeks, limit, each, timeAt }: EntryQuery): string {
    return `${IN_INDEX_ORDER} (
        SELECT * FROM (${firstOf(ranges, 'revision, value', each)}) due ORDER BY substr(name, ${timeAt + 1}) LIMIT ${limit}
      ) UNION ALL ${firstOf(peeks, 'NULL, NULL', 1)}`;
  }

  // Only those behind a pooler read the record of announcements, so only they create it. Everyone adds to it once it is
  // there. Its row is taken after the counter's, and no batch takes either.
  function announce(keys: readonly string[], pooled = false): string {
    const lists = keyLists(keys);
    const line = `concat(chr(10), coalesce((SELECT value::text FROM was), 'none'), ' ', moved.value, ' ', ${literal(listOf(keys))})`;
    const kept = `right(log.value, ${KEPT_BYTES})`;
    const logged = pooled
      ? `INSERT INTO ${records} AS log (cluster, name, revision, value) SELECT ${cluster}, '${LOG_KEY}', 1, ${line} FROM moved
        ON CONFLICT (cluster, name) DO UPDATE SET value = ${kept} || excluded.value`
      : `UPDATE ${records} log SET value = ${kept} || ${line} FROM moved WHERE ${ours} AND name = '${LOG_KEY}'`;
    const move = `${WRITING} WITH was AS (${changes} FOR UPDATE), moved AS (
        INSERT INTO ${counters} AS c (cluster, name, value)
        SELECT ${cluster}, 'changes', greatest(${MICROS}, (SELECT value + 1 FROM was))
        ON CONFLICT (cluster, name) DO UPDATE SET value = greatest(c.value + 1, excluded.value) RETURNING value
      ), logged AS (${logged})`;
    if (lists.length > 1) return `${move} ${hint(lists)}`;
    const payload = `json_build_object('keys', ${literal(lists.join())}::json,
      'before', (SELECT value::text FROM was), 'after', value::text)::text`;
    return `${move} SELECT ${notify(payload)} FROM moved`;
  }

  return {
    probe: `SELECT FROM ${sessions}, ${records} LIMIT 0; ${changes}`,
    createTables: createTables(schema),
    createCluster: `${WRITING} INSERT INTO ${counters} (cluster, name, value)
      VALUES (${cluster}, 'changes', ${MICROS}) ON CONFLICT DO NOTHING`,
    now: `SELECT ${MICROS} / 1000`,
    openSession: ({ id, node }, ttlMs) => `${WRITING} INSERT INTO ${sessions} (cluster, id, node, ttl_ms, expires_at)
      VALUES (${cluster}, ${literal(id)}, ${literal(encode(node))}, ${ttlMs}, ${expiry(ttlMs)})`,
    renewSession: (id) =>
      `${WRITING} UPDATE ${sessions} SET expires_at = ${expiry('ttl_ms')} WHERE ${session(id)} RETURNING 1`,
    closeSession: (id) => `${WRITING} DELETE FROM ${sessions} WHERE ${session(id)}`,
    listSessions: `SELECT id, node, (${EXPIRED})::int FROM ${sessions} WHERE ${ours}`,
    declareDead: (id) => `${WRITING} DELETE FROM ${sessions} WHERE ${session(id)} AND ${EXPIRED};
      SELECT 1 FROM ${sessions} WHERE ${session(id)}`,
    get: (keys) => `SELECT r.* FROM unnest(${texts(keys.map(encode))}) wanted,
      LATERAL (SELECT name, revision, value FROM ${tableOf(keys[0])} WHERE ${ours} AND name = wanted LIMIT 1) r`,
    // 0 is the character after the slash.
    list: (kind) => `SELECT name, revision, value FROM ${records}
      WHERE ${ours} AND name >= ${literal(`${kind}/`)} AND name < ${literal(`${kind}0`)} AND ${IS_KEY}`,
    range: ([from, to], limit) => `${IN_INDEX_ORDER} ${requirePolicies(timers, ['SELECT'])};
      SELECT name, revision, value FROM ${timers}
      WHERE ${ours} AND name >= ${literal(from)} AND name < ${literal(to)} ORDER BY name LIMIT ${limit}`,
    entries,
    count: (ranges) => `${IN_INDEX_ORDER} SELECT sum((SELECT count(*) FROM ${spanned})) FROM ${spans(ranges)}`,
    write: writesIn(schema, cluster),
    renumber: (key, from, to) => `${WRITING} UPDATE ${tableOf(key)} SET revision = ${to}, value = 'damaged'
      WHERE ${ours} AND name = ${literal(encode(key))} AND revision = ${from}`,
    poll: `SELECT 'changes', (${changes})::text
      UNION ALL SELECT 'sessions', encode(sha256(convert_to(string_agg(id, ',' ORDER BY id), 'UTF8')), 'hex')
        FROM ${sessions} WHERE ${ours}
      UNION ALL SELECT 'expired', id FROM ${sessions} WHERE ${ours} AND ${EXPIRED}`,
    announce,
    announcements: (start) => `SELECT substr(value, nullif(strpos(value, ${literal(start)}), 0)) FROM ${records}
      WHERE ${ours} AND name = '${LOG_KEY}'`,
    hint: (keys) => hint(keyLists(keys)),
    encode,
    decode: (text) => text.replace(/%25|%00/g, decodeURIComponent),
    examine: (database) => examine(database, schema),
  };
}
