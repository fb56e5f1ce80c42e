// All the locks of one node: nesting and shutdown.
import { type Deferred, deferred } from '../base/deferred.js';
import { toMs } from '../base/duration.js';
import { configError, quote, SoloistError } from '../base/errors.js';
import { checkFunction, checkOptions, oneOf } from '../base/input.js';
import { lockScope } from '../base/lock-scope.js';
import { closedError } from '../records/link.js';
import { lostError } from '../session/lease.js';
import type { Node } from '../session/node.js';
import type { Work } from '../session/stuck.js';
import { stoppedError } from '../session/term.js';
import { LOCKS, type Sharing } from './line.js';
import type { HeldLock, Lock } from './lock.js';
import type { Mutex } from './mutex.js';
import {
  LOCK_OPTIONS,
  type LockOptions,
  type Names,
  TRY_OPTIONS,
  type TryLockOptions,
  toLimits,
  toNames,
  toSharing,
  WITH_OPTIONS,
  type WithLockOptions,
} from './options.js';
import { Request, type Requests } from './request.js';

/** One `withLock` call, as its nested calls see it. */
interface Scope {
  readonly locks: Locks;
  readonly names: Names;
  readonly sharing: Sharing;
  readonly request: Request;
  readonly lock: HeldLock;
  readonly reentrant: boolean;
  readonly nested: Set<Promise<unknown>>;
  open: boolean;
}

export class Locks implements Requests {
  readonly #node: Node;
  readonly #requests = new Set<Request>();
  #asked = 0;
  #drained: Deferred | undefined;

  constructor(node: Node) {
    this.#node = node;
  }

  async tryLock(name: string | readonly string[], options: TryLockOptions): Promise<Lock | undefined> {
    checkOptions(options, TRY_OPTIONS, 'tryLock');
    return this.#request(toNames(name), toSharing(options), { ...options, wait: 0 }).answer.promise;
  }

  async lock(name: string | readonly string[], options: LockOptions): Promise<HeldLock> {
    checkOptions(options, LOCK_OPTIONS, 'A lock');
    const [names, sharing] = [toNames(name), toSharing(options)];
    if (this.#enclosing(names, sharing)) throw selfWait(names);
    const request = this.#request(names, sharing, options);
    return (await request.answer.promise) ?? throwBusy(request);
  }

  async withLock<T>(
    name: string | readonly string[],
    options: WithLockOptions,
    work: (lock: Lock) => T | Promise<T>,
  ): Promise<T> {
    checkFunction(work, 'The work of withLock');
    checkOptions(options, WITH_OPTIONS, 'A lock');
    const reentrant = oneOf(options.reentrant, 'reentrant', [false, true]);
    const [names, sharing] = [toNames(name), toSharing(options)];
    const outer = this.#enclosing(names, sharing);
    if (outer && (reentrant || outer.reentrant))
      return reenter(outer, names, toMs(options.minHold ?? 0, 'minHold'), work);
    if (outer) throw selfWait(names);

    const request = this.#request(names, sharing, options);
    const lock = (await request.answer.promise) ?? throwBusy(request);
    const scope: Scope = { locks: this, names, sharing, request, lock, reentrant, nested: new Set(), open: true };
    const release = async () => {
      // Nested calls that were not awaited are work under this term too.
      while (scope.nested.size > 0) await Promise.allSettled(scope.nested);
      scope.open = false;
      await lock.release();
    };
    let result: T;
    try {
      const open = (lockScope.getStore() as Scope[] | undefined)?.filter((other) => other.open) ?? [];
      result = await lockScope.run([...open, scope], work, lock);
    } catch (error) {
      // The work's own error says more than the loss that may have caused it.
      await release().catch(() => {});
      throw error;
    }
    await release();
    return result;
  }

  /** Refuses waiters, asks holders to end, and resolves when they have released. */
  drain(): Promise<void> {
    this.#drained ??= deferred();
    for (const request of this.#requests) request.stop(stoppedError('the cluster is closing'), closedError());
    if (this.#requests.size === 0) this.#drained.resolve();
    return this.#drained.promise;
  }

  work(): Work[] {
    const held = [...this.#requests].flatMap(({ lock, names }) => (lock ? names : []));
    return held.map((name) => ({ kind: 'lock', name }));
  }

  closed(): void {
    for (const mutex of this.#node.records.ofKind<Mutex>(LOCKS).values()) mutex.endRemovals();
  }

  nextId(): number {
    return ++this.#asked;
  }

  ended(request: Request): void {
    this.#requests.delete(request);
    if (this.#requests.size === 0) this.#drained?.resolve();
  }

  /** The call around this one that holds any of these names. Throws if it holds less than this one asks for. */
  #enclosing(names: Names, sharing: Sharing): Scope | undefined {
    const outer = (lockScope.getStore() as Scope[] | undefined)?.find(
      (scope) =>
        scope.open && scope.locks === this && !scope.lock.givenUp && names.some((name) => scope.names.includes(name)),
    );
    if (outer) checkCovers(outer, names, sharing);
    return outer;
  }

  #request(names: Names, sharing: Sharing, options: LockOptions): Request {
    const request = new Request(this.#node, this, names, sharing, toLimits(options));
    if (this.#drained) throw closedError();
    options.signal?.throwIfAborted();
    this.#requests.add(request);
    request.start();
    return request;
  }
}

function throwBusy({ awaited }: Request): never {
  throw new SoloistError('SOLOIST_BUSY', `The lock ${quote(awaited)} is busy.`, 'Try again, or wait longer.');
}

const selfWait = ([name]: Names) =>
  deadlock(name, 'so the wait would never end', 'Use withLock with `reentrant: true`, or move the call outside.');

function deadlock(name: string, consequence: string, remedy: string): SoloistError {
  const problem = `The lock ${quote(name)} is held by the withLock call that this one is inside, ${consequence}.`;
  return new SoloistError('SOLOIST_DEADLOCK', problem, remedy);
}

function checkCovers(outer: Scope, names: Names, { permits, shared }: Sharing): void {
  const held = names.find((name) => outer.names.includes(name)) as string;
  const missing = names.find((name) => !outer.names.includes(name));
  if (missing !== undefined) {
    // It would be taken out of the order that keeps callers from waiting for each other.
    throw deadlock(held, `and that call does not hold ${quote(missing)}`, 'Give the outer call all the names.');
  }
  if (outer.sharing.shared && !shared) {
    throw deadlock(held, 'as shared, so this one would wait for it', 'Leave `shared` out of the outer call.');
  }
  if (outer.sharing.permits !== permits) {
    const problem = `The lock ${quote(held)} is held with permits: ${outer.sharing.permits ?? 1} around this call`;
    throw configError(`${problem}, which has permits: ${permits ?? 1}.`, 'Give both the same number.');
  }
}

async function reenter<T>(
  outer: Scope,
  names: Names,
  minHoldMs: number,
  work: (lock: Lock) => T | Promise<T>,
): Promise<T> {
  const { request, lock, nested } = outer;
  const enter = async () => {
    if (minHoldMs > 0 && lock.remainingMs > 0) await request.keepFor(minHoldMs);
    if (lock.remainingMs > 0) return lock.narrowedTo(names);
    await lock.release();
    throw lostError('it was released before the nested work began');
  };
  const running = enter().then(work);
  nested.add(running);
  try {
    return await running;
  } finally {
    nested.delete(running);
  }
}
