import { checkOptions } from '../../base/input.js';
import type { StoreProvider } from '../contract.js';
import { fromPostgresPool } from './connection.js';
import { openPostgres } from './open.js';
import { grantRemedy, schemaOf } from './schema.js';

/** A `Pool` of the pg package. */
export interface PostgresPool {
  readonly totalCount: number;
  connect(): Promise<unknown>;
}

export interface PostgresStoreOptions {
  /** The schema that holds the tables. Default `public`. */
  readonly schema?: string | undefined;
}

/**
 * A store on the database that `pool` reaches. It opens connections of its own with the pool's settings, so it is
 * never inside a transaction of yours, and never waits for one of your connections.
 */
export function postgresStore(pool: PostgresPool, options: PostgresStoreOptions = {}): StoreProvider {
  checkOptions(options, ['schema'], 'postgresStore');
  const schema = schemaOf(options);
  const endpoint = fromPostgresPool(pool, grantRemedy(schema));
  return { kind: 'postgres', open: (given) => openPostgres(endpoint, schema, given) };
}
