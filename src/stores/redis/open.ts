import type { OpenOptions, Store } from '../contract.js';
import { checkReplicas } from './replicas.js';
import { checkPrefix, openStore } from './store.js';
import { dialUrl } from './url.js';

export async function openUrl(url: string, options: OpenOptions): Promise<Store> {
  const { dialer, parameters } = await dialUrl(url, ['prefix', 'waitForReplicas']);
  const prefix = checkPrefix(parameters.get('prefix') ?? undefined);
  return openStore(dialer, { prefix, waitForReplicas: checkReplicas(parameters.get('waitForReplicas')) }, options);
}
