// What is done to a fleet. Each entry takes the fleet and one of its processes.
import { MISHAPS } from './network.js';

/** Mostly around a ttl, where a holder's deadline and the store's are close. */
const spell = ({ dice, plan }) =>
  plan.ttlMs * dice.pick([dice.between(0, 0.7), dice.between(0.5, 1.3), dice.between(1, 2.5)]);

function cut(fleet, hosts) {
  const mishaps = fleet.dice.pick([MISHAPS, ['slow', 'refused'], [fleet.dice.pick(MISHAPS)]]);
  for (const host of hosts) host.cut = mishaps;
  fleet.undoIn(spell(fleet), () => {
    for (const host of hosts) host.cut = undefined;
  });
}

/** Runs in the process's own turn, once it is connected and awake. */
const inside = (act) => (fleet, app) => app.host.defer(() => app.cluster && !app.closing && act(fleet, app));

function restart(fleet, app, downMs = spell(fleet)) {
  void app.close().then(() => fleet.undoIn(downMs, () => fleet.replace(app)));
}

export const FAULTS = {
  crash(fleet, app) {
    app.kill();
    fleet.undoIn(spell(fleet), () => fleet.replace(app));
  },
  // A node that comes back makes all the others look again, which hides what they had missed.
  leave: inside((fleet, app) => {
    if (fleet.apps.length === 1) return;
    fleet.apps.splice(fleet.apps.indexOf(app), 1);
    if (fleet.dice.chance(0.5)) app.kill();
    else void app.close();
  }),
  visit(fleet) {
    const app = fleet.spawn('visitor');
    const stayMs = fleet.dice.between(0, fleet.plan.ttlMs / 8);
    void app.start(0).then(() => app.host.setTimer(stayMs, () => void app.close()));
  },
  freeze(fleet, { host }) {
    if (host.frozen) return;
    host.frozen = true;
    fleet.undoIn(spell(fleet), () => host.thaw());
  },
  partition: (fleet, { host }) => cut(fleet, [host]),
  outage: (fleet) =>
    cut(
      fleet,
      fleet.apps.map(({ host }) => host),
    ),
  restart: inside(restart),
  deploy(fleet) {
    fleet.version++;
    for (const app of fleet.apps) {
      fleet.undoIn(spell(fleet), () => inside(() => restart(fleet, app, 0))(fleet, app));
    }
  },
  stepHostClock({ dice }, { host }) {
    host.wallErrorMs += dice.between(-3_600_000, 3_600_000);
  },
  stepStoreClockBack(fleet) {
    fleet.stepStoreClock(-fleet.dice.between(0, fleet.plan.ttlMs / 2));
  },
  unready: inside((fleet, { cluster, host }) => {
    cluster.setReady(false);
    fleet.undoIn(spell(fleet), () => host.defer(() => cluster.setReady(true)));
  }),
  yieldRole: inside((fleet, app) =>
    fleet.dice
      .pick([...app.roles.values()])
      ?.stepDown()
      .catch(app.tolerate),
  ),
  redeclare: inside((fleet, app) => {
    const { dice, plan } = fleet;
    const chosen = dice.pick([...plan.jobs, ...plan.roles]);
    const handles = chosen?.versions ? app.jobs : app.roles;
    const handle = handles.get(chosen?.name);
    if (!handles.delete(chosen?.name)) return;
    handle.stop().catch(app.tolerate);
    const again = inside(() => (chosen.versions ? app.schedule(chosen) : app.campaign(chosen)));
    fleet.undoIn(dice.pick([0, spell(fleet)]), () => again(fleet, app));
  }),
};

/** Each takes an Admin and the names of a role, a job and a node. */
export const COMMANDS = {
  rebalance: (admin, { timeout }) => admin.rebalance({ timeout }),
  stepDown: (admin, { role, timeout }) => admin.stepDown(role, { timeout }),
  pin: (admin, { role, node, timeout, strict }) => admin.pin(role, node, { timeout, strict }),
  unpin: (admin, { role }) => admin.unpin(role),
  drain: (admin, { node, timeout }) => admin.drain(node, { timeout }),
  undrain: (admin, { node }) => admin.undrain(node),
  trigger: (admin, { job }) => admin.trigger(job),
  backfill: (admin, { job, now }) => admin.backfill(job, { from: new Date(now - 4000), to: new Date(now) }),
  pause: (admin, { job }) => admin.pause(job),
  resume: (admin, { job }) => admin.resume(job),
  status: (admin) => admin.status(),
};

/** The commands whose effect lasts until an operator undoes it. */
export const UNDO = { pin: 'unpin', drain: 'undrain', pause: 'resume' };
