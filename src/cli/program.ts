// Every command and flag. A command's code is loaded when it runs.
import { createRequire } from 'node:module';
import { Argument, Command, InvalidArgumentError, Option } from 'commander';
import { printError } from './terminal.js';
import { inFlagTerms, remarkOnBareDurations } from './wording.js';

/** Takes the flags, then the arguments. Resolves to the exit code, where that may not be 0. */
type Action = (flags: never, ...args: never[]) => unknown;

const wholeNumber = (least: number, most: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
  throw new InvalidArgumentError(`Use a whole number from ${least} to ${most}.`);
};
const list = (text: string, earlier: string[] = []) => [...earlier, text];

export const program: Command = new Command('soloist')
  .description('Make a fleet of identical processes do a thing once: jobs, leaders and locks.')
  .version(createRequire(import.meta.url)('../../package.json').version)
  .option('--config <file>', 'a soloist.yaml that gives the store and the cluster (default: SOLOIST_CONFIG)')
  .option('--store <url>', 'the store that all nodes share (default: SOLOIST_STORE, or sqlite:.soloist/state.db)')
  .option('--cluster <name>', 'the cluster (default: SOLOIST_CLUSTER, or "default")')
  .option('--node <name>', "this node's name (default: SOLOIST_NODE, or the host name)")
  .option('--ttl <duration>', 'how long a dead node keeps its holds (default: 10s)')
  .option('--max-stall <duration>', 'how long a node whose code is busy keeps its holds (default: the ttl)')
  .option('--json', 'print JSON')
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({
    outputError: (text) => {
      const problem = text.replace(/^error: /, '').replaceAll('\n', ' ');
      printError({ code: 'SOLOIST_CONFIG', message: `${problem}(see --help)` }, program.opts());
    },
  })
  .addHelpText('after', '\nExample:\n  soloist run soloist.yaml\n\nExit codes: 1 failure, 2 bad input, 75 lock busy.')
  .exitOverride();

function command<Name extends string>(
  usage: string,
  description: string,
  example: string,
  load: () => Promise<Record<NoInfer<Name>, Action>>,
  name: Name,
  parent = program,
): Command {
  const added = parent.command(usage).description(description);
  return added.addHelpText('after', `\nExample:\n  soloist ${example}`).action(async () => {
    remarkOnBareDurations(added);
    const action = (await load())[name];
    try {
      const flags = added.optsWithGlobals();
      const files = usage.endsWith('[file...]') ? added.processedArgs[0] : undefined;
      await (await import('./whereabouts.js')).findCluster(added.name(), flags, files);
      const exitCode = await action(flags as never, ...(added.processedArgs as never[]));
      if (typeof exitCode === 'number') process.exitCode = exitCode;
    } catch (error) {
      throw inFlagTerms(error, added);
    }
  });
}

const readsFile = (added: Command) =>
  added
    .option('--handlers <module>', 'a module that exports jobs, roles, shards and strategies by name')
    .option('--format <format>', "soloist, crontab, trpc or spring (default: by the file's name and keys)")
    .option('--user-column', 'the crontab names the user to run as before each command')
    .option('--no-user-column', 'it does not, even in a folder called cron.d')
    .option('--timezone <zone>', 'the zone of each cron expression that names none');
const runsProgram = (added: Command, what: string) =>
  added
    .usage(`[options] <${what}> -- <command...>`)
    .option('--kill-after <duration>', 'from SIGTERM to SIGKILL when the command must stop (default: 10s)')
    .addOption(
      new Option('--interop <url>', 'compete with another tool, in its format, in place of --store').conflicts([
        'prefer',
        'sticky',
      ]),
    );
/** Other tools' locks have one holder and one name. */
const ownFormOnly = (flags: string, description: string) => new Option(flags, description).conflicts('interop');
const moves = (added: Command) => added.option('--timeout <duration>', 'how long to wait for a move (default: 30s)');
const queues = (added: Command) =>
  added
    .option('--wait', 'wait for the outcome, and exit with 1 unless it is success')
    .option('--timeout <duration>', 'the longest to wait; implies --wait');

const hold = () => import('./hold.js');
const jobs = () => import('./jobs.js');
const leaders = () => import('./leaders.js');
const preview = () => import('./preview.js');
const setup = () => import('./setup.js');

program.commandsGroup('Do work:');
readsFile(
  command(
    'run [file...]',
    'be a node for the jobs and roles in files or folders',
    'run soloist.yaml --store redis://localhost',
    () => import('./run.js'),
    'run',
  ),
)
  .option('--watch', 'read the files again when they change')
  .option('--listen <[host:]port>', 'serve /healthz, /readyz and /metrics (default host: 127.0.0.1)');
runsProgram(
  command('lead <role> <command...>', 'run a program while leading', 'lead bridge -- node bridge.js', hold, 'lead'),
  'role',
)
  .option('--prefer <node>', 'a preferred leader; repeat it, best first', list)
  .option('--sticky', 'automatic rebalancing leaves this role where it is');
runsProgram(
  command('lock <name> <command...>', 'run a program under a lock', 'lock db --wait 1m -- ./migrate.sh', hold, 'lock'),
  'name',
)
  .option('--wait <duration>', 'exit with 75 if the lock is busy for this long (default: no limit)')
  .addOption(ownFormOnly('--permits <count>', 'let this many hold it at once').argParser(wholeNumber(1, 100)))
  .addOption(ownFormOnly('--shared', 'hold it beside other --shared holders, and no plain one').conflicts('permits'))
  .addOption(ownFormOnly('--also <name>', 'take this lock too; may be repeated').argParser(list))
  .option('--max-hold <duration>', 'end the hold after this long; the command gets SIGTERM shortly before')
  .option('--min-hold <duration>', 'keep others out for at least this long');
const aboutResults = (flag: string, description: string) =>
  new Option(flag, description).conflicts(['keepFor', 'wait', 'killAfter']);
command(
  'once [key] [command...]',
  'run a program unless it has succeeded under this key',
  'once migrate-v42 -- ./migrate.sh',
  () => import('./once.js'),
  'once',
)
  .usage('[options] <key> -- <command...> | --list [prefix] | --forget <key>')
  .option('--keep-for <duration>', 'run it again after this long (default: never)')
  .option('--wait <duration>', "exit with 75 if another's run lasts this long (default: no limit)")
  .option('--kill-after <duration>', 'from SIGTERM to SIGKILL when the command must stop (default: 10s)')
  .addOption(aboutResults('--list', 'list the keys that are done, or those with a prefix').conflicts('forget'))
  .addOption(aboutResults('--forget', 'forget that a key is done'));

program.commandsGroup('Look:');
command(
  'status',
  'show nodes, leaders, jobs, timers and locks',
  'status --watch',
  () => import('./status.js'),
  'status',
).option('--watch', 'show it again each second');
command('history <job>', 'show what became of each tick', 'history report --limit 5', jobs, 'history').option(
  '--limit <count>',
  'how many entries, newest first',
  wholeNumber(1, 1_000_000),
  20,
);
command('doctor', 'examine the store and the cluster', 'doctor --ttl 10s', () => import('./doctor.js'), 'doctor');
command('dashboard', 'serve the web page', 'dashboard --port 8080', () => import('./dashboard.js'), 'dashboard')
  .option('--port <port>', 'the port (default: any free one)', wholeNumber(0, 65_535))
  .option('--host <host>', 'the address; any but loopback needs a token (default: 127.0.0.1)')
  .option('--token <token>', 'the secret that visitors need (default: SOLOIST_DASHBOARD_TOKEN)')
  .option('--allow-host <name>', 'a Host name that a proxy in front of it sends; may be repeated', list)
  .option('--read-only', 'refuse every change');

program.commandsGroup('Operate jobs:');
queues(command('trigger <job>', 'run a job now', 'trigger report --wait', jobs, 'trigger'));
command(
  'cancel [job-or-run]',
  "end one run, a job's runs in progress, or a lock's holds",
  'cancel report --wait',
  () => import('./cancel.js'),
  'cancel',
)
  .option('--run <id>', 'only this run, as status shows it')
  .addOption(new Option('--lock <name>', 'ask the holders of this lock to end, in place of a job').conflicts('run'))
  .option('--hold <id>', 'only this hold of the lock, as status --json shows it')
  .option('--on <node>', 'only on this node')
  .option('--wait', 'wait until they have ended')
  .option('--timeout <duration>', 'the longest to wait; implies --wait');
command('pause <job>', "skip a job's ticks", 'pause report', jobs, 'pause');
command('resume <job>', 'end a pause', 'resume report', jobs, 'resume');
queues(
  command(
    'backfill <job>',
    'run the ticks of a past range',
    'backfill report --from 2025-01-01T00:00Z --to 2025-01-07T23:59Z --wait',
    jobs,
    'backfill',
  )
    .requiredOption('--from <instant>', 'the start, included: ISO 8601 with an offset')
    .requiredOption('--to <instant>', 'the end, included'),
);
command('prune [job...]', 'forget jobs and roles that no node declares', 'prune --dry-run', jobs, 'prune')
  .option('--dry-run', 'only list them')
  .option('--yes', 'do not ask first when no node is alive');

program.commandsGroup('Operate timers:');
const timerCommands = program
  .command('timers')
  .description('list, get, set, delete, pause, resume, trigger, export and import timers')
  .addHelpText('after', '\nExample:\n  soloist timers list reminders --state failed');
const timers = () => import('./timers.js');
const onTimer = (verb: string, description: string, name: 'get' | 'remove' | 'pause' | 'resume' | 'trigger') =>
  command(`${verb} <set> <key>`, description, `timers ${verb} reminders trial:42`, timers, name, timerCommands);
command(
  'list [set]',
  "list a set's timers, or the sets",
  'timers list reminders --prefix trial:',
  timers,
  'list',
  timerCommands,
)
  .option('--prefix <text>', 'only keys that start with this')
  .addOption(
    new Option('--state <state>', 'only timers in this state').choices(['waiting', 'running', 'paused', 'failed']),
  )
  .option('--after <key>', 'go on from the last key of an earlier list')
  .option('--limit <count>', 'how many timers', wholeNumber(1, 10_000), 50);
onTimer('get', 'show a timer, with its data and last error', 'get');
command(
  'set <set> <key>',
  'store a timer, or replace its schedule and data',
  `timers set reminders trial:42 --in 3d --data '{"userId":"42"}'`,
  timers,
  'set',
  timerCommands,
)
  .option('--in <duration>', 'once, this long from now')
  .option('--at <instant>', 'once: ISO 8601 with an offset')
  .option('--cron <expression>', 'at each tick of this expression')
  .option('--every <duration>', 'at this interval')
  .option('--timezone <zone>', 'the zone of --cron (default: UTC)')
  .option('--dialect <dialect>', 'unix, spring, quartz or robfig')
  .option('--start-at <instant>', 'no tick before this')
  .option('--end-at <instant>', 'no tick after this')
  .option('--jitter <duration>', 'start each tick up to this much late')
  .option('--data <json>', 'what the handler is given (default: none)');
onTimer('delete', 'remove a timer', 'remove');
onTimer('pause', 'hold a one-off back, or skip the ticks of a repeating timer', 'pause');
onTimer('resume', 'end a pause', 'resume');
onTimer('trigger', 'run a timer now, a failed one too', 'trigger');
command(
  'export [set...]',
  'print timers as JSON lines (default: every set)',
  'timers export > timers.jsonl',
  () => import('./timers-export.js'),
  'exportTimers',
  timerCommands,
).option('--prefix <text>', 'only keys that start with this');
command(
  'import [file]',
  'store timers from JSON lines (default: standard input)',
  'timers import timers.jsonl',
  () => import('./timers-import.js'),
  'importTimers',
  timerCommands,
).option('--dry-run', 'only check the lines, with no store');

program.commandsGroup('Move leaders:');
moves(
  command('rebalance [role...]', 'move roles to their preferred nodes', 'rebalance --dry-run', leaders, 'rebalance'),
).option('--dry-run', 'only list the moves');
moves(command('step-down <role>', "end the leader's term", 'step-down bridge', leaders, 'stepDown'));
moves(command('pin <role> <node>', 'keep a role on a node', 'pin bridge pod-a', leaders, 'pin')).option(
  '--strict',
  'the role has no leader while that node is down',
);
command('unpin <role>', 'remove a pin', 'unpin bridge', leaders, 'unpin');
moves(command('drain <node>', 'move all work off a node, and keep it off', 'drain pod-a', leaders, 'drain'));
command('undrain <node>', 'let a node take work again', 'undrain pod-a', leaders, 'undrain');

program.commandsGroup('Prepare:');
readsFile(
  command('check [file...]', 'validate files or folders, with no store', 'check soloist.yaml', preview, 'check'),
);
command(
  'convert <file>',
  'print the soloist.yaml for a crontab or Kubernetes CronJobs; - is standard input',
  'convert /etc/cron.d/billing > soloist.yaml',
  () => import('./convert.js'),
  'convert',
)
  .option('--user-column', 'the crontab names the user to run as before each command')
  .option('--no-user-column', 'it does not, even in a folder called cron.d')
  .option('--timezone <zone>', 'the zone of each cron expression that names none');
command('next <expression>', 'print the coming ticks', 'next "0 14 * * *" --timezone Asia/Shanghai', preview, 'next')
  .option('--timezone <zone>', 'the zone that it is read in (default: UTC)')
  .option('--dialect <dialect>', 'unix, spring, quartz or robfig')
  .option('--after <instant>', 'ISO 8601 with an offset (default: now)')
  .option('--count <count>', 'how many ticks', wholeNumber(1, 10_000), 5);
command('rbac', 'print a Kubernetes Role and RoleBinding', 'rbac --namespace shop | kubectl apply -f -', setup, 'rbac')
  .option('--namespace <name>', 'the namespace (default: "default")')
  .option('--service-account <name>', 'the account of the pods (default: "default")')
  .option('--resource <kind>', 'lease or configmap (default: lease)');
command('sql', 'print the SQL that creates the tables', 'sql postgres | psql billing', setup, 'sql')
  .addArgument(new Argument('<database>').choices(['postgres', 'mysql']))
  .option('--schema <name>', 'the schema, or for MySQL the database');
