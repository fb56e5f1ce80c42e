// From a file to a description of which everything is checked that can be without a store.
import { configError, messageOf, quote } from '../base/errors.js';
import { checkFunction, checkName, checkOptions, oneOf, suggest } from '../base/input.js';
import { checkConnectOptions } from '../cluster/options.js';
import type { Strategy } from '../index.js';
import { BUILT_IN_STRATEGIES, checkJobOptions, type JobSettings } from '../jobs/options.js';
import { checkFires } from '../jobs/scheduler.js';
import { checkRoleOptions } from '../roles/role.js';
import { unevenStep } from '../schedule/steps.js';
import { zoneOf } from '../schedule/zone.js';
import { checkShardOptions } from '../shards/shards.js';
import { kindOf } from '../stores/from-url.js';
import {
  type Config,
  type ConfiguredJob,
  type ConfiguredRole,
  type ConfiguredShards,
  FORMATS,
  type Format,
} from './config.js';
import { checkTogether } from './conflicts.js';
import { readCrontab } from './crontab.js';
import { type Context, type Draft, type DraftJob, type Entry, MAX_ENTRIES } from './draft.js';
import { listFiles } from './files.js';
import { type Handlers, loadHandlers, unbound, workOf } from './handlers.js';
import { mergeDrafts } from './merge.js';
import { shorten } from './notes.js';
import { markHidden, type Secrets } from './secret-file.js';
import { readSoloistFile } from './soloist-file.js';
import { lineOfOddSpace, ODD_SPACE, Place, readText } from './source.js';
import { readSpring } from './spring.js';
import { readTrpc } from './trpc.js';
import { defined } from './work.js';
import { formatOf, isYamlName, onlyDocument, readYaml } from './yaml.js';

export interface LoadOptions {
  /** The path of a module that exports any of `jobs`, `roles`, `shards` and `strategies`, each keyed by name. */
  handlers?: string | undefined;
  /** Default: by the file's name and its top-level keys. */
  format?: Format | undefined;
  /** A crontab has a user before each command, as /etc/crontab does. Default: only in a folder called cron.d. */
  userColumn?: boolean | undefined;
  /** The zone of each cron expression that names none. Default UTC in soloist.yaml, else the host's zone. */
  timezone?: string | undefined;
  /** The variables that placeholders read. Default `process.env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
}

const EXPECTED: Record<Format, string> = {
  soloist: 'Add "jobs" or "roles".',
  crontab: 'Add a line such as "0 14 * * * ./report.sh".',
  trpc: 'Add a service with "protocol: timer".',
  spring: 'Set "role" or "roles" under spring.cloud.kubernetes.leader.',
};

/** A file as its format's reader gives it. */
export type Part = { format: Format; draft: Draft };

/**
 * Reads and checks a file, a folder of them, or several of either, which then make one node. It imports the modules
 * that the files name, and connects to nothing.
 */
export async function loadConfig(path: string | readonly string[], options: LoadOptions = {}): Promise<Config> {
  return loadFiles(path, options, new Map());
}

/** As `loadConfig`. It fills in `secrets`, even if it then fails. */
export async function loadFiles(
  path: string | readonly string[],
  options: LoadOptions,
  secrets: Secrets,
): Promise<Config> {
  checkOptions(options, ['handlers', 'format', 'userColumn', 'timezone', 'env'], 'loadConfig');
  const { timezone, env = process.env } = options;
  if (options.format !== undefined) oneOf(options.format, 'format', FORMATS);
  if (timezone !== undefined) zoneOf(timezone);
  const paths = [path].flat();
  if (paths.length === 0) throw configError('loadConfig was given no file.', 'Pass a path.');
  const notes: string[] = [];
  const files = await listFiles(paths, notes);
  const parts: Part[] = [];
  let entries = 0;
  for (const { file, folder } of files) {
    const text = await readText(file);
    const { userColumn = folder === 'cron.d' || undefined } = options;
    const odd = lineOfOddSpace(text);
    const { format, draft } = await read(text, options.format, { file, env, userColumn, timezone, secrets }).catch(
      (error) => {
        const message = messageOf(error);
        const isCause = message.startsWith(`${file}:${odd}:`) && !message.includes(ODD_SPACE);
        throw isCause ? configError(message, `The line ${ODD_SPACE}`) : error;
      },
    );
    if (format === 'spring' && files.length > 1) {
      throw new Place(file).error('is a Spring file, which cannot be read with others.', 'Run it on its own.');
    }
    if (odd) draft.notes.push(`Line ${odd} ${files.length > 1 ? `of ${file} ` : ''}${ODD_SPACE}`);
    parts.push({ format, draft: folder === undefined ? draft : { ...draft, disabled: true } });
    entries += draft.jobs.length + draft.roles.length;
    if (entries > MAX_ENTRIES) break;
  }
  // A folder's last job can be removed, as any other can.
  if (parts.length === 0) parts.push({ format: 'crontab', draft: { jobs: [], roles: [], notes: [], disabled: true } });
  parts[0]?.draft.notes.unshift(...notes);
  const config = await describe(paths.join(', '), parts, options);
  const works = [...config.jobs, ...config.roles, ...(config.shards ?? [])].map(({ work }) => work);
  const hooks = config.jobs.map(({ onFailure }) => onFailure);
  markHidden(
    [...works, ...hooks].flatMap((work) => (work && 'command' in work ? work : [])),
    secrets,
  );
  return config;
}

export async function describe(file: string, parts: readonly Part[], options: LoadOptions): Promise<Config> {
  const [first = 'soloist', other] = new Set(parts.map(({ format }) => format));
  const format = other ? 'soloist' : first;
  const draft = mergeDrafts(parts.map((part) => part.draft));
  const { connect = {}, notes, shards: sets = [] } = draft;
  const entries = [...draft.jobs, ...draft.roles, ...sets];
  if (entries.length === 0 && !draft.disabled) throw new Place(file).error('has no jobs or roles.', EXPECTED[format]);
  if (entries[MAX_ENTRIES])
    throw entries[MAX_ENTRIES].place.error('there are more than 10,000 jobs and roles.', 'Split the file.');
  for (const { connect: own = {}, place } of parts.map((part) => part.draft)) {
    if (place && typeof own.store === 'string') await checkStore(own.store, place.at('store'));
    place?.check(() => checkConnectOptions({ ...own, ttl: connect.ttl }));
  }
  checkNames(draft.jobs, 'job');
  checkNames(draft.roles, 'role');
  checkNames(sets, 'shard set');
  for (const list of [draft.jobs, draft.roles, sets]) composeNames(list);

  const handlers = options.handlers === undefined ? undefined : await loadHandlers(options.handlers);
  const { strategies, aliases } = strategiesOf(handlers);
  // A tRPC-Go file never holds its code, and is worth checking without it.
  const timers = new Set(parts.flatMap((part) => (part.format === 'trpc' && !handlers ? part.draft.jobs : [])));
  if ([...timers].some(({ work }) => !work)) {
    notes.push('No code is bound to some timers: running them needs a "command" in each, or --handlers.');
  }
  const jobs: ConfiguredJob[] = [];
  const checked = new Map<DraftJob, JobSettings>();
  for (const job of draft.jobs) {
    const { strategy } = job.options;
    const lookOnly = timers.has(job);
    // A scheduler is code that lets one node run each tick, and with no code that is all that its name can mean.
    if (lookOnly && job.work && strategy !== undefined && !aliases.has(strategy)) {
      aliases.set(strategy, 'leader');
      notes.push(`The scheduler ${quote(strategy)} is read as "leader": one node runs each tick.`);
    }
    const { options: jobOptions, settings } = checkJob(job, aliases, lookOnly);
    checked.set(job, settings);
    const step = unevenStep(settings.definition.spec);
    if (step) notes.push(job.placeOf('cron').warning(step));
    const work = await workOf(job, 'jobs', handlers);
    if (!work && !lookOnly) throw unbound(job, 'jobs', handlers);
    const { name, writtenName, onFailure, ping } = job;
    jobs.push(defined({ name, writtenName, options: jobOptions, work, onFailure: onFailure || undefined, ping }));
  }
  checkTogether(draft, checked);
  const roleNames = new Set(draft.roles.map(({ name }) => name));
  for (const { options: each } of jobs) if (each.role && !roleNames.has(each.role)) each.role = each.role.normalize();
  const followed = new Set(jobs.map((job) => job.options.role));
  const roles: ConfiguredRole[] = [];
  for (const role of draft.roles) {
    const { name, writtenName, namespace } = role;
    const work = await workOf(role, 'roles', handlers);
    // A misspelt handler would leave a leader that does nothing.
    if (!work && handlers && !followed.has(name)) throw unbound(role, 'roles', handlers);
    if (!work && role.options.requeue !== undefined) throw unbound(role, 'roles', handlers);
    role.place.check(() => checkRoleOptions(role.options, work !== undefined), role.placeOf);
    roles.push({
      name,
      ...(writtenName && { writtenName }),
      options: role.options,
      ...(namespace && { namespace }),
      ...(work && { work }),
    });
  }
  const shards: ConfiguredShards[] = [];
  for (const [index, set] of sets.entries()) {
    set.place.check(() => checkShardOptions(set.options, index), set.placeOf);
    const work = await workOf(set, 'shards', handlers);
    if (!work) throw unbound(set, 'shards', handlers);
    shards.push({ name: set.name, options: set.options, work });
  }
  return {
    file,
    format,
    connect,
    jobs,
    roles,
    ...(shards.length > 0 && { shards }),
    strategies,
    notes: shorten(notes),
  };
}

async function read(text: string, given: Format | undefined, context: Context): Promise<Part> {
  const { file } = context;
  if (given ? given === 'crontab' : !isYamlName(file)) {
    return { format: 'crontab', draft: await readCrontab(text, context) };
  }
  const documents = readYaml(file, text);
  const format = given ?? formatOf(file, documents);
  const manifest = documents.find(({ value }) => 'apiVersion' in value && 'kind' in value);
  if (manifest && format === 'soloist') {
    throw manifest.place.error(
      'this is a Kubernetes manifest.',
      'For a CronJob, `soloist convert` prints the file to run.',
    );
  }
  if (format === 'spring') return { format, draft: readSpring(documents, context) };
  return {
    format,
    draft: await (format === 'trpc' ? readTrpc : readSoloistFile)(onlyDocument(file, documents), context),
  };
}

async function checkStore(url: string, place: Place): Promise<void> {
  const here = () => place;
  const { checkUrl } = await place.check(() => kindOf(url), here).load();
  place.check(() => checkUrl(url), here);
}

function checkNames(entries: readonly Entry[], kind: string): void {
  const seen = new Map<string, string>();
  for (const entry of entries) {
    const { name, place } = entry;
    place.check(() => checkName(name, kind));
    const key = `${'namespace' in entry ? entry.namespace : ''}/${name}`;
    const other = seen.get(key);
    if (other === place.file)
      throw place.error(`the ${kind} ${quote(name)} is declared twice.`, 'Remove or rename one.');
    if (other !== undefined) {
      const remedy = 'Remove or rename one. In a crontab, write "# soloist: { name: NAME }" above the line.';
      throw place.error(`the ${kind} ${quote(name)} is also in ${other}.`, remedy);
    }
    seen.set(key, place.file);
  }
}

/** Reads names in composed Unicode, but for two that would then be one. stored-names.ts says why. */
function composeNames(entries: readonly Entry[]): void {
  const taken = new Set(entries.map(({ name }) => name));
  for (const entry of entries) {
    const name = entry.name.normalize();
    if (!taken.has(name)) Object.assign(entry, { name, writtenName: entry.name });
    taken.add(name);
  }
}

/** `aliases` takes each name that a job may use to the name that the cluster knows. */
function strategiesOf(handlers: Handlers | undefined) {
  const aliases = new Map<string, string>(BUILT_IN_STRATEGIES.map((name) => [name, name]));
  const own: [string, Strategy][] = [];
  for (const [name, strategy] of handlers?.strategies ?? []) {
    const place = new Place(handlers?.module ?? '').at('strategies', name);
    place.check(() => checkName(name, 'strategy'));
    if (aliases.has(name)) throw place.error('is the name of a built-in strategy.', 'Choose another name.');
    if (typeof strategy !== 'string') {
      place.check(
        () => checkFunction(strategy, 'this'),
        () => place,
      );
      own.push([name, strategy as Strategy]);
    } else if (!BUILT_IN_STRATEGIES.some((builtIn) => builtIn === strategy)) {
      throw place.error(`${quote(strategy)} is not a built-in strategy.`, suggest(strategy, BUILT_IN_STRATEGIES));
    }
    aliases.set(name, typeof strategy === 'string' ? strategy : name);
  }
  return { strategies: Object.fromEntries(own), aliases };
}

function checkJob({ options: written, place, placeOf }: DraftJob, aliases: Map<string, string>, anyStrategy: boolean) {
  const { strategy } = written;
  if (strategy !== undefined && !aliases.has(strategy) && !anyStrategy) {
    const remedy = `${suggest(strategy, [...aliases.keys()])} Your own come from the strategies of --handlers.`;
    throw placeOf('strategy').error(`${quote(strategy)} is not a known strategy.`, remedy);
  }
  const options = strategy === undefined ? written : { ...written, strategy: aliases.get(strategy) ?? strategy };
  const settings = place.check(() => checkJobOptions(options), placeOf);
  place.check(() => checkFires(settings.definition.spec, Date.now()), placeOf);
  return { options, settings };
}
