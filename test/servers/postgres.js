import { existsSync, readdirSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pg from 'pg';
import { flags, run, serve, unprivileged } from './database.js';
import { findProgram, freePort, tempFolder } from './process.js';

const DEBIAN = '/usr/lib/postgresql';
const urlVia = (port) => `postgres://soloist:s3cret-pw@127.0.0.1:${port}/postgres`;

/** Runs SQL on a connection of its own, and returns the rows of its last statement. */
export async function postgresSql(url, sql, values) {
  const client = new pg.Client({ connectionString: url, connectionTimeoutMillis: 10_000 }).on('error', () => {});
  await client.connect();
  try {
    return [await client.query(sql, values)].flat().at(-1).rows;
  } finally {
    await client.end();
  }
}

/** The URL is a superuser's. `durable` keeps fsync on; `settings` are the server's own. */
export async function startPostgres({ durable = false, settings = {} } = {}) {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => b - a) : [];
  const initdb = findProgram('initdb', {
    debian: 'postgresql',
    conda: { folder: 'postgres', packages: ['postgresql'] },
    folders: versions.map((version) => join(DEBIAN, version, 'bin')),
  });
  const folder = tempFolder({ password: 's3cret-pw' });
  const options = { cwd: folder, ...unprivileged() };
  const setup = { pgdata: 'data', username: 'soloist', pwfile: 'password', auth: 'scram-sha-256', encoding: 'UTF8' };
  await run(initdb, [...flags(setup), '--no-locale', '--no-sync'], options);
  const port = await freePort();
  const args = flags({
    port,
    listen_addresses: '127.0.0.1',
    unix_socket_directories: '',
    max_connections: 600,
    // A killed server then leaves nothing in /dev/shm.
    dynamic_shared_memory_type: 'mmap',
    ...(durable ? {} : { fsync: 'off' }),
    ...settings,
  });
  return serve({
    command: join(dirname(realpathSync(initdb)), 'postgres'),
    args: ['-D', 'data', ...args],
    options,
    folder,
    port,
    urlVia,
    probe: () => postgresSql(urlVia(port), 'SELECT 1'),
    quit: 'SIGQUIT',
  });
}

/** PgBouncer in transaction mode. `kill` and `restart` act on it; `direct` is the PostgreSQL behind it. */
export async function startPgBouncer(options) {
  const command = findProgram('pgbouncer', { debian: 'pgbouncer' });
  const direct = await startPostgres(options);
  const port = await freePort();
  const folder = tempFolder({
    'users.txt': '"soloist" "s3cret-pw"\n',
    'pgbouncer.ini': `[databases]
* = host=127.0.0.1 port=${direct.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
default_pool_size = 8
max_client_conn = 600
`,
  });
  const probe = () => postgresSql(urlVia(port), 'SELECT 1');
  const bouncer = await serve({
    command,
    args: ['pgbouncer.ini'],
    options: unprivileged(),
    folder,
    port,
    urlVia,
    probe,
  });
  return { ...bouncer, direct, stop: () => bouncer.stop().then(direct.stop) };
}
