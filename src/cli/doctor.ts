import { toMs } from '../base/duration.js';
import { hasCode, messageOf } from '../base/errors.js';
import type { Finding } from '../index.js';
import { type Shared, withAdmin } from './connection.js';
import { table, verdict } from './table.js';
import { print } from './terminal.js';

export async function doctor(flags: Shared): Promise<number> {
  const ttl = flags.ttl === undefined ? undefined : toMs(flags.ttl, '--ttl', 1);
  const findings = await withAdmin(flags, (admin) => admin.doctor({ ttl })).catch((error): Finding[] => {
    if (hasCode(error, 'SOLOIST_CONFIG')) throw error;
    const check = hasCode(error, 'SOLOIST_NOT_FOUND') ? 'cluster' : 'reachable';
    return [{ check, level: 'problem', message: messageOf(error) }];
  });
  const rows = findings.map(({ check, level, message }) => [check, verdict(level), message]);
  print(flags, findings, () => table(['CHECK', 'RESULT', 'DETAIL'], rows));
  return findings.some(({ level }) => level === 'problem') ? 1 : 0;
}
