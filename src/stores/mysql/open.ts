import type { OpenOptions, Store } from '../contract.js';
import { openSqlStore } from '../sql/store.js';
import { fromMysqlUrl } from './connection.js';
import { mysqlDialect } from './dialect.js';
import { GRANT_REMEDY } from './schema.js';

export { settingsInUrl as checkUrl } from './connection.js';

export async function openUrl(url: string, options: OpenOptions): Promise<Store> {
  return openSqlStore(await fromMysqlUrl(url, GRANT_REMEDY), mysqlDialect(options.cluster), options);
}
