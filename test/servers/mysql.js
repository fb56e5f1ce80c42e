import { join } from 'node:path';
import mysql from 'mysql2/promise';
import { flags, run, serve } from './database.js';
import { findProgram, freePort, tempFolder } from './process.js';

// MySQL's default authentication needs the parameter where there is no TLS.
const urlVia = (port) => `mysql://soloist:s3cret-pw@127.0.0.1:${port}/soloist?allowPublicKeyRetrieval=true`;

const SETUP = `CREATE DATABASE IF NOT EXISTS soloist;
CREATE USER IF NOT EXISTS soloist@'127.0.0.1' IDENTIFIED BY 's3cret-pw';
GRANT ALL ON *.* TO soloist@'127.0.0.1' WITH GRANT OPTION;
`;

/** Runs SQL on a connection of its own, and returns what the driver gives for it. */
export async function mysqlSql(uri, sql, values) {
  const connection = await mysql.createConnection({ uri, multipleStatements: true, dateStrings: true });
  try {
    return (await connection.query(sql, values))[0];
  } finally {
    await connection.end();
  }
}

async function start(command, install, own, { durable = false, settings = {}, env = {} } = {}) {
  const folder = tempFolder({ 'setup.sql': SETUP });
  const common = ['--no-defaults', ...flags({ datadir: join(folder, 'data'), tmpdir: folder })];
  if (process.getuid() === 0) common.push('--user=root');
  await install(common);
  const port = await freePort();
  const args = flags({
    port,
    'bind-address': '127.0.0.1',
    socket: join(folder, 'socket'),
    'init-file': join(folder, 'setup.sql'),
    'skip-name-resolve': 'ON',
    'performance-schema': 'OFF',
    'max-connections': 600,
    // Written at each commit and flushed later, which a killed process survives.
    ...(durable ? {} : { 'innodb-flush-log-at-trx-commit': 2, 'sync-binlog': 0 }),
    ...own,
    ...settings,
  });
  const probe = () => mysqlSql(urlVia(port), 'SELECT 1');
  const options = { env: { ...process.env, ...env } };
  return serve({ command, args: [...common, ...args], options, folder, port, urlVia, probe });
}

/** The URL is a superuser's. `durable` flushes each commit; `settings` and `env` are the server's own. */
export async function startMysql(options) {
  // Debian's mysqld is MariaDB.
  const mysqld = findProgram('mysqld', { conda: { folder: 'mysql', packages: ['mysql-server'] }, path: false });
  return start(mysqld, (common) => run(mysqld, [...common, '--initialize-insecure']), { mysqlx: 'OFF' }, options);
}

/** As `startMysql`. */
export async function startMariadb(options) {
  const find = (name) => findProgram(name, { debian: 'mariadb-server' });
  const install = (common) => run(find('mariadb-install-db'), [...common, '--skip-test-db']);
  return start(find('mariadbd'), install, {}, options);
}
