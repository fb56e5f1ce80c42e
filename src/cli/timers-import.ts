// Stores timers from JSON lines, a batch at a time. A bad line is named and passed over, and spoils no other.
import { isUtf8 } from 'node:buffer';
import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { configError, hasCode, messageOf, quote } from '../base/errors.js';
import { checkName } from '../base/input.js';
import type { Cluster, ExportedTimer } from '../index.js';
import { checkKey, IMPORT_OPTIONS, toRequest } from '../timers/options.js';
import { givenOptions, join, type Shared } from './connection.js';
import { askedToStop } from './signals.js';
import { print, printError, progress } from './terminal.js';
import { linesOf, MAX_LINE_BYTES, parseJson } from './timers-json.js';

const BATCH_TIMERS = 2000;
const BATCH_BYTES = 4 * 1024 * 1024;
/** A file that begins with so many bad lines is not one of timers. */
const MOST_BAD_AT_FIRST = 20;
const SHAPE = 'Give one object on each line, such as {"set":"reminders","key":"trial:42","in":"3d"}.';

const decoder = new TextDecoder();

/** Undefined for a blank line. */
function readLine(bytes: Buffer): { set: string; timer: ExportedTimer } | undefined {
  if (bytes.length > MAX_LINE_BYTES) throw configError('It is longer than 1 MiB.', SHAPE);
  if (!isUtf8(bytes) || bytes.includes(0))
    throw configError('It is not UTF-8 text.', 'Unpack the file, or save it as UTF-8.');
  const text = decoder.decode(bytes).trim();
  if (text === '') return undefined;
  if (!text.startsWith('{')) throw configError('It is not a JSON object.', SHAPE);
  const { set, ...timer } = parseJson(text, 'It') as ExportedTimer & { set?: unknown };
  if (set === undefined || timer.key === undefined)
    throw configError(`It has no "${set === undefined ? 'set' : 'key'}".`, SHAPE);
  checkKey(timer.key);
  toRequest(timer, IMPORT_OPTIONS, Date.now());
  return { set: checkName(set, 'timer set'), timer };
}

async function* read(file: string): AsyncGenerator<Buffer> {
  try {
    yield* file === '-' ? process.stdin : createReadStream(file);
  } catch (cause) {
    throw configError(`${quote(file)} cannot be read (${messageOf(cause).split(',')[0]}).`, 'Check the path.');
  }
}

export async function importTimers(flags: Shared & { dryRun?: boolean }, file = '-'): Promise<number> {
  if (file === '-' && process.stdin.isTTY)
    throw configError('There is nothing to import.', 'Name a file, or pipe one in.');
  const place = (line: number) => `${file === '-' ? 'standard input' : file}, line ${line}`;
  const show = progress(flags, flags.dryRun ? 'timers checked' : 'timers imported');
  const result = { imported: 0, refused: 0, dryRun: Boolean(flags.dryRun) };
  let batch = { firstLine: 1, sets: new Map<string, ExportedTimer[]>(), timers: 0, bytes: 0 };
  let joined: Promise<Cluster> | undefined;

  function stoppedHere(why: string): string {
    const stored = result.imported > 0 ? `The ${result.imported} timers before that line are stored. ` : '';
    return `${place(batch.firstLine)}: The import stopped here. ${flags.dryRun ? '' : stored}${why}`;
  }

  async function store(nextLine: number): Promise<void> {
    try {
      for (const [set, timers] of flags.dryRun ? [] : batch.sets) {
        // A node, unlike an admin, prepares a new store. It is not ready, so it is given no work.
        const node = flags.node ?? `import-${randomUUID().slice(0, 8)}`;
        joined ??= join({ ...givenOptions(flags), node, ready: false }, flags);
        await (await joined).timers(set).import(timers);
      }
    } catch (error) {
      throw Object.assign(error as Error, { message: stoppedHere(messageOf(error)) });
    }
    result.imported += batch.timers;
    batch = { firstLine: nextLine, sets: new Map(), timers: 0, bytes: 0 };
    show({ done: result.imported, total: Infinity });
  }

  async function storeAll(): Promise<undefined> {
    let line = 0;
    for await (const bytes of linesOf(read(file))) {
      line++;
      try {
        const found = readLine(bytes);
        if (!found) continue;
        if (!batch.sets.has(found.set)) batch.sets.set(found.set, []);
        batch.sets.get(found.set)?.push(found.timer);
        batch.timers++;
        batch.bytes += bytes.length;
      } catch (error) {
        if (!hasCode(error, 'SOLOIST_CONFIG')) throw error;
        printError({ code: error.code, message: `${place(line)}: ${error.message}` }, flags);
        if (++result.refused === MOST_BAD_AT_FIRST && result.imported + batch.timers === 0) {
          throw configError(`The first ${MOST_BAD_AT_FIRST} lines hold no timer, so the rest were not read.`, SHAPE);
        }
      }
      if (batch.timers === BATCH_TIMERS || batch.bytes >= BATCH_BYTES) await store(line + 1);
    }
    await store(line + 1);
  }

  // Left to a signal, its node would be reported as dead.
  const leave = async () => (await joined?.catch(() => undefined))?.close();
  const signal = await Promise.race([askedToStop(), storeAll()]).finally(leave);
  if (signal) {
    printError({ code: 'SOLOIST_STOPPED', message: stoppedHere(`It was sent ${signal}.`) }, flags);
    // An exit would wait for a read of an idle named pipe.
    process.removeAllListeners(signal).kill(process.pid, signal);
    return 1;
  }
  const { imported, refused } = result;
  show({ done: imported, total: imported });
  const advice = flags.dryRun ? '' : ' Mend those, and import only them: a one-off that has run since would run again.';
  print(
    flags,
    result,
    () =>
      `Timers ${flags.dryRun ? 'that would be ' : ''}imported: ${imported}.${refused > 0 ? ` Lines refused: ${refused}.${advice}` : ''}`,
  );
  return refused > 0 ? 2 : 0;
}
