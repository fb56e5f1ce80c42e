// What an administrator applies before the first node starts.
import { stringify } from 'yaml';
import { type RbacOptions, rbacManifest } from '../stores/kubernetes/rbac.js';
import { schemaSql as mysql } from '../stores/mysql/schema.js';
import { schemaSql as postgres } from '../stores/postgres/schema.js';
import { type Format, print } from './terminal.js';

export function rbac(flags: Format & RbacOptions): void {
  const items = rbacManifest(flags);
  // kubectl reads YAML 1.1, where a namespace such as `no` needs its quotes.
  const documents = items.map((item) => stringify(item, { version: '1.1', aliasDuplicateObjects: false }));
  print(flags, { apiVersion: 'v1', kind: 'List', items }, () => documents.join('---\n').trimEnd());
}

export function sql(flags: Format & { schema?: string }, database: 'postgres' | 'mysql'): void {
  const text = { postgres, mysql }[database]({ schema: flags.schema }).trim();
  print(flags, { sql: text }, () => text);
}
