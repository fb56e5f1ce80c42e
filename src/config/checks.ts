// What the values in a file mean, as far as that can be told without a store. Each error starts with its option.
import { toMs } from '../base/duration.js';
import { configError } from '../base/errors.js';
import { checkName } from '../base/input.js';
import { toSpec } from '../schedule/spec.js';
import { timetableOf } from '../schedule/timetable.js';
import { fromUrl } from '../stores/from-url.js';
import type { ConnectOptions, JobOptions, LeadOptions } from './config.js';

export const BUILT_IN_STRATEGIES = ['leader', 'race', 'everywhere'];

function checkDurations<T>(options: T, keys: readonly (keyof T & string)[]): void {
  for (const key of keys) if (options[key] !== undefined) toMs(options[key], key);
}

export function checkConnect(options: ConnectOptions): void {
  if (typeof options.store === 'string') fromUrl(options.store);
  for (const key of ['cluster', 'node'] as const) if (options[key] !== undefined) checkName(options[key], key);
  checkDurations(options, ['ttl', 'shutdownTimeout']);
  if (options.rebalance) toMs(options.rebalance.after ?? 0, 'rebalance.after');
}

export function checkRole({ prefer = [] }: LeadOptions): void {
  for (const name of prefer) checkName(name, 'node');
}

export function checkJob(options: JobOptions): void {
  const spec = toSpec(options);
  if ('cron' in spec && timetableOf(spec).next(Date.now()) === undefined) {
    throw configError('cron: this schedule never fires.', 'Check its days, months and years.');
  }
  checkDurations(options, ['jitter', 'catchUpWindow', 'timeout', 'holdTime']);
  checkRole(options);
}
