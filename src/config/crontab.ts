// A crontab, as cronie reads it. Errors never show a command or a variable's value, which may be secrets.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { zoneOf } from '../schedule/zone.js';
import { type Context, type Draft, type DraftJob, localZone, MAX_ENTRIES } from './draft.js';
import { atLine, type Place } from './source.js';

const MAX_VARIABLES = 1000;
const VARIABLE = /^(["']?)([^\s="']+)\1\s*=\s*(.*)$/s;
const ENTRY = /^-?(@\w+|[\d*~][\w*?,/#~-]*(?:\s+[\w*?,/#~-]+){4})(?:\s+|$)(.*)$/s;

export function readCrontab(text: string, context: Context): Draft {
  const notes = new Set<string>();
  const zone = localZone(context, notes);
  const entries: (Omit<DraftJob, 'name'> & { program: string; identity: string; env: object })[] = [];
  let env: Record<string, string> = {};
  let variableLines = 0;
  for (const [index, raw] of text.split('\n').entries()) {
    if (entries.length > MAX_ENTRIES) break;
    const line = raw.trim();
    if (line === '' || line.startsWith('#')) continue;
    const place = atLine(context.file, index + 1);
    const [, , name, value = ''] = VARIABLE.exec(line) ?? [];
    if (name) {
      env = { ...env, [name]: readVariable(name, value, place) };
      if (++variableLines > MAX_VARIABLES) throw place.error('there are too many variables.', 'Use 1,000 at most.');
      if (name === 'MAILTO' && env.MAILTO) notes.add('MAILTO sends no mail: output goes to the log and the history.');
      continue;
    }
    const [, schedule, rest = ''] = ENTRY.exec(line) ?? [];
    if (!schedule) {
      throw place.error(
        'this is neither a variable nor a job.',
        'Write NAME=value, or "minute hour day month weekday command". A YAML file needs a name that ends in .yaml.',
      );
    }
    if (/^@every$/i.test(schedule)) throw place.error('a crontab has no @every.', 'Use "every" in soloist.yaml.');
    const [, user, written = ''] =
      (context.userColumn ? /^(\S*)\s*(?:-n\s+)?(.*)/s : /^()(?:-n\s+)?(.*)/s).exec(rest) ?? [];
    if (user) notes.add('The user column is passed over: every command runs as the user who runs Soloist.');
    checkCommand(written, context, place);
    const cron = schedule.split(/\s+/).join(' ');
    const home = [env.HOME, context.env.HOME].find((folder) => folder && existsSync(folder));
    entries.push({
      program: programOf(written),
      identity: JSON.stringify([cron.toLowerCase(), env.CRON_TZ ?? '', user, written]),
      env,
      place,
      placeOf: () => place,
      options: {
        cron,
        dialect: 'unix',
        timezone: env.CRON_TZ || zone(),
        ...(Number(env.RANDOM_DELAY) > 0 && { jitter: `${env.RANDOM_DELAY}m` }),
      },
      work: { ...splitInput(written), shell: env.SHELL || '/bin/sh', cwd: resolve(home ?? dirname(context.file)), env },
    });
  }
  // A name comes from what the line says and not from where it is. Variables count only between lines that are alike.
  const alike = tally();
  for (const { identity } of entries) alike(identity, 1);
  const named = tally();
  const jobs = entries.map(({ program, identity, env, ...job }) => {
    const variables = alike(identity, 0) > 1 ? JSON.stringify(Object.entries(env).sort()) : '';
    const name = `${program}-${createHash('sha256').update(identity).update(variables).digest('hex').slice(0, 12)}`;
    const copy = named(name, 1);
    return { ...job, name: copy > 1 ? `${name}-${copy}` : name };
  });
  return { jobs, roles: [], notes: [...notes] };
}

function tally(): (key: string, add: number) => number {
  const counts = new Map<string, number>();
  return (key, add) => counts.set(key, (counts.get(key) ?? 0) + add).get(key) as number;
}

function readVariable(name: string, written: string, place: Place): string {
  const quoted = /^(["'])(.*)\1$/s.exec(written)?.[2];
  if (quoted === undefined && /^["']/.test(written)) {
    throw place.error(`${name}: the value does not end with its closing quote.`, 'Put any comment on its own line.');
  }
  const value = quoted ?? written;
  if (name === 'CRON_TZ' && value) place.check(() => zoneOf(value, name));
  if (name === 'RANDOM_DELAY' && !/^\d*$/.test(value)) throw place.error(`${name}: is not a number.`, 'Write minutes.');
  return value;
}

function checkCommand(command: string, { userColumn }: Context, place: Place): void {
  if (command === '')
    throw place.error('the job has no command.', `Write it after the ${userColumn ? 'user' : 'time'}.`);
  if (/^(\*|[\d?,/-]+\s)/.test(command)) {
    throw place.error('the job has a sixth time field.', 'A crontab has five: use soloist.yaml for seconds or years.');
  }
  if (!userColumn && /^root\s/.test(command)) {
    throw place.error('the job names a user, as in /etc/crontab.', 'Pass --user-column (userColumn in code).');
  }
}

/** The first `%` starts standard input, and later ones are newlines. `\%` is a percent sign. */
function splitInput(written: string): { command: string; input?: string } {
  const [command = '', ...lines] = written
    .replace(/\\.|%/gs, (found) => (found === '%' ? '\n' : found === '\\%' ? '%' : found))
    .split('\n');
  const input = lines.join('\n');
  return input ? { command, input: input.endsWith('\n') ? input : `${input}\n` } : { command };
}

/** The program's name, if it is plain to see. No other word of a command is safe to show. */
function programOf(command: string): string {
  const path = /^(?:cd \S+ && )?(?:\w+=[\w./:-]*\s+)*([\p{L}\p{N}_./$~-]+)(?:[\s%;]|$)/u.exec(command)?.[1] ?? '';
  return /[\p{L}\p{N}][\p{L}\p{N}_.-]{0,39}/u.exec(basename(path))?.[0] ?? 'job';
}
