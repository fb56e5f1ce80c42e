import { configError } from '../../base/errors.js';
import type { OpenOptions, Store } from '../contract.js';
import type { Database } from '../sql/database.js';
import { openWithRights } from '../sql/rights.js';
import { finding } from '../sql/store.js';
import { fromPostgresUrl, type PostgresConnection, type PostgresEndpoint, schemaInUrl } from './connection.js';
import { postgresDialect } from './dialect.js';
import { examineExposure, rightsIn } from './examine.js';
import { channelOf, isDirect, listen } from './hints.js';
import { grantRemedy, schemaOf } from './schema.js';
import { withTimerTable } from './timer-table.js';

export const checkUrl = (url: string) => schemaOf({ schema: schemaInUrl(url) });

export async function openUrl(url: string, options: OpenOptions): Promise<Store> {
  const schema = checkUrl(url);
  return openPostgres(await fromPostgresUrl(url, grantRemedy(schema)), schema, options);
}

export async function openPostgres(endpoint: PostgresEndpoint, schema: string, options: OpenOptions): Promise<Store> {
  const sql = postgresDialect(schema, options);
  let first: PostgresConnection | undefined;
  const dial: PostgresEndpoint['dial'] = (...given) => {
    const connection = endpoint.dial(...given);
    first ??= connection;
    return connection;
  };
  // Only advice, so a server that will not say keeps no node from starting.
  const warnIfExposed = async (database: Database) => {
    const exposed = await examineExposure(database, schema).catch(() => undefined);
    if (exposed?.level === 'warning') options.warn(exposed.message);
  };
  let onceOpen: (() => Promise<void>) | undefined;
  const opened = await openWithRights(
    { ...endpoint, dial },
    sql,
    options,
    rightsIn(schema),
    async (store, database) => {
      if (options.create) onceOpen = () => warnIfExposed(database);
      const [[encoding, pid] = []] = await database.query(
        "SELECT current_setting('server_encoding'), pg_backend_pid()",
      );
      if (encoding !== 'UTF8') {
        throw configError(`The database at ${store.description} is encoded in ${encoding}.`, 'Use one in UTF8.');
      }
      const direct = first !== undefined && isDirect(first, pid);
      const closed = new AbortController();
      const hints: Partial<Store> = {
        hint: async (keys) => void (await database.query(sql.hint(keys))),
        watch: (listener) =>
          listen(endpoint, channelOf(schema, options.cluster), options.timeoutMs, closed.signal, listener),
      };
      const pooled = 'A pooler is in the way of LISTEN, so nodes poll: as safe, and slower to hand over.';
      const onMade = () => warnIfExposed(database);
      return {
        ...withTimerTable(store, { database, schema, onlyLooks: !options.create, onMade }),
        ...(direct && hints),
        // Each statement is planned anew, so large batches cost less for each row.
        maxBatch: 1000,
        announce: async (keys) => void (await database.query(sql.announce(keys, !direct))),
        examine: async () => [
          ...(await sql.examine(database)),
          finding('listen', direct, 'Nodes hear of changes by LISTEN.', 'ok', pooled),
        ],
        close() {
          closed.abort();
          return store.close();
        },
      };
    },
  );
  await onceOpen?.();
  return opened;
}
