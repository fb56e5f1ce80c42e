import { checkFunction, checkOptions } from '../../base/input.js';
import type { JobHandler } from '../../jobs/run.js';
import type { Contender } from './contender.js';
import type { Claim, Token } from './format.js';
import { guard } from './guard.js';
import { toLimits, WAIT_OPTIONS, type WaitOptions } from './limits.js';
import type { InteropLock } from './term.js';

export interface LockFormat<Options, T extends Token> {
  /** The options of one lock, other than those of the wait. */
  readonly options: readonly string[];
  readonly usualWaitMs: number;
  claim(name: string, options: Options): Claim<T>;
}

/** The options may be left out where none is required. */
type Given<Options> = object extends Options ? [options?: Options] : [options: Options];

/** Locks by name. None is reentrant. */
export class Locks<Options extends object, T extends Token> {
  readonly #contender: Contender;
  readonly #format: LockFormat<Options, T>;

  /** @internal */
  constructor(contender: Contender, format: LockFormat<Options, T>) {
    this.#contender = contender;
    this.#format = format;
  }

  /** Undefined when someone else holds it. */
  async tryLock(name: string, ...[options]: Given<Options>): Promise<InteropLock<T> | undefined> {
    return this.#contender.acquire(...this.#read(name, options, 'tryLock', false));
  }

  /** Rejects with SOLOIST_BUSY when the wait is over. */
  async lock(name: string, ...[options]: Given<Options & WaitOptions>): Promise<InteropLock<T>> {
    return this.#contender.lock(...this.#read(name, options, 'lock', true));
  }

  async withLock<R>(
    name: string,
    options: Options & WaitOptions,
    work: (lock: InteropLock<T>) => R | Promise<R>,
  ): Promise<R> {
    checkFunction(work, 'The work of withLock');
    return this.#contender.use(await this.#contender.lock(...this.#read(name, options, 'withLock', true)), work);
  }

  /** A job's handler that holds the lock for each run, and passes over a tick while someone else holds it. */
  guard(name: string, options: Options, handler: JobHandler): JobHandler {
    return guard(this.#contender, ...this.#read(name, options, 'guard', false), handler);
  }

  /** Refuses waiters, aborts each holder's signal, and waits for its release for `shutdownTimeout` at most. */
  close(): Promise<void> {
    return this.#contender.close();
  }

  #read(name: string, given: Options | undefined, call: string, waits: boolean) {
    const { options: known, usualWaitMs, claim } = this.#format;
    const options = given === undefined ? ({} as Options) : given;
    checkOptions(options, waits ? [...known, ...WAIT_OPTIONS] : known, call);
    return [claim(name, options), toLimits(options, waits ? usualWaitMs : 0)] as const;
  }
}
