// Locks in ShedLock's format, so that Java and Node processes never run one job together.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { type Duration, toMs } from '../../base/duration.js';
import { configError } from '../../base/errors.js';
import { checkName, checkOptions } from '../../base/input.js';
import { redisLedger } from './keys.js';
import type { Ledger } from './ledger.js';
import { ShedLocks } from './locks.js';
import { mysqlLedger, postgresLedger } from './table.js';

export type { ShedLock, ShedLockOptions, ShedLocks } from './locks.js';

export interface ShedLocksOptions {
  /** A PostgreSQL, MySQL or Redis URL, as for those stores. */
  url: string;
  /** Shown as the holder. Default: the host name. */
  id?: string;
  /** SQL only: an existing `TABLE` or `SCHEMA.TABLE`. Default: `shedlock`. */
  table?: string;
  /** Redis only. Default: `default`. */
  environment?: string;
  /** Redis only. Default: `job-lock`. */
  keyPrefix?: string;
  /** How long `close` waits for holders to release. Default: 25s. */
  shutdownTimeout?: Duration;
}

const TIMEOUT_MS = 5000;

function openLedger(options: ShedLocksOptions, redis: boolean): Promise<Ledger> {
  const { url, table = 'shedlock', environment = 'default', keyPrefix = 'job-lock' } = options;
  if (redis) {
    const prefix = `${checkName(keyPrefix, 'key prefix')}:${checkName(environment, 'ShedLock environment')}:`;
    return redisLedger(url, prefix, TIMEOUT_MS);
  }
  if (/^postgres(ql)?:/i.test(url)) return postgresLedger(url, table, TIMEOUT_MS);
  if (/^(mysql|mariadb):/i.test(url)) return mysqlLedger(url, table, TIMEOUT_MS);
  throw configError('url: ShedLock cannot be shared there.', 'Give a postgres://, mysql:// or redis:// URL.');
}

export async function shedLocks(options: ShedLocksOptions): Promise<ShedLocks> {
  const redis = /^rediss?:/i.test(options?.url);
  const own = redis ? ['environment', 'keyPrefix'] : ['table'];
  checkOptions(options, ['url', 'id', 'shutdownTimeout', ...own], `shedLocks on ${redis ? 'Redis' : 'SQL'}`);
  const id = checkName(options.id ?? hostname(), 'holder');
  const shutdownMs = toMs(options.shutdownTimeout ?? '25s', 'shutdownTimeout');
  const ledger = await openLedger(options, redis);
  await ledger.check().catch((error) => {
    ledger.close();
    throw error;
  });
  const newHolder = () => `${redis ? `ADDED:${new Date().toISOString()}@` : ''}${id}:${randomUUID()}`;
  return new ShedLocks(ledger, newHolder, shutdownMs);
}
