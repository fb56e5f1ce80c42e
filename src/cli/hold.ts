// `lead` and `lock`: any program, run under a term. Standard output is the program's, so the log goes to standard error.
import { once } from 'node:events';
import { constants } from 'node:os';
import { toMs } from '../base/duration.js';
import { configError, hasCode } from '../base/errors.js';
import { environmentOf, KILL_AFTER_MS } from '../child/command.js';
import { type AnyTerm, type Exit, type Program, startProgram } from '../child/program.js';
import { type LeadFlags, type LockFlags, openCampaign, takeLock } from './contend.js';
import { createLog } from './log.js';
import { exitIfRepeated } from './signals.js';
import { printError } from './terminal.js';

const ENDING: NodeJS.Signals[] = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT'];
const FORWARDED: NodeJS.Signals[] = [...ENDING, 'SIGUSR1', 'SIGUSR2', 'SIGWINCH'];

type Flags = { killAfter?: string };

/** The user's program, and the signals that are meant for it. */
class Guest {
  /** Aborts, with the signal's name, once the program is not to be started again. */
  readonly leaving = new AbortController();
  readonly #killAfterMs: number;
  readonly #argv: string[];
  #running: Program | undefined;
  #term: AnyTerm | undefined;

  constructor(argv: string[], { killAfter = KILL_AFTER_MS }: { killAfter?: string | number }) {
    // Without the dashes, a flag of the program's could be taken for one of ours.
    const dashes = process.argv.indexOf('--');
    if (dashes < 0 || process.argv.length - dashes - 1 !== argv.length) {
      throw configError('The command must follow "--".', 'Write it as: soloist lock NAME -- COMMAND ARGUMENTS.');
    }
    this.#argv = argv;
    this.#killAfterMs = toMs(killAfter, '--kill-after');
    for (const signal of FORWARDED) process.on(signal, () => this.#signalled(signal));
  }

  /** A running program decides for itself what any signal but SIGTERM means, unless it is being stopped already. */
  #signalled(signal: NodeJS.Signals): void {
    if (signal === 'SIGTERM') this.#running?.stop(signal);
    else this.#running?.signal(signal);
    const ends = !(this.#running && this.#term?.valid) && ENDING.includes(signal);
    if (ends) exitIfRepeated();
    if (ends || signal === 'SIGTERM') this.leaving.abort(signal);
  }

  async run(node: string, term: AnyTerm): Promise<Exit> {
    this.#term = term;
    this.#running = startProgram(this.#argv, term, { env: environmentOf(node, term), killAfterMs: this.#killAfterMs });
    const exit = await this.#running.exited;
    this.#running = undefined;
    return exit;
  }
}

export async function lead(flags: Flags & LeadFlags, role: string, argv: string[]): Promise<number> {
  const guest = new Guest(argv, flags);
  const { leaving } = guest;
  const left = once(leaving.signal, 'abort');
  const logger = await createLog(flags, process.stderr);
  const { node, lead, close } = await openCampaign(flags, role, logger);
  let last: Exit | undefined;
  const turn = async (term: AnyTerm) => {
    if (leaving.signal.aborted || !term.valid) return;
    const exit = await guest.run(node, term);
    const deposed = !term.valid || hasCode(exit.error, 'SOLOIST_LOST');
    if (deposed && !leaving.signal.aborted) return logger.info({ node, role }, 'command stopped; waiting to lead');
    last = exit;
    leaving.abort();
  };
  let working: Promise<void> | undefined;
  try {
    lead((term) => (working = turn(term)));
    await left;
    await working;
  } finally {
    await close();
  }
  if (last?.error) printError(last.error, flags);
  return last?.exitCode ?? 0;
}

export async function lock(flags: Flags & LockFlags, name: string, argv: string[]): Promise<number> {
  const guest = new Guest(argv, flags);
  const { signal } = guest.leaving;
  const logger = await createLog(flags, process.stderr, 'warn');
  try {
    const { node, lock, close } = await takeLock(flags, name, signal, logger);
    let exit: Exit;
    let lost: unknown;
    try {
      signal.throwIfAborted();
      exit = await guest.run(node, lock);
    } finally {
      lost = await lock.release().catch((error: unknown) => error);
      await close();
    }
    const error = lost ?? exit.error;
    if (error) printError(error, flags);
    return exit.exitCode || (error ? 1 : 0);
  } catch (error) {
    if (!signal.aborted) throw error;
    return 128 + constants.signals[signal.reason as NodeJS.Signals];
  }
}
