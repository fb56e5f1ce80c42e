import { randomUUID } from 'node:crypto';
import { onTestFinished } from 'vitest';
import { fromUrl } from '../../src/stores/from-url.js';

/** Opens a store object from a URL or a provider, and closes it when the test ends. */
export async function openStore(source, options) {
  const provider = typeof source === 'string' ? fromUrl(source) : source;
  const store = await provider.open({ cluster: randomUUID(), timeoutMs: 15_000, create: true, warn() {}, ...options });
  let closing;
  const close = store.close.bind(store);
  store.close = () => {
    closing ??= close();
    return closing;
  };
  onTestFinished(store.close);
  return store;
}

export const create = (key, value = 'v') => ({ key, version: undefined, value });
export const replace = (key, { version }, value = 'w') => ({ key, version, value });
export const remove = (key, { version }) => ({ key, version, value: undefined });
export const attempt = async (store, write) => (await store.write([write]))[0];
export const read = async (store, key) => (await store.get([key]))[0];
