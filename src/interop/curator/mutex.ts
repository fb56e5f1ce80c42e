import { type Duration, toMs } from '../../base/duration.js';
import { hasCode, SoloistError } from '../../base/errors.js';
import { checkFunction, checkOptions } from '../../base/input.js';
import { systemRuntime as runtime } from '../../base/runtime.js';
import type { Term } from '../../session/term.js';
import { lostError } from '../../session/trust.js';
import type { Queue, Turn } from './queue.js';

export interface CuratorLockOptions {
  /** How long to wait. By default, until `signal` aborts. */
  wait?: Duration;
  /** Ends the wait. It has no effect on a lock that is held. */
  signal?: AbortSignal;
}

export interface CuratorLock extends Term, AsyncDisposable {
  /** Rejects with SOLOIST_LOST if the term had ended already. */
  release(): Promise<void>;
}

function toLock(turn: Turn): CuratorLock {
  const end = async () => {
    const lost = turn.hold.remainingMs === 0;
    const reason = turn.hold.abortReason;
    await turn.release();
    if (lost) throw hasCode(reason, 'SOLOIST_LOST') ? reason : lostError('it ended before its release');
  };
  let ending: Promise<void> | undefined;
  const release = () => {
    ending ??= end();
    return ending;
  };
  return Object.assign(turn.hold, { release, [Symbol.asyncDispose]: release });
}

export class CuratorMutex {
  readonly #queue: Queue;

  /** @internal */
  constructor(queue: Queue) {
    this.#queue = queue;
  }

  /** Undefined when someone else holds it. */
  async tryLock(): Promise<CuratorLock | undefined> {
    const turn = await this.#queue.take(0);
    return turn && toLock(turn);
  }

  async lock(options: CuratorLockOptions = {}): Promise<CuratorLock> {
    checkOptions(options, ['wait', 'signal'], 'A lock');
    const waitMs = options.wait === undefined ? Infinity : toMs(options.wait, 'wait');
    const turn = await this.#queue.take(runtime.monotonic() + waitMs, options.signal);
    if (!turn) throw new SoloistError('SOLOIST_BUSY', 'The mutex was held for the whole wait.', 'Wait longer.');
    return toLock(turn);
  }

  async withLock<T>(options: CuratorLockOptions, work: (lock: CuratorLock) => T | Promise<T>): Promise<T> {
    checkFunction(work, 'The work of withLock');
    const lock = await this.lock(options);
    const result = (async () => work(lock))();
    // The work's own error comes before a lost hold.
    await result.then(lock.release, () => lock.release().catch(() => {}));
    return result;
  }

  /** Refuses waiters, aborts the holder's signal, and waits for its release. */
  close(): Promise<void> {
    return this.#queue.close();
  }
}
