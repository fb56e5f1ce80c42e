// `cluster.once`. A lock puts the callers of a key in line, and the key's own record decides whose result counts.
//
// The holder writes a claim before its work, and its result on the version of that claim. A later holder replaces the
// claim before it starts. So a late result either lands first, and the later holder finds it, or never lands.
import { type Duration, toMs } from '../base/duration.js';
import { hasCode, quote, SoloistError } from '../base/errors.js';
import { digest } from '../base/hash.js';
import { checkFunction, checkName, checkOptions, checkSignal } from '../base/input.js';
import { toJson } from '../base/json.js';
import type { Locks } from '../locks/locks.js';
import { lostError } from '../session/lease.js';
import type { Node } from '../session/node.js';
import type { Term } from '../session/term.js';
import type { Outcome, StoredRecord, Version, Write } from '../stores/contract.js';
import { hasResult, ONCE, type OnceRecord } from './record.js';
import { Expiry } from './sweep.js';

export interface OnceOptions {
  /** How long the result is kept. Default: for good. With 0, only those who are waiting get it. */
  keepFor?: Duration | undefined;
  /** How long to wait for another caller's work. By default, until `signal` aborts. */
  wait?: Duration | undefined;
  /** Ends the wait. It has no effect once this caller's work has begun. */
  signal?: AbortSignal | undefined;
}

export type OnceWork<T> = (term: Term) => T | Promise<T>;

interface Call {
  readonly key: string;
  readonly work: OnceWork<unknown>;
  readonly keepMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  /** The end of `wait`, by the store's clock. */
  readonly waitsUntil: number;
  /** Whether a record answers this call. */
  answers(stored: StoredRecord | undefined): boolean;
}

type Answered = Exclude<Outcome, { status: 'unknown' }>;

/** Two long keys that share a lock only take turns. */
const lockName = (key: string) =>
  Buffer.byteLength(key) <= 195 ? `once:${key}` : `once:${[...key].slice(0, 40).join('')}~${digest(key)}`;

function read(stored: StoredRecord | undefined): OnceRecord | undefined {
  const record = stored && ONCE.read(stored);
  if (stored && !record) throw ONCE.refusal(stored);
  return record;
}

const whyEnded = ({ signal }: Term) => signal.reason ?? lostError('it ended before the result was stored');

export class Once {
  readonly expiry: Expiry;
  readonly #node: Node;
  readonly #locks: Locks;
  readonly #turns = new Set<Promise<unknown>>();

  constructor(node: Node, locks: Locks) {
    this.#node = node;
    this.#locks = locks;
    this.expiry = new Expiry(node);
  }

  async run<T>(key: string, options: OnceOptions, work: OnceWork<T>): Promise<T> {
    checkName(key, 'once key');
    checkFunction(work, 'The work of once');
    checkOptions(options, ['keepFor', 'wait', 'signal'], 'once');
    const { keepFor, signal } = options;
    const keepMs = keepFor === undefined ? undefined : toMs(keepFor, 'keepFor');
    const wait = options.wait === undefined ? undefined : toMs(options.wait, 'wait');
    checkSignal(signal);
    signal?.throwIfAborted();

    const { clock, link } = this.#node;
    const calledAt = clock.now();
    const waitsUntil = calledAt + (wait ?? Infinity);
    const mayWait = () => {
      signal?.throwIfAborted();
      return clock.now() < waitsUntil;
    };
    // Clocks lag, so only a read from before the wait can tell an earlier result from one that comes during it.
    const first = await this.#persist(mayWait, () => link.get(ONCE.key(key)));
    const answers = (stored: StoredRecord | undefined) => {
      const record = read(stored);
      // A result that came during the wait is this caller's, however soon it expired.
      if (first?.version !== stored?.version) return hasResult(record, -Infinity);
      // This node's clock may be behind the writer's, but the result was made before it was read.
      return hasResult(record, Math.max(calledAt, record?.doneAt ?? 0));
    };
    if (answers(first)) return read(first)?.result as T;

    const waitLeft = wait && Math.max(0, waitsUntil - clock.now());
    let turn: Promise<unknown> | undefined;
    try {
      await this.#locks.withLock(lockName(key), { wait: waitLeft, signal }, (term) => {
        turn = this.#takeTurn({ key, work, keepMs, signal, waitsUntil, answers }, term);
        this.#turns.add(turn);
        return turn;
      });
    } catch (error) {
      if (!turn) return (await this.#withoutTurn(key, answers, error)) as T;
    } finally {
      if (turn) this.#turns.delete(turn);
    }
    // A result that is stored stands, even if the lock was lost just after.
    return turn as Promise<T>;
  }

  /** Resolves when the work that is in progress now has ended. */
  turnsEnded(): Promise<unknown> {
    return Promise.allSettled(this.#turns);
  }

  async drained(): Promise<void> {
    await this.turnsEnded();
    await this.expiry.beforeClose();
  }

  async #withoutTurn(key: string, answers: Call['answers'], error: unknown): Promise<unknown> {
    if (hasCode(error, 'SOLOIST_DEADLOCK')) {
      const problem = `This call of once is inside the work of the same key, ${quote(key)}, so it would never end.`;
      throw new SoloistError('SOLOIST_DEADLOCK', problem, 'Use another key, or move the call outside.');
    }
    if (!hasCode(error, 'SOLOIST_BUSY')) throw error;
    // Those ahead in the line may only have been reading the result.
    const stored = await this.#node.link.get(ONCE.key(key)).catch((failure) => {
      if (hasCode(failure, 'SOLOIST_UNREACHABLE')) return undefined;
      throw failure;
    });
    if (answers(stored)) return read(stored)?.result;
    throw new SoloistError('SOLOIST_BUSY', `Another caller is at work on ${quote(key)}.`, 'Try again, or wait longer.');
  }

  async #takeTurn(call: Call, term: Term): Promise<unknown> {
    const { link, sessions, runtime, clock, name } = this.#node;
    const key = ONCE.key(call.key);
    const claim: OnceRecord = { id: runtime.uniqueId(), session: sessions.current?.id ?? '', node: name };
    const mayStart = () => term.valid && !call.signal?.aborted && clock.now() < call.waitsUntil;
    let stored = await this.#persist(mayStart, () => link.get(key));
    while (read(stored)?.id !== claim.id) {
      if (call.answers(stored)) return read(stored)?.result;
      // The term has outlasted the read, so any claim that was read is an earlier holder's.
      if (!term.valid) throw whyEnded(term);
      const write = { key, version: stored?.version, value: JSON.stringify(claim) };
      const outcome = await this.#persist(mayStart, () => this.#send(write));
      stored = outcome.status === 'applied' ? { ...write, ...outcome } : outcome.current;
    }

    const { version } = stored as StoredRecord;
    let result: unknown;
    try {
      if (!term.valid) throw whyEnded(term);
      call.signal?.throwIfAborted();
      const returned = await call.work(term);
      // Work that returns after its signal aborted may have stopped half way.
      if (!term.valid) throw whyEnded(term);
      const json = toJson(returned, `The work of ${quote(call.key)} has run, but nothing is stored: its result`);
      result = json === undefined ? undefined : JSON.parse(json);
    } catch (error) {
      // A claim that is left behind stops no one, and is swept once this session has ended.
      if (term.remainingMs > 0) await link.write({ key, version, value: undefined });
      throw error;
    }
    await this.#store(call, term, { ...claim, result }, version);
    return result;
  }

  async #store({ key: name, keepMs }: Call, term: Term, done: OnceRecord, version: Version): Promise<void> {
    const key = ONCE.key(name);
    const doneAt = this.#node.clock.now();
    const expiresAt = keepMs === undefined ? undefined : doneAt + keepMs;
    const write = { key, version, value: ONCE.encode({ ...done, doneAt, expiresAt }) };
    if (expiresAt !== undefined) this.expiry.expect(expiresAt);
    let outcome: Answered;
    try {
      outcome = await this.#persist(
        () => term.remainingMs > 0,
        () => this.#send(write),
      );
      if (outcome.status === 'applied') return;
    } catch (error) {
      // Only one write on a version can apply, so the answer to this one says whether the result ever lands.
      outcome = await this.#send({ key, version, value: undefined }).catch((cause: SoloistError) => {
        const problem = `The work of ${quote(name)} has run, but the store has not said whether it took the result.`;
        throw new SoloistError(cause.code, problem, 'Call again: the work runs only if it did not.', { cause });
      });
      if (outcome.status === 'applied' && !hasCode(error, 'SOLOIST_UNREACHABLE')) throw error;
    }
    // A claim that was sent twice can land again once the key is absent, so the id alone is not enough.
    const current = outcome.status === 'conflict' ? read(outcome.current) : undefined;
    const isStored = current?.id === done.id && current.doneAt !== undefined;
    if (!isStored) throw lostError(`it ended before the result of ${quote(name)} was stored`);
  }

  async #send(write: Write): Promise<Answered> {
    const outcome = await this.#node.link.write(write);
    if (outcome.status === 'unknown') throw outcome.error;
    return outcome;
  }

  /** Calls again while the store does not answer, for as long as `goOn` holds. */
  async #persist<T>(goOn: () => boolean, call: () => Promise<T>): Promise<T> {
    for (let failures = 1; ; failures++) {
      try {
        return await call();
      } catch (error) {
        if (!hasCode(error, 'SOLOIST_UNREACHABLE')) throw error;
        await this.#node.link.recover(error, failures);
        if (!goOn()) throw error;
      }
    }
  }
}
