// The memory store, behind a link that does all that the store contract allows.
import { EPOCH_MS } from './world.js';

const CALLS = ['now', 'openSession', 'renewSession', 'closeSession', 'listSessions', 'declareDead'];
CALLS.push(
  'get',
  'list',
  'poll',
  'announce',
  'announcedBetween',
  'listTimers',
  'dueTimers',
  'countTimers',
  'timerSets',
);
export const INJECTED = 'injected fault';

/** What can become of a call, other than a prompt answer. */
export const MISHAPS = ['slow', 'refused', 'request-lost', 'reply-lost', 'reset', 'late'];

export class Network {
  /** The share of calls, and of writes, that meet a mishap, and the share of hints, or of announced keys, that are lost. */
  weather = { calls: 0, writes: 0, hints: 0, mishaps: MISHAPS };
  /** For a scripted run, in place of the weather: gives a call's mishap, or a delay for its answer. */
  intercept = undefined;
  /** When the last mishap so far will be over. */
  quietAt = 0;
  stepMs = 0;

  constructor(world, product, options) {
    this.world = world;
    this.options = options;
    this.product = product;
    this.server = new product.MemoryServer(
      () => this.storeNow(),
      (callback) => callback(),
    );
  }

  storeNow() {
    return EPOCH_MS + this.world.now + this.stepMs;
  }

  /** Each release knows only its own class of errors. */
  provider(host, { SoloistError }) {
    const unreachable = () => new SoloistError('SOLOIST_UNREACHABLE', `An ${INJECTED}.`, '');
    const released = SoloistError !== this.product.SoloistError;
    const open = (options) => this.#open(host, { ...options, unreachable, released });
    return { kind: 'simulated', runtime: host, open };
  }

  async #open(host, options) {
    const { hints, maxBatch } = this.options;
    const real = await this.server.open(options);
    const call = (name, first, second) => this.#call(host, options, name, first, () => real[name](first, second));
    const store = { ...real, maxBatch, hint: undefined, watch: undefined };
    for (const name of CALLS) store[name] = (first, second) => call(name, first, second);
    store.write = (writes) => {
      const send = (part) => call('write', part).catch((error) => part.map(() => ({ status: 'unknown', error })));
      // Writes are independent, so those of one batch may fare differently.
      if (writes.length === 1 || this.world.dice.chance(0.7)) return send(writes);
      return Promise.all(writes.map((write) => send([write]))).then((outcomes) => outcomes.flat());
    };
    if (hints) {
      store.hint = (keys) => call('hint', keys);
      store.watch = (listener) => real.watch((hint) => this.#hint(host, listener, hints === 'vague' ? {} : hint));
    } else {
      // The release moves the counter and keeps no keys, and nor does a list that is too long.
      const unlisted = () => options.released || this.world.dice.chance(this.weather.hints);
      store.announce = (keys) => call('announce', unlisted() ? [] : keys);
    }
    return store;
  }

  #latency() {
    return this.world.dice.between(0.1, this.options.latencyMs);
  }

  #hint(host, listener, hint) {
    const { world, weather } = this;
    const deliver = (delayMs) => world.after(delayMs, () => listener(hint), host);
    if (host.dead || host.cut) return;
    if (!world.dice.chance(weather.hints)) deliver(this.#latency());
    if (world.dice.chance(weather.hints / 4)) deliver(world.dice.between(0, this.options.ttlMs));
  }

  #mishap(host, name, argument) {
    const { dice } = this.world;
    const { calls, writes, mishaps } = this.weather;
    if (this.intercept) return this.intercept(host, name, argument);
    if (host.cut) return dice.pick(host.cut);
    return dice.chance(name === 'write' ? writes : calls) ? dice.pick(mishaps) : undefined;
  }

  #call(host, { timeoutMs, unreachable }, name, argument, perform) {
    const { world } = this;
    const { dice } = world;
    const mishap = this.#mishap(host, name, argument);
    let thereMs = this.#latency();
    let backMs = this.#latency();
    let failMs = Infinity;
    if (typeof mishap === 'number') backMs += mishap;
    else if (mishap) {
      const long = () => dice.next() ** 2 * 2 * this.options.ttlMs;
      if (mishap === 'refused' || mishap === 'request-lost') thereMs = Infinity;
      else if (mishap === 'reply-lost') backMs = Infinity;
      else if (mishap === 'late' || (mishap === 'slow' && dice.chance(0.5))) thereMs += long();
      else if (mishap === 'slow') backMs += long();
      if (mishap === 'refused' || mishap === 'late') failMs = this.#latency();
      else if (mishap === 'reset') failMs = thereMs + backMs;
      else if (thereMs + backMs > timeoutMs) failMs = timeoutMs;
      const moments = [thereMs, failMs, Math.min(failMs, thereMs + backMs)].filter(Number.isFinite);
      this.quietAt = Math.max(this.quietAt, world.now + Math.max(...moments));
      if (this.options.trace) world.record('mishap', host.id, { call: name, mishap, thereMs, failMs });
    }
    return new Promise((resolve, reject) => {
      const fail = () => reject(unreachable());
      const answer = (result) => {
        if (name === 'openSession' || name === 'renewSession') host.renewedAt = world.now;
        if (this.options.trace && !['poll', 'now'].includes(name)) {
          world.record('store', host.id, { call: name, argument, result });
        }
        if (failMs === Infinity) world.after(backMs, () => resolve(result), host);
      };
      // A request that has left lands even if its sender is frozen or dead by then.
      if (thereMs < Infinity) world.after(thereMs, () => void perform().then(answer));
      if (failMs < Infinity) world.after(failMs, fail, host);
    });
  }
}
