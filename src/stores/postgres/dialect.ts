// The statements. They take constants, as only a message without parameters can hold several of them, and they
// keep no state in the session, as PgBouncer would lose it.
import { randomUUID } from 'node:crypto';
import type { OpenOptions, Write } from '../contract.js';
import { someFloor } from '../sql/names.js';
import type { Dialect } from '../sql/store.js';
import { growth, isIndexed, setOf } from '../timers/keys.js';
import { type EntryQuery, entriesOf, type Range, sizeKey, someShard } from '../timers/ordered.js';
import { literal, WRITING } from './connection.js';
import { examine } from './examine.js';
import { channelOf, keyLists } from './hints.js';
import { createTables, tablesIn } from './schema.js';

// now() would be the start of the transaction, before any wait for a lock.
const MICROS = '(extract(epoch FROM clock_timestamp()) * 1000000)::bigint';
const EXPIRED = 'expires_at <= clock_timestamp()';
const expiry = (ms: string | number) => `clock_timestamp() + ${ms} * interval '1 millisecond'`;

// A text column cannot hold NUL.
const encode = (name: string) => (/[%\0]/.test(name) ? name.replace(/[%\0]/g, encodeURIComponent) : name);

/**
 * An array of texts that are not empty. The server parses one constant much faster than hundreds. The separator is in no
 * text, and its first character is not repeated in it, so no end of a text can be taken for its start.
 */
function texts(list: readonly (string | undefined)[]): string {
  let separator = '\x1f';
  while (list.some((text) => text?.includes(separator))) separator = `\x1f${randomUUID()}`;
  return `string_to_array(${literal(list.join(separator))}, ${literal(separator)}, '')`;
}

// With stale statistics the planner would read a whole range and sort it, to find its first few rows.
const IN_INDEX_ORDER = 'SET LOCAL enable_bitmapscan = off; SET LOCAL enable_seqscan = off; SET LOCAL jit = off;';
const spans = (ranges: readonly Range[]) =>
  `unnest(${texts(ranges.map(([from]) => from))}, ${texts(ranges.map(([, to]) => to))}) AS span (low, high)`;

export function postgresDialect(
  schema: string,
  { cluster: name }: OpenOptions,
): Dialect & { hint(keys: readonly string[]): string } {
  const { sessions, records, counters } = tablesIn(schema);
  const cluster = literal(encode(name));
  const ours = `cluster = ${cluster}`;
  const session = (id: string) => `${ours} AND id = ${literal(id)}`;
  const changes = `SELECT value FROM ${counters} WHERE ${ours} AND name = 'changes'`;
  const aboveFloors = `(SELECT max(value) + 1 FROM ${counters} WHERE ${ours} AND name <> 'changes')`;
  const notify = (payload: string) => `pg_notify('${channelOf(schema, name)}', ${payload})`;
  const hint = (lists: string[]) =>
    `SELECT ${notify('payload')} FROM unnest(${texts(lists.map((keys) => `{"keys":${keys}}`))}) payload`;

  const spanned = `${records} WHERE ${ours} AND name >= span.low AND name < span.high`;

  function entries({ ranges, peeks, limit, each, timeAt, nameAt, records: prefix }: EntryQuery): string {
    return `${IN_INDEX_ORDER} SELECT e.name, r.revision, r.value FROM (
        SELECT e.name FROM ${spans(ranges)}, LATERAL (SELECT name FROM ${spanned} ORDER BY name LIMIT ${each}) e
        ORDER BY substr(e.name, ${timeAt + 1}) LIMIT ${limit}
      ) e LEFT JOIN LATERAL (
        SELECT revision, value FROM ${records} WHERE ${ours} AND name = ${literal(prefix)} || substr(e.name, ${nameAt + 1}) LIMIT 1
      ) r ON true
      UNION ALL SELECT e.name, NULL, NULL FROM ${spans(peeks)}, LATERAL (SELECT name FROM ${spanned} ORDER BY name LIMIT 1) e`;
  }

  /** A batch as rows, and the steps that keep the index in step with those of them that are `held`. */
  function rowsOf(writes: readonly Write[]): [rows: string, steps: string] {
    const columns = [
      `generate_series(1, ${writes.length}) AS place`,
      `unnest(${texts(writes.map(({ key }) => encode(key)))}) AS name`,
      `unnest('{${writes.map(({ version }) => Number(version ?? 0))}}'::bigint[]) AS version`,
      `unnest(${texts(writes.map(({ value }) => value))}) AS value`,
    ];
    if (!writes.some(isIndexed)) return [`SELECT ${columns}`, ''];
    const keys = writes.map(entriesOf);
    const [removed, added] = [0, 1].map((side) => keys.map(({ [side]: key }) => key && encode(key)));
    const grown = writes.map((each) => (growth(each) === 0 ? undefined : setOf(each.key)));
    const sets = [...new Set(grown)].filter((set) => set !== undefined).sort();
    // An entry is written only by the batch that holds its timer's row, so it waits for no one. Sizes are taken in name
    // order, after all the records. Planning is most of the cost of a small batch, so needless steps are left out.
    let steps = '';
    if (removed?.some(Boolean)) {
      columns.push(`unnest(${texts(removed)}) AS removed`);
      steps += `, unfiled AS (
        DELETE FROM ${records} WHERE ctid = ANY (ARRAY(
          SELECT (SELECT ctid FROM ${records} WHERE ${ours} AND name = removed) FROM held WHERE removed IS NOT NULL))
      )`;
    }
    if (added?.some(Boolean)) {
      columns.push(`unnest(${texts(added)}) AS added`);
      steps += `, filed AS (
        INSERT INTO ${records} (cluster, name, revision, value)
        SELECT ${cluster}, added, 0, '' FROM held WHERE added IS NOT NULL ON CONFLICT DO NOTHING
      )`;
    }
    if (sets.length > 0) {
      const shard = someShard();
      columns.push(`unnest('{${grown.map((set) => sets.indexOf(set as string) + 1)}}'::int[]) AS size`);
      steps += `, sized AS (
        INSERT INTO ${records} AS s (cluster, name, revision, value)
        SELECT ${cluster}, key, growth, '' FROM (
          SELECT (${texts(sets.map((set) => sizeKey(set, shard)))})[size] AS key,
            sum(CASE version WHEN 0 THEN 1 ELSE -1 END) AS growth
          FROM held WHERE size > 0 GROUP BY size
        ) grown ORDER BY key COLLATE "C"
        ON CONFLICT (cluster, name) DO UPDATE SET revision = s.revision + excluded.revision
      )`;
    }
    return [`SELECT ${columns}`, steps];
  }

  // New timers come in their thousands, so their rows are written once, with a revision that is drawn before the keys are
  // held. The second statement sees the floors of all who held them earlier, and draws again if one has passed it.
  function createTimers(writes: readonly Write[]): string {
    const [rows, steps] = rowsOf(writes);
    const kept = (name: string, type: string) => `current_setting('soloist.${name}')::${type}`;
    const keep = (name: string, value: string) => `set_config('soloist.${name}', (${value})::text, true)`;
    return `${WRITING}
      WITH drawn AS (SELECT greatest(${MICROS}, ${aboveFloors}) AS revision), given AS (${rows}), made AS (
        INSERT INTO ${records} (cluster, name, revision, value)
        SELECT ${cluster}, name, (SELECT revision FROM drawn), value FROM given
        ORDER BY name COLLATE "C" ON CONFLICT DO NOTHING RETURNING name
      ), held AS (
        SELECT * FROM given WHERE (SELECT count(*) FROM made) = ${writes.length} OR name IN (SELECT name FROM made)
      )${steps}
      SELECT ${keep('revision', 'SELECT revision FROM drawn')} || ${keep('places', 'ARRAY(SELECT place FROM held)')}
        || ${keep('names', 'ARRAY(SELECT name FROM made)')} = '';
      WITH drawn AS (SELECT greatest(${kept('revision', 'bigint')}, ${aboveFloors}) AS revision), again AS (
        UPDATE ${records} SET revision = (SELECT revision FROM drawn)
        WHERE (SELECT revision FROM drawn) > ${kept('revision', 'bigint')}
          AND ${ours} AND name = ANY (ARRAY(SELECT unnest(${kept('names', 'text[]')})))
      )
      SELECT btrim(${kept('places', 'text')}, '{}'), revision FROM drawn`;
  }

  // A create inserts its row at revision 0, and is then a replace like any other. So its revision is drawn while it
  // holds the key, after any earlier deletion has raised a floor. Drawn sooner, it could land after a higher one.
  //
  // Batches cannot deadlock: all insert in name order, then lock in name order, then raise one floor, and no step
  // waits for a batch that is at an earlier one. The lateral lookup, the upsert and ctid leave the planner no
  // join to get wrong when its statistics are stale.
  function write(writes: readonly Write[]): string {
    if (writes.length > 0 && writes.every((each) => growth(each) > 0)) return createTimers(writes);
    const [rows, steps] = rowsOf(writes);
    const created = writes.filter(({ version }) => version === undefined).map(({ key }) => encode(key));
    const reserve = `INSERT INTO ${records} (cluster, name, revision, value)
      SELECT ${cluster}, name, 0, '' FROM unnest(${texts(created)}) name
      ORDER BY name COLLATE "C" ON CONFLICT DO NOTHING;`;
    const remove = `, deleted AS (
        DELETE FROM ${records} WHERE ctid = ANY (ARRAY(SELECT ctid FROM held WHERE value IS NULL)) RETURNING revision
      ), raised AS (
        INSERT INTO ${counters} AS c (cluster, name, value)
        SELECT ${cluster}, '${someFloor()}', max(revision) FROM deleted HAVING count(*) > 0
        ON CONFLICT (cluster, name) DO UPDATE SET value = greatest(c.value, excluded.value)
      )`;
    return `${WRITING} ${created.length > 0 ? reserve : ''}
      WITH held AS (
        SELECT w.*, r.ctid, greatest((SELECT ${MICROS}), w.version + 1, ${aboveFloors}) AS revision
        FROM (SELECT * FROM (${rows}) given ORDER BY name COLLATE "C") w, LATERAL (
          SELECT ctid FROM ${records} WHERE ${ours} AND name = w.name AND revision = w.version FOR UPDATE
        ) r
      ), replaced AS (
        INSERT INTO ${records} (cluster, name, revision, value)
        SELECT ${cluster}, name, revision, value FROM held WHERE value IS NOT NULL
        ON CONFLICT (cluster, name) DO UPDATE SET revision = excluded.revision, value = excluded.value
      )${writes.some(({ value }) => value === undefined) ? remove : ''}${steps}
      SELECT ${writes.length > 1 ? "string_agg(place::text, ','), revision FROM held GROUP BY revision" : 'place, revision FROM held'}`;
  }

  function announce(keys: readonly string[]): string {
    const lists = keyLists(keys);
    const move = `${WRITING} WITH was AS (${changes} FOR UPDATE), moved AS (
        INSERT INTO ${counters} AS c (cluster, name, value)
        SELECT ${cluster}, 'changes', greatest(${MICROS}, (SELECT value + 1 FROM was))
        ON CONFLICT (cluster, name) DO UPDATE SET value = greatest(c.value + 1, excluded.value) RETURNING value
      )`;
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
      LATERAL (SELECT name, revision, value FROM ${records} WHERE ${ours} AND name = wanted LIMIT 1) r`,
    // 0 is the character after the slash. A name with a % that `encode` did not write is no key.
    list: (kind) => `SELECT name, revision, value FROM ${records}
      WHERE ${ours} AND name >= ${literal(`${kind}/`)} AND name < ${literal(`${kind}0`)}
        AND (strpos(name, '%') = 0 OR name !~ '%(?!25|00)')`,
    range: ([from, to], limit) => `${IN_INDEX_ORDER} SELECT name, revision, value FROM ${records}
      WHERE ${ours} AND name >= ${literal(from)} AND name < ${literal(to)} ORDER BY name LIMIT ${limit}`,
    entries,
    count: (ranges) => `${IN_INDEX_ORDER} SELECT sum((SELECT count(*) FROM ${spanned})) FROM ${spans(ranges)}`,
    write,
    renumber: (key, from, to) => `${WRITING} UPDATE ${records} SET revision = ${to}, value = 'damaged'
      WHERE ${ours} AND name = ${literal(encode(key))} AND revision = ${from}`,
    poll: `SELECT 'changes', (${changes})::text
      UNION ALL SELECT 'sessions', encode(sha256(convert_to(string_agg(id, ',' ORDER BY id), 'UTF8')), 'hex')
        FROM ${sessions} WHERE ${ours}
      UNION ALL SELECT 'expired', id FROM ${sessions} WHERE ${ours} AND ${EXPIRED}`,
    announce,
    hint: (keys) => hint(keyLists(keys)),
    encode,
    decode: (text) => text.replace(/%25|%00/g, decodeURIComponent),
    examine: (database) => examine(database, schema),
  };
}
