// Writes timers as JSON lines, no faster than they are taken.
import { writeFileSync } from 'node:fs';
import { pipeline } from 'node:stream/promises';
import { firstOf } from '../admin/timer-words.js';
import { messageOf, quote, SoloistError } from '../base/errors.js';
import { suggest } from '../base/input.js';
import { isHashedId } from '../timers/record.js';
import { type Shared, withAdmin } from './connection.js';
import { plain, printError, printsToFile, progress, remark } from './terminal.js';
import { statusWithTimers } from './timers-status.js';

const CHUNK_LENGTH = 64 * 1024;

export function exportTimers(flags: Shared & { prefix?: string }, asked: string[]): Promise<number> {
  return withAdmin(flags, async (admin) => {
    const all = (await statusWithTimers(admin)).timers;
    const names = all.map(({ name }) => name);
    // A backup that is empty through a slip in a name would be found out too late.
    const unknown = asked.find((name) => !names.includes(name));
    if (unknown !== undefined) {
      const problem = `The set ${quote(unknown)} has no timer and no handler.`;
      throw new SoloistError('SOLOIST_NOT_FOUND', problem, suggest(unknown, names));
    }
    const sets = all.filter(({ name }) => asked.length === 0 || asked.includes(name));
    const total = flags.prefix ? Infinity : sets.reduce((sum, { stored }) => sum + stored, 0);
    const show = progress(flags, 'timers exported');
    let [done, corrupt] = [0, 0];

    async function* chunks() {
      let chunk = '';
      for (const { name: set, stored } of sets) {
        // Status calls a set by its id if it could not read the name from its records.
        if (isHashedId(set) && (await firstOf(admin.timers(set).list(), 1)).rows.length === 0) {
          const message = `The set ${quote(set)} is left out, as the records that hold its name are corrupt. Export it while a node handles it.`;
          printError({ code: 'SOLOIST_CORRUPT', message }, flags);
          corrupt += stored;
        }
        for await (const timer of admin.timers(set).export({ prefix: flags.prefix })) {
          if ((timer.at ?? timer.cron ?? timer.every) === undefined) {
            const message = `The timer ${quote(timer.key)} in ${quote(set)} is corrupt, and is left out. Set it again, or delete it.`;
            printError({ code: 'SOLOIST_CORRUPT', message }, flags);
            corrupt++;
            continue;
          }
          chunk += `${plain(JSON.stringify({ set, ...timer }))}\n`;
          done++;
          if (chunk.length < CHUNK_LENGTH) continue;
          yield chunk;
          chunk = '';
          show({ done, total });
        }
      }
      yield chunk;
    }

    try {
      if (printsToFile()) for await (const chunk of chunks()) writeFileSync(1, chunk);
      else await pipeline(chunks, process.stdout, { end: false });
    } catch (error) {
      // The reader has what it wanted, as `head` does, or has its own fault to report.
      if ((error as NodeJS.ErrnoException).code === 'EPIPE') return 0;
      const code = error instanceof SoloistError ? error.code : undefined;
      printError({ code, message: `The export is incomplete: ${messageOf(error)}` }, flags);
      return 1;
    }
    show({ done, total: done });
    remark(flags, `Timers exported: ${done}.${corrupt > 0 ? ` Left out as corrupt: ${corrupt}.` : ''}`);
    return corrupt > 0 ? 1 : 0;
  });
}
