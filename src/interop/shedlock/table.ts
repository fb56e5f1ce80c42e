// ShedLock's table, with times as under its usingDbTime(). No row is ever deleted: ShedLock inserts a name once,
// and from then on would take a missing row for a busy lock.
import { configError, quote } from '../../base/errors.js';
import { fromMysqlUrl, literal as mysqlBytes } from '../../stores/mysql/connection.js';
import { fromPostgresUrl, literal, schemaInUrl, writing } from '../../stores/postgres/connection.js';
import { Database, type Endpoint } from '../../stores/sql/database.js';
import { checkIdentifier } from '../../stores/sql/names.js';
import type { Ledger } from './ledger.js';

const GRANT = "Create ShedLock's table, and grant SELECT, INSERT and UPDATE on it.";
// Too long, or outside the column's character set.
const UNFIT = ['22001', '22P05', 'ER_DATA_TOO_LONG', 'ER_TRUNCATED_WRONG_VALUE_FOR_FIELD'];

interface Syntax {
  readonly table: string;
  readonly begin: string;
  readonly now: string;
  /** Makes an insert of a name that is there do nothing. */
  readonly unlessThere: string;
  readonly leftMs: string;
  text(text: string): string;
  plus(time: string, ms: number): string;
}

function ledger(endpoint: Endpoint, timeoutMs: number, syntax: Syntax): Ledger {
  const { table, begin, now, unlessThere, leftMs, text, plus } = syntax;
  const database = new Database(endpoint, 3, timeoutMs);
  const held = (name: string, holder: string) => `name = ${text(name)} AND locked_by = ${text(holder)}`;
  return {
    check: () => database.query(`SELECT name, lock_until, locked_at, locked_by FROM ${table} LIMIT 0`),
    async take(name, holder, atMostMs) {
      const until = plus(now, atMostMs);
      // The time left is read back, as a column of whole seconds may have cut it short.
      const sql = `${begin} INSERT INTO ${table} (name, lock_until, locked_at, locked_by)
          VALUES (${text(name)}, ${until}, ${now}, ${text(holder)}) ${unlessThere};
        UPDATE ${table} SET lock_until = ${until}, locked_at = ${now}, locked_by = ${text(holder)}
          WHERE name = ${text(name)} AND lock_until <= ${now};
        SELECT ${leftMs} FROM ${table} WHERE ${held(name, holder)}`;
      const [row] = await database.query(sql).catch((error) => {
        if (!UNFIT.includes(error.cause?.code)) throw error;
        const problem = `The lock name ${quote(name)}, or the id, does not fit ${table}.`;
        throw configError(problem, "Keep to the column's character set and length: usually 64 characters.");
      });
      return row && Math.min(atMostMs, Number(row[0]));
    },
    async extend(name, holder, forMs) {
      // A second more, which a column of whole seconds may take away.
      const until = plus(now, forMs + 1000);
      const [row] = await database.query(`${begin} UPDATE ${table} SET lock_until = GREATEST(lock_until, ${until})
          WHERE ${held(name, holder)} AND lock_until > ${now};
        SELECT ${leftMs} FROM ${table} WHERE ${held(name, holder)}`);
      return Number(row?.[0]) > 0;
    },
    async release(name, holder, keepMs) {
      const rows = await database.query(`${begin} SELECT 1 FROM ${table} WHERE ${held(name, holder)};
        UPDATE ${table} SET lock_until = ${plus(now, keepMs)} WHERE ${held(name, holder)}`);
      return rows.length > 0;
    },
    close: () => database.close(),
  };
}

function partsOf(table: unknown): string[] {
  return (typeof table === 'string' ? table.split('.') : [table]).map((part) => checkIdentifier(part, 'table'));
}

export async function postgresLedger(url: string, table: unknown, timeoutMs: number): Promise<Ledger> {
  const schema = schemaInUrl(url);
  // ShedLock does not quote the name, so the server folds it.
  const parts = partsOf(table).map((part) => part.toLowerCase());
  if (schema !== undefined && parts.length === 1) parts.unshift(checkIdentifier(schema, 'schema'));
  const now = "date_trunc('milliseconds', timezone('utc', clock_timestamp()))";
  return ledger(await fromPostgresUrl(url, GRANT), timeoutMs, {
    table: parts.map((part) => `"${part}"`).join('.'),
    begin: writing(timeoutMs),
    now,
    unlessThere: 'ON CONFLICT (name) DO NOTHING',
    leftMs: `extract(epoch FROM lock_until - ${now}) * 1000`,
    text: literal,
    plus: (time, ms) => `${time} + ${ms} * interval '1 millisecond'`,
  });
}

export async function mysqlLedger(url: string, table: unknown, timeoutMs: number): Promise<Ledger> {
  const parts = partsOf(table);
  // The session keeps the server's zone, as Java's does: a TIMESTAMP column is read and written through it.
  const now = 'UTC_TIMESTAMP(3)';
  return ledger(await fromMysqlUrl(url, GRANT), timeoutMs, {
    table: parts.map((part) => `\`${part}\``).join('.'),
    begin: '',
    now,
    // INSERT IGNORE would cut a long name short.
    unlessThere: 'ON DUPLICATE KEY UPDATE name = name',
    leftMs: `TIMESTAMPDIFF(MICROSECOND, ${now}, lock_until) DIV 1000`,
    // As text, so that names are compared under the column's collation, as Java's are.
    text: (text) => `_utf8mb4 ${mysqlBytes(text)}`,
    plus: (time, ms) => `${time} + INTERVAL ${ms} * 1000 MICROSECOND`,
  });
}
