import { MEMBERS } from '../roles/records.js';
import type { Store } from '../stores/contract.js';

/**
 * Frees at once all that a session holds. Only for a caller that knows that its process and its commands have ended.
 * The announcement makes every node list the sessions now, and not at its next poll.
 */
export async function endDeadSession(store: Store, id: string): Promise<void> {
  await store.closeSession(id);
  await store.announce([MEMBERS.key(id)]);
}
