// A batch of conditional writes as one transaction.
//
// Batches cannot deadlock: all insert in name order, then lock in name order, then take the sets' sizes in name order
// and raise one floor, and no step waits for a batch that is at an earlier one.
import type { Write } from '../contract.js';
import { someFloor } from '../sql/names.js';
import { growth, isIndexed, setOf } from '../timers/keys.js';
import { sizeKey, slotText, someShard } from '../timers/ordered.js';
import { literal, WRITING } from './connection.js';
import { encode, MICROS, requirePolicies, texts } from './fragments.js';
import { tablesIn, timersIn } from './schema.js';

/** `cluster` is a constant of SQL. */
export function writesIn(schema: string, cluster: string): (writes: readonly Write[]) => string {
  const { records, counters } = tablesIn(schema);
  const timers = timersIn(schema);
  const ours = `cluster = ${cluster}`;
  const aboveFloors = `(SELECT max(value) + 1 FROM ${counters} WHERE ${ours} AND name <> 'changes')`;

  /** The step that keeps the sizes of sets, for the rows that are `held`. */
  function sized(writes: readonly Write[]): string {
    const sets = new Set<string>();
    for (const write of writes) if (growth(write) !== 0) sets.add(setOf(write.key));
    if (sets.size === 0) return '';
    const shard = someShard();
    const key =
      sets.size === 1
        ? `${literal(sizeKey([...sets].join(), shard))}::text`
        : `'sizes/' || split_part(name, '/', 2) || '/${shard}'`;
    return `, sized AS (
      INSERT INTO ${timers} AS s (cluster, name, revision, value)
      SELECT ${cluster}, key, sum(growth), '' FROM (
        SELECT ${key} AS key, CASE version WHEN 0 THEN 1 ELSE -1 END AS growth FROM held WHERE version = 0 OR value IS NULL
      ) grown GROUP BY key ORDER BY key COLLATE "C"
      ON CONFLICT (cluster, name) DO UPDATE SET revision = s.revision + excluded.revision
    )`;
  }

  // New timers come in their thousands, so their rows are written once, with a revision that is drawn before the keys are
  // held. The second statement sees the floors of all who held them earlier, and draws again if one has passed it.
  function createTimers(writes: readonly Write[]): string {
    const kept = (name: string, type: string) => `current_setting('soloist.${name}')::${type}`;
    const keep = (name: string, value: string) => `set_config('soloist.${name}', (${value})::text, true)`;
    return `${WRITING}
      WITH drawn AS (SELECT greatest(${MICROS}, ${aboveFloors}) AS revision), given AS (${rowsOf(writes)}), made AS (
        INSERT INTO ${timers} (cluster, name, revision, value, slot)
        SELECT ${cluster}, name, (SELECT revision FROM drawn), value, slot FROM given
        ORDER BY name COLLATE "C" ON CONFLICT DO NOTHING RETURNING name
      ), held AS (
        SELECT * FROM given WHERE (SELECT count(*) FROM made) = ${writes.length} OR name IN (SELECT name FROM made)
      )${sized(writes)}
      SELECT ${keep('revision', 'SELECT revision FROM drawn')} || ${keep('places', 'ARRAY(SELECT place FROM held)')}
        || ${keep('names', 'ARRAY(SELECT name FROM made)')} = '';
      WITH drawn AS (SELECT greatest(${kept('revision', 'bigint')}, ${aboveFloors}) AS revision), again AS (
        UPDATE ${timers} SET revision = (SELECT revision FROM drawn)
        WHERE (SELECT revision FROM drawn) > ${kept('revision', 'bigint')}
          AND ${ours} AND name = ANY (ARRAY(SELECT unnest(${kept('names', 'text[]')})))
      )
      SELECT btrim(${kept('places', 'text')}, '{}'), revision FROM drawn`;
  }

  // A create inserts its row at revision 0, and is then a replace like any other. So its revision is drawn while it
  // holds the key, after any earlier deletion has raised a floor. Drawn sooner, it could land after a higher one.
  //
  // The lateral lookup, the upsert and ctid leave the planner no join to get wrong when its statistics are stale.
  // Planning is most of the cost of a small batch, so the steps that it does not need are left out.
  return (writes) => {
    const ofTimers = writes.some(isIndexed);
    if (ofTimers && writes.every(({ version }) => version === undefined)) return createTimers(writes);
    const table = ofTimers ? timers : records;
    const columns = ['revision', 'value', ...(ofTimers ? ['slot'] : [])];
    const created = writes.filter(({ version }) => version === undefined).map(({ key }) => encode(key));
    const reserve = `INSERT INTO ${table} (cluster, name, revision, value)
      SELECT ${cluster}, name, 0, '' FROM unnest(${texts(created)}) name
      ORDER BY name COLLATE "C" ON CONFLICT DO NOTHING;`;
    const replace = `, replaced AS (
        INSERT INTO ${table} (cluster, name, ${columns}) SELECT ${cluster}, name, ${columns} FROM held WHERE value IS NOT NULL
        ON CONFLICT (cluster, name) DO UPDATE SET ${columns.map((column) => `${column} = excluded.${column}`)}
      )`;
    const remove = `, deleted AS (
        DELETE FROM ${table} WHERE ctid = ANY (ARRAY(SELECT ctid FROM held WHERE value IS NULL)) RETURNING revision
      ), raised AS (
        INSERT INTO ${counters} AS c (cluster, name, value)
        SELECT ${cluster}, '${someFloor()}', max(revision) FROM deleted HAVING count(*) > 0
        ON CONFLICT (cluster, name) DO UPDATE SET value = greatest(c.value, excluded.value)
      )`;
    const deletes = writes.filter(({ value }) => value === undefined).length;
    const reply =
      writes.length > 1 ? "string_agg(place::text, ','), revision FROM held GROUP BY 2" : 'place, revision FROM held';
    return `${WRITING} ${created.length > 0 ? reserve : ''}
      WITH held AS (
        SELECT w.*, r.ctid, greatest((SELECT ${MICROS}), w.version + 1, ${aboveFloors}) AS revision
        FROM (SELECT * FROM (${rowsOf(writes)}) given ORDER BY name COLLATE "C") w, LATERAL (
          SELECT ctid FROM ${table} WHERE ${ours} AND name = w.name AND revision = w.version FOR UPDATE
        ) r
      )${deletes < writes.length ? replace : ''}${deletes > 0 ? remove : ''}${sized(writes)}
      SELECT ${reply}${ofTimers ? `; ${requirePolicies(timers)}` : ''}`;
  };
}

function rowsOf(writes: readonly Write[]): string {
  const slots = () => `, unnest(${texts(writes.map(({ to }) => to && slotText(to)))}) AS slot`;
  return `SELECT generate_series(1, ${writes.length}) AS place,
    unnest(${texts(writes.map(({ key }) => encode(key)))}) AS name,
    unnest('{${writes.map(({ version }) => Number(version ?? 0))}}'::bigint[]) AS version,
    unnest(${texts(writes.map(({ value }) => value))}) AS value${writes.some(isIndexed) ? slots() : ''}`;
}
