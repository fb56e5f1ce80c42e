// One seed: a storm of faults, then calm until the fleet has recovered, then judgement.
import * as checks from '../checks/index.js';
import { Fleet } from './fleet.js';
import { drawPlan } from './plan.js';
import { World } from './world.js';

export const DIST = new URL('../../dist/', import.meta.url);
/** The recovery that is demanded, in ttls after the last fault has played out. */
const RECOVERY_TTLS = 8;
/** A longer history may have dropped its oldest entries. */
const ENTRIES_KEPT = 100;

export async function loadProduct(dist = DIST) {
  const files = ['index.js', 'stores/memory/store.js', 'base/lock-scope.js'];
  return Object.assign({}, ...(await Promise.all(files.map((file) => import(new URL(file, dist).href)))));
}

async function storm(fleet) {
  const { world, dice, plan, network } = fleet;
  for (const name of plan.names) fleet.launch(name, dice.pick([0, dice.between(0, plan.ttlMs)]));
  if (dice.chance(0.7)) await world.sleep(plan.ttlMs / 2);
  network.weather = plan.weather;
  if (plan.betrayal) {
    world.after(dice.between(0, plan.stormMs), () => {
      world.record('fault', 'store', { fault: plan.betrayal });
      if (plan.betrayal === 'wipe') network.server.wipe();
      else fleet.stepStoreClock(dice.between(0, 3 * plan.ttlMs));
    });
  }
  for (const endsAt = world.now + plan.stormMs; world.now < endsAt; ) {
    if (plan.faults.length > 0) fleet.inflict(dice.pick(plan.faults));
    await world.sleep(dice.between(0, plan.faultGapMs));
  }
}

/** Resolves as soon as the fleet has recovered, or else to what is still wrong at the bound. */
async function recover(fleet, jobs) {
  const { world, plan, network } = fleet;
  await fleet.heal();
  const to = network.storeNow();
  const goal = {
    since: world.now,
    withinMs: RECOVERY_TTLS * plan.ttlMs + 2 * fleet.setBackMs,
    names: [...plan.roles.map(({ name }) => name), ...plan.locks],
    jobs: Object.keys(jobs),
  };
  for (;;) {
    await world.sleep(plan.ttlMs / 2);
    fleet.look();
    const last = world.now > goal.since + goal.withinMs;
    const wrong = checks.checkRecovery(world.history, goal);
    for (const app of fleet.apps) {
      for (const lag of lags(fleet, app, goal.since))
        wrong.push({ check: 'recovery', message: `${app.host.id} ${lag}` });
    }
    if (wrong.length > 0 && !last) continue;
    for (const job of plan.betrayal === 'wipe' ? [] : goal.jobs)
      wrong.push(...(await audit(fleet, job, jobs[job], to)));
    if (wrong.length === 0 || last) return wrong;
  }
}

/** The fleet as a whole can recover while one node of it has not. */
function* lags({ apps, plan, world }, { host, cluster, closing, roles }, since) {
  if (closing || !cluster?.connected) return yield 'has no session';
  for (const { name } of plan.roles.filter(({ lead }) => !lead)) {
    const told = roles.get(name)?.leader;
    const leader = apps.find((app) => app.roles.get(name)?.isLeader)?.name;
    if (told !== leader) yield `takes ${told} for the leader of ${name}, which is ${leader}`;
  }
  for (const { name } of plan.jobs.filter(({ expected }) => expected.strategy === 'everywhere')) {
    const fired = ({ type, node, job, at }) => type === 'run' && node === host.id && job === name && at >= since;
    if (!world.history.some(fired)) yield `has not fired ${name}`;
  }
}

/** From one reading of the history, as merging several would forgive an entry that was there and then lost. */
async function audit(fleet, job, expected, to) {
  const { world } = fleet;
  const entries = await (await fleet.admin()).history(job);
  world.record('history', 'operator', { job, entries });
  if (entries.length > ENTRIES_KEPT) return [];
  const seen = [...world.history.filter(({ type }) => type === 'run'), world.history.at(-1)];
  return checks.checkAccounting(seen, { [job]: expected }, { to });
}

function judge({ world: { history, now }, plan, setBackMs }, jobs) {
  if (plan.betrayal === 'wipe') return checks.checkAlternation(history);
  const early = checks.checkNotEarly(history, 1 + setBackMs + plan.drift * now);
  if (!plan.betrayal) return [...checks.checkSafety(history, jobs), ...early];
  return [...checks.checkAlternation(history), ...checks.checkClaims(history, jobs), ...early];
}

/** `script` takes the place of the storm, and `plan` of the seed's own choices. */
export async function simulate(product, seed, { trace = false, plan: given, script = storm } = {}) {
  const world = new World(seed);
  const plan = { ...drawPlan(world.dice), ...given };
  const fleet = new Fleet(world, product, plan, trace);
  const jobs = Object.fromEntries(plan.jobs.map(({ name, expected }) => [name, expected]));
  const crashed = (error) => fleet.fail('crash', error?.stack ?? error);
  process.on('unhandledRejection', crashed);
  const unrecovered = await world.run(() => script(fleet).then(() => recover(fleet, jobs))).catch(crashed);
  // Node reports unhandled rejections at the end of the turn.
  await new Promise(setImmediate);
  process.off('unhandledRejection', crashed);
  // Once `withLock` has turned async context on, it slows every promise of every later seed.
  product.lockScope.disable();
  const violations = [...judge(fleet, jobs), ...fleet.violations, ...(unrecovered ?? [])];
  return { plan, history: world.history, events: world.events, virtualMs: world.now, violations };
}
