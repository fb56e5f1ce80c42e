import { AsyncLocalStorage } from 'node:async_hooks';

/** The `withLock` calls that the current code is inside, outermost first. */
export const lockScope = new AsyncLocalStorage<readonly object[] | undefined>();

/**
 * Calls the user's code with no lock in scope. Timers and batches inherit the async context of whoever happened to
 * start them, and a job that inherited a lock that way could pass for its holder.
 */
export function outsideLocks<A, R>(callback: (argument: A) => R, argument: A): R {
  return lockScope.getStore() ? lockScope.run(undefined, callback, argument) : callback(argument);
}
