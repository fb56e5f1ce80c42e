// `lead` and `lock`: any program, run under a term. Standard output is the program's, so the log goes to standard error.
import { once } from 'node:events';
import { constants } from 'node:os';
import { toMs } from '../base/duration.js';
import { configError, hasCode } from '../base/errors.js';
import { environmentOf, KILL_AFTER_MS } from '../child/command.js';
import { type Exit, type Program, startProgram } from '../child/program.js';
import type { Term } from '../index.js';
import { givenOptions, join, type Shared } from './connection.js';
import { createLog } from './log.js';
import { printError } from './terminal.js';

const ENDING: NodeJS.Signals[] = ['SIGTERM', 'SIGINT', 'SIGHUP', 'SIGQUIT'];
const FORWARDED: NodeJS.Signals[] = [...ENDING, 'SIGUSR1', 'SIGUSR2', 'SIGWINCH'];

type Flags = Shared & { killAfter?: string; interop?: string };

/** The user's program, and the signals that are meant for it. */
class Guest {
  /** Aborts, with the signal's name, once the program is not to be started again. */
  readonly leaving = new AbortController();
  readonly #killAfterMs: number;
  readonly #argv: string[];
  #running: Program | undefined;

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

  /** A running program decides for itself what any signal but SIGTERM means. */
  #signalled(signal: NodeJS.Signals): void {
    if (signal === 'SIGTERM') this.#running?.stop(signal);
    else this.#running?.signal(signal);
    if (signal === 'SIGTERM' || (!this.#running && ENDING.includes(signal))) this.leaving.abort(signal);
  }

  async run(node: string, term: Term): Promise<Exit> {
    this.#running = startProgram(this.#argv, term, { env: environmentOf(node, term), killAfterMs: this.#killAfterMs });
    const exit = await this.#running.exited;
    this.#running = undefined;
    return exit;
  }
}

export async function lead(
  flags: Flags & { prefer?: string[]; sticky?: boolean },
  role: string,
  argv: string[],
): Promise<number> {
  const guest = new Guest(argv, flags);
  const { leaving } = guest;
  const left = once(leaving.signal, 'abort');
  const logger = await createLog(flags, process.stderr);
  let last: Exit | undefined;
  let working: Promise<void> | undefined;
  const turn = async (node: string, term: Term) => {
    if (leaving.signal.aborted || !term.valid) return;
    const exit = await guest.run(node, term);
    const deposed = !term.valid || hasCode(exit.error, 'SOLOIST_LOST');
    if (deposed && !leaving.signal.aborted) return logger.info({ node, role }, 'command stopped; waiting to lead');
    last = exit;
    leaving.abort();
  };

  const cluster = await join({ ...givenOptions(flags), logger }, flags);
  try {
    const { prefer, sticky } = flags;
    cluster.lead(role, { prefer, sticky }, (term) => (working = turn(cluster.node, term)));
    await left;
    await working;
  } finally {
    await cluster.close();
  }
  if (last?.error) printError(last.error, flags);
  return last?.exitCode ?? 0;
}

export async function lock(
  flags: Flags & { wait?: string; maxHold?: string; minHold?: string },
  name: string,
  argv: string[],
): Promise<number> {
  const guest = new Guest(argv, flags);
  const { signal } = guest.leaving;
  const { wait, maxHold, minHold } = flags;
  const logger = await createLog(flags, process.stderr, 'warn');
  const cluster = await join({ ...givenOptions(flags), logger }, flags);
  try {
    const held = await cluster.lock(name, { wait, maxHold, minHold, signal });
    const release = () => held.release().catch((lost: unknown) => lost);
    let exit: Exit;
    try {
      signal.throwIfAborted();
      exit = await guest.run(cluster.node, held);
    } catch (error) {
      await release();
      throw error;
    }
    const error = (await release()) ?? exit.error;
    if (error) printError(error, flags);
    return exit.exitCode || (error ? 1 : 0);
  } catch (error) {
    if (!signal.aborted) throw error;
    return 128 + constants.signals[signal.reason as NodeJS.Signals];
  } finally {
    await cluster.close();
  }
}
