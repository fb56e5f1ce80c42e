// The processes of one run, its operator, and the eye that sees every hold at once.
import { App } from './app.js';
import { COMMANDS, FAULTS, UNDO } from './faults.js';
import { Network } from './network.js';
import { Host } from './world.js';

export class Fleet {
  apps = [];
  /** Faults have stopped, and work is brief. */
  calm = false;
  version = 0;
  violations = [];
  /** How far the store's clock has been stepped back in all. */
  setBackMs = 0;
  #holds = new Set();
  #undos = new Set();
  #orders = [];
  #commands = [];
  #lives = 0;

  constructor(world, product, plan, trace) {
    this.world = world;
    this.dice = world.dice;
    this.product = product;
    this.plan = plan;
    this.network = new Network(world, product, { ...plan.network, trace });
    this.operator = new Host(world, 'operator');
  }

  fail(check, problem) {
    this.violations.push({ check, message: `at ${this.world.now.toFixed(1)}: ${problem}` });
  }

  spawn(name) {
    return new App(this, name, `${name}.${++this.#lives}`);
  }

  launch(name, delayMs = 0) {
    const app = this.spawn(name);
    app.host.setTimer(delayMs, () => void app.start());
    this.apps.push(app);
    return app;
  }

  replace(app) {
    if (!this.apps.includes(app)) return;
    this.apps.splice(this.apps.indexOf(app), 1);
    this.launch(app.name);
  }

  async admin() {
    this.client ??= await this.product.connectAdmin({ store: this.network.provider(this.operator) });
    return this.client;
  }

  stepStoreClock(stepMs) {
    this.network.stepMs += stepMs;
    this.setBackMs += Math.max(0, -stepMs);
  }

  inflict(fault) {
    const { dice, plan, world } = this;
    const app = dice.pick(this.apps);
    if (app.host.dead) return;
    if (fault in FAULTS) {
      world.record('fault', app.host.id, { fault });
      FAULTS[fault](this, app);
      return;
    }
    const seats = plan.jobs.map(({ name, versions }) => versions[0].role ?? name);
    const target = {
      role: dice.pick([...plan.roles.map(({ name }) => name), ...seats]) ?? 'none',
      job: dice.pick(plan.jobs)?.name ?? 'none',
      node: app.name,
      strict: dice.chance(0.5),
      timeout: 200,
      now: this.network.storeNow(),
    };
    if (fault in UNDO) this.#orders.push([UNDO[fault], target]);
    this.#commands.push(this.#command(fault, target));
  }

  async #command(command, target) {
    this.world.record('command', 'operator', { command, ...target });
    try {
      await COMMANDS[command](await this.admin(), target);
    } catch (error) {
      if (!error.code?.startsWith('SOLOIST_')) this.fail('error', `${command}: ${error}`);
    }
  }

  /** Ends a fault after a while, or when the storm does. */
  undoIn(delayMs, undo) {
    const once = () => this.#undos.delete(once) && undo();
    this.#undos.add(once);
    this.world.after(this.calm ? 0 : delayMs, once);
  }

  /** Ends every fault, and resolves when the last has played out and the operator has withdrawn every order. */
  async heal() {
    const { world, network } = this;
    this.calm = true;
    network.weather = { calls: 0, writes: 0, hints: 0 };
    for (const undo of this.#undos) undo();
    await Promise.all(this.#commands);
    await world.sleep(Math.max(1, network.quietAt - world.now));
    for (const [command, target] of this.#orders) await this.#command(command, target);
    world.record('calm', 'operator');
  }

  /** Two holds can only begin to overlap when one of them begins, so a look at that instant misses nothing. */
  watch(hold) {
    this.#see(hold);
    this.look();
    this.#holds.add(hold);
  }

  unwatch(hold) {
    this.#holds.delete(hold);
  }

  look() {
    for (const hold of this.#holds) this.#see(hold);
  }

  /** Frozen processes are asked too: the answer is what their next statement would be told. */
  #see(hold) {
    const { app, type, name, term, limited } = hold;
    const { dead, frozen, thawedAt } = app.host;
    if (dead) this.#holds.delete(hold);
    // A term that is being handed over is no longer `valid`, but must still be the only one.
    else if (term.valid || term.remainingMs > 0) {
      app.record(type, { [type === 'held' ? 'name' : 'job']: name, token: term.token });
    } else if (!term.signal.aborted && !frozen && !limited && thawedAt < this.world.now) {
      this.fail('signal', `${app.host.id} is past its deadline for ${name}, and its signal has not aborted`);
    }
  }
}
