// Declares what a file describes, on as many connections as it needs.
import { once } from 'node:events';
import { quote } from '../base/errors.js';
import { checkOptions } from '../base/input.js';
import { settlesWithin, systemRuntime } from '../base/runtime.js';
import { type OnLine, runCommand } from '../child/command.js';
import { type Cluster, type ConnectOptions, connect, type Job, type Role, type Term } from '../index.js';
import type { Config, ConfiguredRole } from './config.js';
import { Place } from './source.js';

/** Without it, a command that exits at once would be started as fast as the store can hand the role over. */
const SHORTEST_TURN_MS = 1000;

export interface StartOptions {
  /** Connect options that take the place of the file's. */
  overrides?: ConnectOptions;
  /** Called for each connection in place of `connect`, before anything is declared on it. */
  connect?: (options: ConnectOptions) => Promise<Cluster>;
  /** Takes each line that a command prints. Default: it goes to the same stream of this process. */
  onOutput?: (line: string, source: { stream: 'stdout' | 'stderr'; job?: string; role?: string }) => void;
}

export interface Started {
  /** One, or for a Spring file one for each Kubernetes namespace. */
  clusters: Cluster[];
  /** The handles, in the order of the description's `jobs`. */
  jobs: Job[];
  /** The handles, in the order of the description's `roles`. */
  roles: Role[];
  /** Closes every cluster. */
  close(): Promise<void>;
}

/** Connects, and declares every job and role. If it fails, it leaves nothing open. */
export async function startConfig(config: Config, options: StartOptions = {}): Promise<Started> {
  checkOptions(options, ['overrides', 'connect', 'onOutput'], 'startConfig');
  const { onOutput } = options;
  const linesOf = (owner: { job: string } | { role: string }): OnLine | undefined =>
    onOutput && ((line, stream) => onOutput(line, { stream, ...owner }));
  const given = Object.entries(options.overrides ?? {}).filter(([, value]) => value !== undefined);
  const base: ConnectOptions = { ...config.connect, ...Object.fromEntries(given) };
  const refuse = (problem: string, remedy: string) => new Place(config.file).error(problem, remedy);
  const jobs = config.jobs.map(({ name, options, work }) => {
    if (work) return { name, options, work };
    throw refuse(`the job ${quote(name)} has nothing to run.`, 'Pass --handlers, a module that exports it in jobs.');
  });
  const storeOf = (role: ConfiguredRole) => (config.format === 'spring' ? inNamespace(base.store, role) : base.store);
  const declared = new Map<ConnectOptions['store'], Set<string>>(jobs.length > 0 ? [[base.store, new Set()]] : []);
  for (const role of config.roles) {
    const names = declared.get(storeOf(role)) ?? new Set();
    if (names.has(role.name)) {
      throw refuse(`the role ${quote(role.name)} is in two namespaces, and this store has none.`, 'Rename one.');
    }
    declared.set(storeOf(role), names.add(role.name));
  }

  const clusters = new Map<ConnectOptions['store'], Cluster>();
  const close = async () => {
    const closings = [...clusters.values()].map((cluster) => cluster.close());
    await Promise.allSettled(closings);
    await Promise.all(closings);
  };
  try {
    for (const store of declared.keys()) clusters.set(store, await (options.connect ?? connect)({ ...base, store }));
    const main = clusters.get(base.store) as Cluster;
    if (jobs.length > 0) for (const entry of Object.entries(config.strategies)) main.registerStrategy(...entry);
    return {
      clusters: [...clusters.values()],
      roles: config.roles.map((role) =>
        declareRole(clusters.get(storeOf(role)) as Cluster, role, config, linesOf({ role: role.name })),
      ),
      jobs: jobs.map(({ name, options, work }) =>
        main.schedule(
          name,
          options,
          'handler' in work ? work.handler : (run) => runCommand(main, work, run, linesOf({ job: name })),
        ),
      ),
      close,
    };
  } catch (error) {
    await close().catch(() => {});
    throw error;
  }
}

function inNamespace(given: ConnectOptions['store'], { namespace }: ConfiguredRole): ConnectOptions['store'] {
  const store = given ?? (process.env.SOLOIST_STORE || 'kubernetes://');
  if (typeof store !== 'string' || namespace === undefined) return store;
  return store.replace(/^kubernetes:\/\/[^/?]*/i, `kubernetes://${namespace}`);
}

function declareRole(
  cluster: Cluster,
  { name, options, work }: ConfiguredRole,
  { format }: Config,
  onLine?: OnLine,
): Role {
  if (!work) return cluster.role(name, options);
  const callback = async (term: Term) => {
    const turnEndsAt = performance.now() + SHORTEST_TURN_MS;
    await ('handler' in work ? work.handler(term) : runCommand(cluster, work, term, onLine));
    if (term.signal.aborted) return;
    const ended = once(term.signal, 'abort');
    // A Spring leader stays one after its listener returns.
    if (format === 'spring') await ended;
    else if (!('handler' in work)) await settlesWithin(systemRuntime, turnEndsAt - performance.now(), ended);
  };
  return cluster.lead(name, options, callback);
}
