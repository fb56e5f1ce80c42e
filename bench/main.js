// npm run bench: see docs/performance.md.
import { execSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { Argument, InvalidArgumentError, program } from 'commander';
import { range } from './figures.js';
import { publish, sections } from './report.js';
import { Rig } from './rig.js';
import { ROWS } from './rows.js';
import { describeSetting } from './setting.js';

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

function wholeNumber(text) {
  if (!/^[1-9]\d?$/.test(text)) throw new InvalidArgumentError('Give a whole number from 1 to 99.');
  return Number(text);
}

program
  .name('npm run bench --')
  .addArgument(new Argument('[rows...]', 'the rows to run, in order; by default all').choices(Object.keys(ROWS)))
  .option('--only <text>', 'run only the trials whose names hold this text')
  .option('--rounds <count>', 'how often each trial runs', wholeNumber, 3)
  .option(
    '--seconds <count>',
    'the measured window of a job trial, up to 60; lock trials grow with it',
    wholeNumber,
    10,
  )
  .option('--warm-up <count>', 'ticks to let pass before the window, while V8 compiles', wholeNumber, 15)
  .option('--results <file>', 'where each figure is written as it comes', here('last-run.json'))
  .option('--resume', 'keep what that file holds, and run what it lacks')
  .option('--publish <file>', 'run nothing: write these results into docs/performance.md and its chart')
  .parse();
const options = program.opts();
const read = (file) => JSON.parse(readFileSync(file, 'utf8'));

if (options.publish) {
  publish(read(options.publish));
  process.exit();
}
if (options.seconds > 60) program.error('--seconds: give at most 60.');
if (!existsSync(here('node_modules/.package-lock.json'))) execSync('npm ci', { cwd: here('.'), stdio: 'inherit' });

const results = options.resume ? read(options.results) : { setting: describeSetting(options), trials: {} };
const rig = new Rig();
// Exiting is what stops the servers.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

async function attempt({ id, run, runAll }) {
  const startedAt = performance.now();
  const rounded = (_, value) => (typeof value === 'number' ? Number(value.toPrecision(6)) : value);
  try {
    const rounds = runAll ? await runAll(rig, options) : [await run(rig, options)];
    results.trials[id] = [...(results.trials[id] ?? []), ...rounds];
    writeFileSync(options.results, `${JSON.stringify(results, rounded, 2)}\n`);
    const took = ((performance.now() - startedAt) / 1000).toFixed(0);
    console.error(`${id} (${took} s): ${JSON.stringify(rounds.at(-1), rounded)}`);
  } catch (error) {
    console.error(`${id} failed: ${error.message}`);
    process.exitCode = 1;
  }
  await rig.endProcesses();
}

for (const name of program.args.length > 0 ? program.args : Object.keys(ROWS)) {
  for (const group of ROWS[name].groups) {
    const trials = group.filter(({ id }) => id.includes(options.only ?? ''));
    for (const round of range(options.rounds)) {
      // Rows share some trials, and those run once.
      for (const trial of trials) if ((results.trials[trial.id]?.length ?? 0) <= round) await attempt(trial);
    }
  }
}
await rig.servers();
console.log(Object.values(sections(results)).join('\n\n'));
process.exit();
