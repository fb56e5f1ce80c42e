import type { Finding } from '../contract.js';
import type { Database } from '../sql/database.js';
import { finding } from '../sql/store.js';
import { literal } from './connection.js';
import { grantRemedy, tablesIn } from './schema.js';

export async function examine(database: Database, schema: string): Promise<Finding[]> {
  const tables = Object.values(tablesIn(schema)).map(literal).join();
  const [[missing, readOnly, fsync, replicas, synchronous] = []] = await database.query(`SELECT
    (SELECT string_agg(verb || ' on ' || name, ', ')
      FROM unnest(ARRAY[${tables}]) name, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) verb
      WHERE NOT has_table_privilege(name, verb)),
    current_setting('transaction_read_only'), current_setting('fsync'), (SELECT count(*) FROM pg_stat_replication),
    current_setting('synchronous_standby_names') <> '' AND current_setting('synchronous_commit') <> 'local'`);
  return [
    finding(
      'rights',
      !missing,
      'The role has every right that a node needs.',
      'problem',
      `The role lacks ${missing}. ${grantRemedy(schema)}`,
    ),
    finding(
      'primary',
      readOnly === 'off',
      'The server takes writes.',
      'problem',
      'The server is read-only. Connect to the primary.',
    ),
    finding(
      'durability',
      fsync === 'on',
      'Commits are flushed to disk.',
      'warning',
      'fsync is off, so a power cut can give a lock two holders, or run a tick twice.',
    ),
    finding(
      'replication',
      replicas === '0' || synchronous === 't',
      'No replica is attached, or commits wait for one.',
      'warning',
      'Commits wait for no replica, so a failover can give a lock two holders, or run a tick twice. Set synchronous_standby_names.',
    ),
  ];
}
