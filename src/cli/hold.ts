// `lead` and `lock`: any program, run under a term. Standard output is the program's, so the log goes to standard error.
import { once } from 'node:events';
import { constants } from 'node:os';
import { formatMs, toMs } from '../base/duration.js';
import { configError, hasCode, SoloistError } from '../base/errors.js';
import { systemRuntime } from '../base/runtime.js';
import { environmentOf, type Host, KILL_AFTER_MS } from '../child/command.js';
import { type AnyTerm, type Exit, type Program, startProgram } from '../child/program.js';
import type { Logger } from '../index.js';
import { type LeadFlags, type LockFlags, openCampaign, takeLock } from './contend.js';
import { createLog, warnOfNoInit } from './log.js';
import { exitIfRepeated, ignoreStraySignals, STOPPING } from './signals.js';
import { printError } from './terminal.js';

const ENDING: NodeJS.Signals[] = [...STOPPING, 'SIGHUP'];
/** The program is sent SIGTERM for these, and is not started again. */
const TERMINATING: NodeJS.Signals[] = ['SIGTERM', 'SIGPWR', 'SIGXCPU'];
const FORWARDED: NodeJS.Signals[] = [...ENDING, 'SIGUSR1', 'SIGUSR2', 'SIGWINCH'];

type Flags = { killAfter?: string };

/** The user's program, and the signals that are meant for it. */
export class Guest {
  /** Aborts, with the signal's name, once the program is not to be started again. */
  readonly leaving = new AbortController();
  /** The first signal that asked for an end. A program that obeys one may exit with 0 half way. */
  interruptedBy: NodeJS.Signals | undefined;
  readonly #killAfterMs: number;
  readonly #argv: string[];
  #running: Program | undefined;
  #term: AnyTerm | undefined;

  constructor(usage: string, argv: string[], { killAfter = KILL_AFTER_MS }: { killAfter?: string | number }) {
    // Without the dashes, a flag of the program's could be taken for one of ours.
    const dashes = process.argv.indexOf('--');
    if (dashes < 0 || process.argv.length - dashes - 1 !== argv.length) {
      throw configError('The command must follow "--".', `Write it as: soloist ${usage} -- COMMAND ARGUMENTS.`);
    }
    this.#argv = argv;
    this.#killAfterMs = toMs(killAfter, '--kill-after');
    for (const signal of FORWARDED) process.on(signal, () => this.#signalled(signal));
    ignoreStraySignals(() => {});
  }

  /** A running program decides for itself what any other signal means, unless it is being stopped already. */
  #signalled(signal: NodeJS.Signals): void {
    const terminates = TERMINATING.includes(signal);
    if (terminates) this.stop();
    else this.#running?.signal(signal);
    const ends = !(this.#running && this.#term?.valid) && ENDING.includes(signal);
    // A program may well ignore SIGHUP and finish, as under nohup.
    if (ends || STOPPING.includes(signal)) this.interruptedBy ??= signal;
    if (ends) exitIfRepeated(signal);
    if (ends || terminates) this.leaving.abort(signal);
  }

  stop(): void {
    this.#running?.stop('SIGTERM');
  }

  async run({ node, variables }: Host, term: AnyTerm, logger: Logger, about = {}): Promise<Exit> {
    this.#term = term;
    const env = { ...variables, ...environmentOf(node, term), ...about };
    this.#running = startProgram(this.#argv, term, { env, killAfterMs: this.#killAfterMs });
    const exit = await this.#running.exited;
    this.#running = undefined;
    if (exit.leftovers) logger.warn({ node }, 'the command ended and left processes running, which were stopped');
    return exit;
  }
}

/** Runs the program under a lock. It is killed at --max-hold, so it is asked to stop in time to do so by itself. */
async function runLocked(guest: Guest, flags: Flags & LockFlags, start: () => Promise<Exit>): Promise<Exit> {
  if (flags.maxHold === undefined) return start();
  const holdMs = toMs(flags.maxHold, '--max-hold');
  const graceMs =
    flags.killAfter === undefined
      ? Math.min(KILL_AFTER_MS, holdMs / 5)
      : Math.min(toMs(flags.killAfter, '--kill-after'), holdMs / 2);
  let error: SoloistError | undefined;
  const timer = systemRuntime.setTimer(holdMs - graceMs, () => {
    const problem = `The command was sent SIGTERM ${formatMs(graceMs)} before its --max-hold of ${formatMs(holdMs)}.`;
    error = new SoloistError(
      'SOLOIST_LOST',
      problem,
      'Its work may be unfinished. Lengthen --max-hold if it needs longer.',
    );
    guest.stop();
  });
  const exit = await start().finally(() => timer.cancel());
  return { ...exit, error: exit.error ?? error };
}

export async function lead(flags: Flags & LeadFlags, role: string, argv: string[]): Promise<number> {
  const guest = new Guest('lead ROLE', argv, flags);
  const { leaving } = guest;
  const left = once(leaving.signal, 'abort');
  const logger = await createLog(flags, process.stderr);
  warnOfNoInit(logger);
  const { lead, close, ...host } = await openCampaign(flags, role, logger);
  const { node } = host;
  let last: Exit | undefined;
  const turn = async (term: AnyTerm) => {
    if (leaving.signal.aborted || !term.valid) return;
    const exit = await guest.run(host, term, logger);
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
  const guest = new Guest('lock NAME', argv, flags);
  const { signal } = guest.leaving;
  const logger = await createLog(flags, process.stderr, 'warn');
  try {
    const { lock, close, about, ...host } = await takeLock(flags, name, signal, logger);
    let exit: Exit;
    let lost: unknown;
    try {
      signal.throwIfAborted();
      exit = await runLocked(guest, flags, () => guest.run(host, lock, logger, about));
      // A cancelled program may exit with 0, its work unfinished.
      if (hasCode(lock.signal.reason, 'SOLOIST_STOPPED')) exit = { ...exit, error: exit.error ?? lock.signal.reason };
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
