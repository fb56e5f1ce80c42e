// One fault run: start five nodes, harm them, stop harming them, see them heal, and leave the history in a folder.
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connectAdmin } from '../../dist/index.js';
import { fromUrl } from '../../dist/stores/from-url.js';
import { until } from '../servers/process.js';
import { now } from './clock.js';
import { FAULTS } from './faults.js';
import { createMember, Resource } from './fleet.js';
import { jobsAt, ROLES, SHARDS } from './workload.js';

const NODES = 5;
/** In a soak these live from start to end, so that a leak in them would show. */
const SURVIVORS = 2;
const KINDS = ['meta', 'members', 'pages', 'rules', 'roles', 'locks', 'jobs', 'history'];
const HEAL_LIMIT_MS = 180_000;

/** Returns a function that gives all the events so far. Each call parses only what is new. */
function followEvents(folder) {
  const offsets = new Map();
  const events = [];
  return () => {
    for (const name of readdirSync(folder).filter((each) => each.endsWith('.jsonl'))) {
      const bytes = readFileSync(join(folder, name));
      // What follows the last newline is still being written.
      const end = bytes.lastIndexOf('\n') + 1;
      const lines = bytes.toString('utf8', offsets.get(name) ?? 0, end).split('\n');
      for (const line of lines.slice(0, -1)) events.push(JSON.parse(line));
      offsets.set(name, end);
    }
    return events;
  };
}

export const readEvents = (folder) => followEvents(folder)().sort((a, b) => a.at - b.at);

function seeded(seed) {
  let state = (Math.imul(seed, 0x9e3779b1) >>> 1) % 2_147_483_646 || 1;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

/** Deals the faults from a shuffled deck, so that each comes up. They overlap. With no duration, one deck is dealt. */
async function injectFaults({ server, members, record }, { seed, durationMs, gapMs, ttlMs, soak, spared = 0 }) {
  const random = seeded(seed);
  const pick = (items) => items[Math.floor(random() * items.length)];
  const names = Object.keys(FAULTS).filter((name) => !FAULTS[name].suits || FAULTS[name].suits(server));
  const mortals = members.slice(soak ? SURVIVORS : spared);
  const shared = { store: { busy: false }, fleet: { busy: false } };
  const endsAt = now() + (durationMs ?? Infinity);
  const going = [];
  let failure;
  for (let deck = [...names], first = true; now() < endsAt && !failure; ) {
    const name = pick(deck);
    const { on, among, inject } = FAULTS[name];
    const target = shared[on] ?? pick(among?.({ members, mortals }) ?? members);
    // The first of each kind outlasts a session. Later ones may end on either side of its deadline.
    const ms = Math.round(ttlMs * (first ? 1.4 : 0.3 + 1.9 * random()));
    const isReady = () => failure || (!target.busy && target.ready !== false);
    await until(isReady, `the ${on} to be ready for a fault`, 600_000);
    if (failure || now() >= endsAt) break;
    target.busy = true;
    record('fault', { name, life: target.life, ms });
    const injected = inject({ server, member: target, mortals, ms, pick });
    const failed = (cause) => {
      record('crash', { message: `the ${name} fault failed: ${cause.stack}` });
      failure ??= new Error(`The ${name} fault failed`, { cause });
    };
    going.push(injected.catch(failed).then(() => Object.assign(target, { busy: false })));
    deck = deck.filter((other) => other !== name);
    if (deck.length === 0 && durationMs === undefined) break;
    if (deck.length === 0) [deck, first] = [[...names], false];
    await sleep(Math.max(0, Math.min(gapMs * (0.2 + 1.6 * random()), endsAt - now())));
  }
  await Promise.all(going);
  // That fault was not undone, so a wait for the fleet to heal would only hide its cause.
  if (failure) throw failure;
}

const formOf = ({ permits, shared }) => (permits ? 'holder of a permit' : shared ? 'reader' : 'writer');

/**
 * What has not happened since `since`: each role led, each job run for a later tick, each node given the lock,
 * and served in each way that it shares one.
 */
function stillOwed(events, { members, jobs, roles, since, epochMs }) {
  const starts = events.filter(({ type }) => type === 'start');
  const seenSince = events.filter(({ type, at, until }) => type === 'held' && at > since && until > at);
  const held = new Set(seenSince.map(({ life, hold }) => `${life}/${hold}`));
  const recent = starts.filter(({ life, hold }) => held.has(`${life}/${hold}`));
  return [
    ...roles.filter((role) => !recent.some(({ name }) => name === role)),
    ...jobs.filter((job) => !recent.some(({ name, tick }) => name === job && tick > since + epochMs)),
    ...members.map(({ life }) => life).filter((life) => !recent.some((e) => e.life === life && e.name === 'queued')),
    ...members.flatMap(({ life }) => {
      const asks = events.find((event) => event.life === life && event.type === 'shares')?.as ?? [];
      const had = recent.filter((event) => event.life === life).map(({ took }) => took && formOf(took));
      return asks.filter((form) => !had.includes(form)).map((form) => `${life} as a ${form}`);
    }),
  ];
}

async function storeSize(url) {
  const store = await fromUrl(url).open({ cluster: 'chaos', timeoutMs: 5000, create: false, warn() {} });
  try {
    const records = (await Promise.all(KINDS.map((kind) => store.list(kind)))).flat();
    const storeBytes = records.reduce((sum, { key, value }) => sum + Buffer.byteLength(key + value), 0);
    return { records: records.length, storeBytes, sessions: (await store.listSessions()).length };
  } finally {
    await store.close();
  }
}

/**
 * `options.nodes` has each first process's own settings. `disturb` stands in for the faults, and then the nodes get no
 * relay and no false clock.
 */
export async function runChaos(server, folder, options, disturb) {
  const { ttlMs, beatMs, rebalanceMs, moreJobs, soak, nodes = Array(NODES).fill({}) } = options;
  const record = (type, fields) =>
    appendFileSync(join(folder, 'run.jsonl'), `${JSON.stringify({ type, at: now(), ...fields })}\n`);
  const resource = new Resource();
  const settings = { ttlMs, beatMs, rebalanceMs, moreJobs, churn: soak, faults: !disturb };
  const context = { server, folder, record, resource, settings, faultless: disturb !== undefined };
  const members = [];
  const jobs = Object.keys(jobsAt(options));
  const roles = disturb ? ROLES : [...ROLES, ...SHARDS];
  const epochMs = Date.now() - now();
  const over = new AbortController();
  const eventsSoFar = followEvents(folder);
  let admin;

  // A store keeps only the newest entries, so they are copied out as the run goes.
  async function copyHistory() {
    for (const job of jobs) {
      record('history', { job, entries: await admin.history(job, { limit: 100 }) });
    }
  }

  async function observe() {
    while (await sleep(15 * beatMs, true, { signal: over.signal }).catch(() => false)) {
      if (soak) for (const member of members.slice(0, SURVIVORS)) member.send({ type: 'measure' });
      try {
        await copyHistory();
        if (soak) record('size', await storeSize(server.url));
      } catch (error) {
        // No job is found until a node has declared it.
        if (error.code !== 'SOLOIST_NOT_FOUND') record('rejected', { code: error.code, message: error.message });
      }
    }
  }

  async function healed() {
    const since = now();
    let owed = [];
    do {
      await sleep(beatMs);
      owed = stillOwed(eventsSoFar(), { members, jobs, roles, since, epochMs });
    } while (owed.length > 0 && now() < since + HEAL_LIMIT_MS);
    return { since, owed };
  }

  try {
    for (let index = 0; index < nodes.length; index++) members.push(await createMember(index, context));
    for (const member of members) member.start(nodes[member.index]);
    admin = await until(() => connectAdmin({ store: server.url, cluster: 'chaos' }), 'a node', HEAL_LIMIT_MS);
    const observing = observe();
    await until(() => members.every(({ ready }) => ready), 'every node', HEAL_LIMIT_MS);
    // Ticks are accounted for from a job's first record on.
    const { owed } = await healed();
    if (owed.length > 0) throw new Error(`Before any fault, these had not begun: ${owed.join(', ')}`);
    record('begin', { ...options, epochMs, lossy: server.lossy });
    await (disturb ?? injectFaults)({ server, members, record, healed }, options);
    const healing = await healed();
    record('healed', healing);
    over.abort();
    await observing;
    // Each job runs its ticks in order, and has started a later one, so those up to here must be in the history.
    const settledTo = Math.floor(healing.since + epochMs);
    await Promise.all(members.map((member) => member.stop()));
    await until(() => copyHistory().then(() => true), 'the history', HEAL_LIMIT_MS);
    record('finish', { settledTo, writes: resource.accepted });
  } finally {
    over.abort();
    await Promise.all(members.map((member) => member.kill().then(() => member.relay?.stop())));
    await admin?.close();
  }
}
