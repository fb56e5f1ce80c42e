import type { OpenOptions, Store } from '../contract.js';
import { BUILD_TIMEOUT_MS } from '../driver.js';
import { Blanks } from './blanks.js';
import { type Endpoint, endpointOf } from './client.js';
import { Collection, lacking } from './collection.js';
import { examine, missingRights } from './examine.js';
import { announcedBetween, listen, tell } from './hints.js';
import { Link } from './link.js';
import { Records } from './records.js';
import { sessionsIn } from './sessions.js';
import { timersIn } from './timer-index.js';
import { clientFor } from './url.js';

export { checkUrl } from './url.js';

export async function openUrl(url: string, options: OpenOptions): Promise<Store> {
  return openMongodb(endpointOf(await clientFor(url)), options);
}

export async function openMongodb(endpoint: Endpoint, options: OpenOptions): Promise<Store> {
  const link = new Link(endpoint, options.timeoutMs);
  const collection = new Collection(link, options);
  try {
    // Those who only look are not checked.
    const missing = options.create ? await missingRights(collection) : [];
    if (missing.length > 0) throw lacking(link, missing);
    const maker = new Link(endpoint, BUILD_TIMEOUT_MS);
    await collection.build(maker).finally(() => maker.close());
  } catch (error) {
    await link.close();
    throw error;
  }
  const blanks = new Blanks(collection);
  const records = new Records(collection, blanks);
  const sessions = sessionsIn(collection);
  const closed = new AbortController();
  const hints: Partial<Store> = {
    hint: (keys) => tell(collection, keys, '_hint'),
    watch: (listener) => listen(collection, closed.signal, listener),
  };
  return {
    ...sessions,
    ...timersIn(collection, records, blanks),
    ...(link.replicated && hints),
    description: link.description,
    maxBatch: 500,
    clockResolutionMs: 1,
    now: () => link.call((commands) => collection.now(commands)),
    async openSession(session, ttlMs) {
      await collection.build();
      await blanks.adopt();
      return sessions.openSession(session, ttlMs);
    },
    get: (keys) => records.get(keys),
    list: (kind) => records.list(kind),
    write: (writes) => records.write(writes),
    announce: (keys) => tell(collection, keys, '_changes'),
    announcedBetween: (from, to) => announcedBetween(collection, from, to),
    examine: () => examine(collection),
    close() {
      closed.abort();
      blanks.close();
      return link.close();
    },
  };
}
