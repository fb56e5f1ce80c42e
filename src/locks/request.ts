// One call for a lock: its wait, its term and its release.
// Several names are taken one at a time, in an order that every node shares, so two calls never wait for each other.
import { type Deferred, deferred } from '../base/deferred.js';
import { formatMs } from '../base/duration.js';
import { quote, SoloistError } from '../base/errors.js';
import { compareText } from '../base/hash.js';
import { setPatience, settlesWithin, type Timer } from '../base/runtime.js';
import { lostError } from '../session/lease.js';
import type { Node } from '../session/node.js';
import type { Session } from '../session/session-manager.js';
import { stoppedError } from '../session/term.js';
import { LOCKS, type Sharing } from './line.js';
import { type Grant, HeldLock, type LockOwner } from './lock.js';
import { type Claim, Mutex } from './mutex.js';
import type { Limits, Names } from './options.js';

/** How long a waiter that gives up stays to see its ticket removed. */
const TIDY_MS = 250;

export interface Requests {
  /** Unique on this node. */
  nextId(): number;
  ended(request: Request): void;
}

/** A request's claim on one of its names. */
class NameClaim implements Claim, Grant {
  readonly id: number;
  readonly mutex: Mutex;
  readonly once: boolean;
  readonly sharing: Sharing;
  readonly minHoldMs: number | undefined;
  session: Session | undefined;
  token = 0;
  slot = 0;
  readonly #request: Request;

  constructor(request: Request, mutex: Mutex, id: number) {
    const { names, sharing, limits } = request;
    this.id = id;
    this.mutex = mutex;
    this.once = limits.waitMs === 0;
    this.sharing = sharing;
    // The `minHold` of several names begins when the last is granted.
    this.minHoldMs = (names.length === 1 && limits.minHoldMs) || undefined;
    this.#request = request;
  }

  grant(session: Session, token: number): void {
    this.session = session;
    this.token = token;
    this.#request.granted(session);
  }

  refuse(error?: SoloistError): void {
    this.#request.refuse(error);
  }

  lose(error: SoloistError): void {
    this.#request.lose(error);
  }

  cancel(): void {
    this.#request.stop(stoppedError('an operator cancelled its lock'));
  }
}

export class Request implements LockOwner {
  readonly names: Names;
  readonly sharing: Sharing;
  readonly limits: Limits;
  lock: HeldLock | undefined;
  /** Undefined when the lock is busy. */
  readonly answer = deferred<HeldLock | undefined>();
  readonly #node: Node;
  readonly #requests: Requests;
  readonly #order: readonly string[];
  /** Follows `#order`. All but the last have been granted. */
  #claims: NameClaim[] = [];
  #timer: Timer | undefined;
  #onSignal: (() => void) | undefined;
  #unstick: (() => void) | undefined;
  #heldUntil: number | undefined;
  #removed: Promise<void> | undefined;
  #ended: Deferred | undefined;

  constructor(node: Node, requests: Requests, names: Names, sharing: Sharing, limits: Limits) {
    this.names = names;
    this.sharing = sharing;
    this.limits = limits;
    this.#node = node;
    this.#requests = requests;
    this.#order = names.length === 1 ? names : [...names].sort(compareText);
  }

  /** The name that it has got to. */
  get awaited(): string {
    return this.#order[this.#claims.length - 1] as string;
  }

  start(): void {
    const { waitMs, signal } = this.limits;
    if (waitMs) this.#timeOutIn(waitMs);
    if (signal) {
      this.#onSignal = () => this.#giveUp(() => this.answer.reject(signal.reason));
      signal.addEventListener('abort', this.#onSignal);
    }
    this.#claimNext();
  }

  granted(session: Session): void {
    const claims = this.#claims;
    const { minHoldMs } = this.limits;
    if (claims[0]?.session !== session) this.#startAgain();
    else if (claims.length < this.#order.length) this.#claimNext();
    else if (claims.length === 1 || minHoldMs === 0) this.#hold(session);
    else {
      const until = this.#node.clock.now() + minHoldMs;
      void Promise.all(claims.map((claim) => claim.mutex.reserve(claim, until))).then(() => {
        if (this.#removed || claims !== this.#claims) return;
        if (session === this.#node.sessions.current) this.#hold(session);
        else this.#startAgain();
      });
    }
  }

  /** Lengthens a held lock's `minHold`. Resolves when the store has that, or the lock is given up or lost. */
  keepFor(minHoldMs: number): Promise<unknown> {
    const until = Math.max(this.#heldUntil ?? 0, this.#node.clock.now() + minHoldMs);
    this.#heldUntil = until;
    const stored = Promise.all(this.#claims.map((claim) => claim.mutex.reserve(claim, until)));
    this.#ended ??= deferred();
    const { lease } = (this.#claims[0] as NameClaim).session as Session;
    return lease.whileValid(Promise.race([stored, this.#ended.promise]));
  }

  grantOf(name: string): Grant {
    return this.#claims[this.#order.indexOf(name)] as Grant;
  }

  refuse(error?: SoloistError): void {
    this.#giveUp(() => (error ? this.answer.reject(error) : this.answer.resolve(undefined)));
  }

  /** Asks a holder to end, and refuses a waiter. */
  stop(reason: SoloistError, refusal = reason): void {
    if (this.lock) this.lock.abort(reason);
    else this.refuse(refusal);
  }

  lose(error: SoloistError): void {
    if (this.lock) {
      this.lock.lose(error);
      this.#unstick?.();
      void this.#remove();
    } else this.#startAgain();
  }

  aborted(reason: SoloistError): void {
    if (this.lock?.remainingMs) this.#unstick = this.#node.stuck.watch({ kind: 'lock', name: this.names[0] });
    else this.lose(reason);
  }

  async release(): Promise<void> {
    const lock = this.lock as HeldLock;
    const lost = lock.remainingMs === 0;
    const reason = lost ? lock.abortReason : undefined;
    lock.finish();
    this.#unstick?.();
    const removed = this.#remove();
    if (!lost) return removed;
    if (reason?.code === 'SOLOIST_LOST') throw reason;
    throw reason ? lostError('it ended before the work did', { cause: reason }) : this.#overran();
  }

  #claimNext(): void {
    const node = this.#node;
    const name = this.#order[this.#claims.length] as string;
    const mutex = node.records.ofKind<Mutex>(LOCKS).get(name) ?? new Mutex(node, name);
    const claim = new NameClaim(this, mutex, this.#requests.nextId());
    this.#claims.push(claim);
    // A try has no limit but the store's silence, so each name starts it again.
    if (claim.once) {
      this.#timer?.cancel();
      this.#timer = setPatience(node.runtime, node.options.ttlMs, () => this.#timeOut());
    }
    mutex.add(claim);
  }

  /** A name was lost during the wait for a later one. To take it again while holding that one could deadlock. */
  #startAgain(): void {
    for (const claim of this.#claims) void claim.mutex.remove(claim);
    this.#claims = [];
    this.#claimNext();
  }

  #hold(session: Session): void {
    const { runtime, clock } = this.#node;
    const { maxHoldMs, minHoldMs } = this.limits;
    this.#endWait();
    if (minHoldMs > 0) this.#heldUntil = clock.now() + minHoldMs;
    const endsAt = maxHoldMs === undefined ? Infinity : runtime.monotonic() + maxHoldMs;
    this.lock = new HeldLock(session.lease, endsAt, this);
    if (maxHoldMs !== undefined) this.#timer = runtime.setTimer(maxHoldMs, () => this.lose(this.#overran()));
    this.answer.resolve(this.lock);
  }

  #overran(): SoloistError {
    return lostError(`its maxHold of ${formatMs(this.limits.maxHoldMs ?? 0)} has passed`);
  }

  #timeOutIn(delayMs: number): void {
    this.#timer?.cancel();
    this.#timer = this.#node.runtime.setTimer(delayMs, () => this.#timeOut());
  }

  #timeOut(): void {
    const { sessions, link } = this.#node;
    const claim = this.#claims.at(-1) as NameClaim;
    const failure = this.#claims.findLast(({ mutex }) => mutex.failure)?.mutex.failure;
    if (claim.once || !sessions.current || failure) {
      const problem = `The store at ${link.store.description} could not be asked for the lock ${quote(this.awaited)}.`;
      this.refuse(failure ?? new SoloistError('SOLOIST_UNREACHABLE', problem, 'Check the store, and try again.'));
    } else if (claim.mutex.blocks(claim)) this.refuse();
    // A short wait can end before the first answer does. That answer tells busy from unreachable, or grants.
    else this.#timeOutIn(TIDY_MS / 10);
  }

  #giveUp(answer: () => void): void {
    if (this.#removed || this.lock) return;
    void settlesWithin(this.#node.runtime, TIDY_MS, this.#remove()).then(answer);
  }

  #endWait(): void {
    this.#timer?.cancel();
    if (this.#onSignal) this.limits.signal?.removeEventListener('abort', this.#onSignal);
  }

  #remove(): Promise<void> {
    if (!this.#removed) {
      this.#endWait();
      const removals = this.#claims.map((claim) => claim.mutex.remove(claim, this.#heldUntil));
      this.#removed = removals.length === 1 ? (removals[0] as Promise<void>) : Promise.all(removals).then(() => {});
      this.#requests.ended(this);
      this.#ended?.resolve();
    }
    return this.#removed;
  }
}
