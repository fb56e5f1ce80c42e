// `once`: any program, run until it has succeeded once. Listing and forgetting are flags, since any word may be a key.
import { constants } from 'node:os';
import { clip } from '../base/clip.js';
import { configError, quote, SoloistError } from '../base/errors.js';
import type { Exit } from '../child/program.js';
import type { Term } from '../index.js';
import { type Shared, withAdmin } from './connection.js';
import { joinAsHost } from './contend.js';
import { Guest } from './hold.js';
import { createLog } from './log.js';
import { table } from './table.js';
import { plain, print, printError, remark } from './terminal.js';

type Flags = Shared & { keepFor?: string; wait?: string; killAfter?: string; list?: boolean; forget?: boolean };

const USAGE = 'Write it as: soloist once KEY -- COMMAND, soloist once --list [PREFIX], or soloist once --forget KEY.';

export async function once(flags: Flags, key: string | undefined, argv: string[]): Promise<number> {
  if ((flags.list || flags.forget) && argv.length > 0) {
    throw configError(`--${flags.list ? 'list' : 'forget'} takes one argument, and no command.`, USAGE);
  }
  if (flags.list) return list(flags, key);
  if (key === undefined) throw configError('There is no key.', USAGE);
  if (flags.forget) return forget(flags, key);
  if (argv.length === 0) throw configError(`There is no command for the key ${quote(key)}.`, USAGE);
  return run(flags, key, argv);
}

async function run(flags: Flags, key: string, argv: string[]): Promise<number> {
  const guest = new Guest('once KEY', argv, flags);
  const { signal } = guest.leaving;
  const logger = await createLog(flags, process.stderr, 'warn');
  const { cluster, host } = await joinAsHost(flags, logger);
  const failed = new Error('The command did not succeed.');
  let exit: Exit | undefined;
  const work = async (term: Term) => {
    exit = await guest.run(host, term, logger);
    if (exit.exitCode !== 0 || exit.error || guest.interruptedBy) throw failed;
  };
  try {
    await cluster.once(key, work, { keepFor: flags.keepFor, wait: flags.wait, signal });
    if (!exit) remark(flags, `${quote(key)} is done already, so the command was not run.`);
    return 0;
  } catch (error) {
    if (error !== failed && error !== signal.reason) throw error;
    if (exit?.error) printError(exit.error, flags);
    return exit?.exitCode || (guest.interruptedBy ? 128 + constants.signals[guest.interruptedBy] : 1);
  } finally {
    await cluster.close();
  }
}

async function list(flags: Flags, prefix: string | undefined): Promise<number> {
  const results = await withAdmin(flags, (admin) => admin.listOnce({ prefix }));
  const rows = results.map(({ key, node, doneAt, expiresAt, result }) => {
    return [key, node, doneAt, expiresAt ?? 'never', result === undefined ? null : clip(JSON.stringify(result), 60)];
  });
  print(flags, results, () => table(['KEY', 'NODE', 'DONE', 'EXPIRES', 'RESULT'], rows) || 'There are no results.');
  return 0;
}

async function forget(flags: Flags, key: string): Promise<number> {
  if (!(await withAdmin(flags, (admin) => admin.forgetOnce(key)))) {
    throw new SoloistError('SOLOIST_NOT_FOUND', `The key ${quote(key)} has no result.`, 'See `soloist once --list`.');
  }
  print(flags, { key, forgotten: true }, () => plain(`Forgot ${quote(key)}. Its next caller runs.`));
  return 0;
}
