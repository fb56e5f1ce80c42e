// What a watchdog loads once its node and all its commands are dead. Until then it has no store code in memory.

import { fromUrl } from '../stores/from-url.js';
import { endDeadSession } from './end-dead-session.js';

const TIMEOUT_MS = 2000;

export interface DeadSession {
  store: string;
  cluster: string;
  session: string;
}

async function end({ store: url, cluster, session }: DeadSession): Promise<void> {
  const store = await fromUrl(url).open({ cluster, timeoutMs: TIMEOUT_MS, create: false, warn() {} });
  await endDeadSession(store, session).finally(() => store.close());
}

/** Never rejects: what cannot be ended now expires. */
export const endSessions = (sessions: DeadSession[]): Promise<unknown> => Promise.allSettled(sessions.map(end));
