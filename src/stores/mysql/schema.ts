// The stored layout, format 1. Imports no driver.
import { checkIdentifier, type SchemaOptions, type Tables, tablesWith } from '../sql/names.js';

export const GRANT_REMEDY = 'Have an administrator run the SQL and the grants that `soloist sql mysql` prints.';

// Names are bytes: every usual collation takes some different names as equal.
export function createTables({ sessions, records, counters }: Tables): string {
  return `CREATE TABLE IF NOT EXISTS ${sessions} (
  cluster    VARBINARY(200) NOT NULL,
  id         VARBINARY(40) NOT NULL,
  node       VARBINARY(200) NOT NULL,
  ttl_ms     BIGINT NOT NULL,
  expires_at DATETIME(6) NOT NULL COMMENT 'UTC',
  PRIMARY KEY (cluster, id)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS ${records} (
  cluster  VARBINARY(200) NOT NULL,
  name     VARBINARY(256) NOT NULL,
  revision BIGINT NOT NULL,
  value    MEDIUMBLOB NOT NULL,
  PRIMARY KEY (cluster, name)
) ENGINE = InnoDB;

CREATE TABLE IF NOT EXISTS ${counters} (
  cluster VARBINARY(200) NOT NULL,
  name    VARBINARY(40) NOT NULL,
  value   BIGINT NOT NULL,
  PRIMARY KEY (cluster, name)
) ENGINE = InnoDB;
`;
}

/** The SQL to run by hand where the nodes' user may not create tables. Safe to run again. */
export function schemaSql({ schema }: SchemaOptions = {}): string {
  const database = schema === undefined ? '' : `\`${checkIdentifier(schema, 'schema')}\``;
  const tables = tablesWith(database && `${database}.`);
  const grants = Object.values(tables).map((table) => `-- GRANT SELECT, INSERT, UPDATE, DELETE ON ${table} TO app;\n`);
  return `${database && `CREATE DATABASE IF NOT EXISTS ${database};\n\n`}${createTables(tables)}
-- Then, with the nodes' user in place of app:
${grants.join('')}`;
}
