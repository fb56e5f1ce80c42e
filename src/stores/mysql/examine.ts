import { hasCode } from '../../base/errors.js';
import type { Finding } from '../contract.js';
import type { Database } from '../sql/database.js';
import type { Tables } from '../sql/names.js';
import { finding } from '../sql/store.js';
import { GRANT_REMEDY } from './schema.js';

// Grants can come by roles and wildcards, so each right is tried, on no rows.
async function missingRights(database: Database, tables: Tables): Promise<string[]> {
  const missing: string[] = [];
  for (const table of Object.values(tables)) {
    const tries = {
      INSERT: `INSERT INTO ${table} SELECT * FROM ${table} LIMIT 0`,
      UPDATE: `UPDATE ${table} SET cluster = cluster LIMIT 0`,
      DELETE: `DELETE FROM ${table} LIMIT 0`,
    };
    for (const [verb, sql] of Object.entries(tries)) {
      await database.query(sql).catch((error) => {
        if (!hasCode(error, 'SOLOIST_FORBIDDEN')) throw error;
        missing.push(`${verb} on ${table}`);
      });
    }
  }
  return missing;
}

export async function examine(database: Database, tables: Tables): Promise<Finding[]> {
  const rows =
    await database.query(`SHOW GLOBAL VARIABLES WHERE Variable_name IN ('read_only', 'log_bin', 'binlog_format',
    'innodb_flush_log_at_trx_commit', 'wsrep_on', 'group_replication_single_primary_mode')`);
  const has = (name: string, ...values: string[]) =>
    rows.some((row) => row[0] === name && values.includes(row[1] ?? ''));
  const writable = has('read_only', 'OFF');
  const byStatement = has('log_bin', 'ON') && has('binlog_format', 'STATEMENT');
  const findings = [
    finding(
      'primary',
      writable,
      'The server takes writes.',
      'problem',
      'The server is read-only. Connect to the primary.',
    ),
    finding(
      'durability',
      has('innodb_flush_log_at_trx_commit', '1', '3'),
      'Commits are flushed to disk.',
      'warning',
      'innodb_flush_log_at_trx_commit is not 1, so a crash can give a lock two holders, or run a tick twice.',
    ),
    finding(
      'replication',
      !has('wsrep_on', 'ON') && !has('group_replication_single_primary_mode', 'OFF'),
      'There is one primary.',
      'warning',
      'Several servers take writes, and one can read stale rows. Connect every node to the same server.',
    ),
    finding(
      'binary log',
      !byStatement,
      'The binary log is off, or can hold rows.',
      'problem',
      'binlog_format is STATEMENT, under which the server refuses these writes. Use ROW or MIXED.',
    ),
  ];
  if (!writable || byStatement) return findings;
  const missing = await missingRights(database, tables);
  const lacks = `The user lacks ${missing.join(', ')}. ${GRANT_REMEDY}`;
  return [
    finding('rights', missing.length === 0, 'The user has every right that a node needs.', 'problem', lacks),
    ...findings,
  ];
}
