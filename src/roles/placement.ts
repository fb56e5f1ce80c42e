// Who should lead what. It depends on names alone, so that every node and the command line give the same answer.
// It decides who tries first. Only the conditional write decides who leads.
import { compareText, hash, mix } from '../base/hash.js';
import { idsOf } from './namesakes.js';

export interface Place {
  /** The node's name; for the second and later live nodes of one name, that with their rank. */
  readonly id: string;
  readonly name: string;
}

/** A node under the id that it has in one spread. */
type Alias<P> = Place & { readonly node: P };

export interface Demand<P extends Place> {
  readonly role: string;
  /** Roles that are given the same array are spread evenly over it. */
  readonly candidates: readonly P[];
}

interface Ranked {
  readonly role: string;
  readonly seed: number;
}

const score = (role: Ranked, node: number) => mix(role.seed ^ node);
const rank = (role: string): Ranked => ({ role, seed: hash(role) });
const bySeed = (a: Ranked, b: Ranked) => a.seed - b.seed || compareText(a.role, b.role);
const seedsOf = <P extends Place>(candidates: readonly P[]) => new Map(candidates.map((c) => [c, hash(c.id)]));

/**
 * Rendezvous hashing with bounded loads. Each role in turn goes to the node that it scores best on among those with
 * room. `bounds` gives the least and the most roles that a node may end with.
 */
function spread<P extends Place>(roles: readonly Ranked[], nodes: readonly P[], bounds: (node: P) => [number, number]) {
  const bins = nodes.map((node) => {
    const [least, most] = bounds(node);
    return { node, seed: hash(node.id), least, most, count: 0 };
  });
  // This many roles are left once every node has its least.
  let spare = bins.reduce((left, { least }) => left - least, roles.length);
  return roles.map((role): [string, P] => {
    const bin = best(bins, ({ seed, least, most, count }) =>
      count < (spare > 0 ? most : least) ? score(role, seed) : -1,
    );
    if (bin.count++ >= bin.least) spare--;
    return [role.role, bin.node];
  });
}

/**
 * Roles with the same candidates ("like roles") end within one of each other on every candidate, and a node that comes
 * back under its name gets the same roles back.
 */
export function place<P extends Place>(demands: Iterable<Demand<P>>): Map<string, P> {
  const placed = new Map<string, P>();
  const load = new Map<P, number>();
  const loadOf = (node: P) => load.get(node) ?? 0;
  for (const { candidates, roles } of groupAlike(demands)) {
    const share = Math.floor(roles.length / candidates.length);
    // What equal shares leave goes one to a node, to those with the fewest roles of other kinds.
    const cutoff = candidates.map(loadOf).sort((a, b) => a - b)[roles.length % candidates.length] as number;
    const bounds = (node: P): [number, number] => [
      loadOf(node) < cutoff ? share + 1 : share,
      loadOf(node) <= cutoff ? share + 1 : share,
    ];
    for (const [role, node] of spread(roles, candidates, bounds)) {
      placed.set(role, node);
      load.set(node, loadOf(node) + 1);
    }
  }
  return placed;
}

/** The first release's placement, which must not change. It is as even as `place`, but a new role moves more others. */
export function placeAsReleased<P extends Place>(demands: Iterable<Demand<P>>): Map<string, P> {
  const placed = new Map<string, P>();
  const load = new Map<P, number>();
  const give = ({ role }: Ranked, node: P) => {
    placed.set(role, node);
    load.set(node, (load.get(node) ?? 0) + 1);
  };
  for (const { candidates, roles } of groupAlike(demands)) {
    const seeds = seedsOf(candidates);
    const scoreOn = (role: Ranked, node: P) => score(role, seeds.get(node) as number);
    // In each round, every role asks its best node that has room, and a node takes its best askers.
    const room = new Map(candidates.map((node) => [node, Math.floor(roles.length / candidates.length)]));
    let left = roles;
    for (let open = candidates.filter((c) => room.get(c)); open.length > 0; open = open.filter((c) => room.get(c))) {
      const asks = left.map((role) => {
        const node = best(open, (option) => scoreOn(role, option));
        return { role, node, score: scoreOn(role, node) };
      });
      left = [];
      for (const { role, node } of asks.sort((a, b) => b.score - a.score)) {
        const free = room.get(node) as number;
        if (free === 0) left.push(role);
        else give(role, node);
        room.set(node, Math.max(0, free - 1));
      }
    }
    let open = candidates;
    for (const role of left) {
      const node = best(open, (option) => scoreOn(role, option) - (load.get(option) ?? 0) * 2 ** 32);
      give(role, node);
      open = open.filter((other) => other !== node);
    }
  }
  return placed;
}

/** A node's count of jobs may differ from the average by this share of it, rounded down. */
const SLACK = 0.1;

/**
 * Jobs that have the same candidates. Each goes to the node that it scores best on, unless that would leave a node too
 * far from the average. Among many jobs it never does, so adding one costs nothing and moves no other.
 */
export class JobSpread<P extends Place> {
  readonly candidates: readonly P[];
  readonly #seeds: Map<Alias<P>, number>;
  readonly #firstChoices = new Map<string, Alias<P>>();
  readonly #counts = new Map<Alias<P>, number>();
  #displaced = new Map<string, Alias<P>>();

  constructor(candidates: readonly P[], idOf = ({ id }: P) => id) {
    this.candidates = candidates;
    const places = candidates.map((node) => ({ id: idOf(node), name: node.name, node }));
    this.#seeds = seedsOf(places.sort((a, b) => compareText(a.id, b.id)));
  }

  get size(): number {
    return this.#firstChoices.size;
  }

  nodeOf(job: string): P | undefined {
    return (this.#displaced.get(job) ?? this.#firstChoices.get(job))?.node;
  }

  add(job: string): void {
    const ranked = rank(job);
    let first!: Alias<P>;
    let most = -1;
    this.#seeds.forEach((seed, candidate) => {
      if (score(ranked, seed) > most) [first, most] = [candidate, score(ranked, seed)];
    });
    this.#firstChoices.set(job, first);
    this.#counts.set(first, (this.#counts.get(first) ?? 0) + 1);
  }

  delete(job: string): void {
    const first = this.#firstChoices.get(job) as Alias<P>;
    this.#firstChoices.delete(job);
    this.#counts.set(first, (this.#counts.get(first) as number) - 1);
  }

  /** Call after changes. Returns the jobs that have been displaced, or are no longer. */
  balance(): string[] {
    const average = this.size / this.candidates.length;
    const least = Math.floor(average) - Math.floor(average * SLACK);
    const most = Math.ceil(average) + Math.floor(average * SLACK);
    const before = this.#displaced;
    const displaced = new Map<string, Alias<P>>();
    const places = [...this.#seeds.keys()];
    if (places.map((c) => this.#counts.get(c) ?? 0).some((count) => count < least || count > most)) {
      const jobs = [...this.#firstChoices.keys()].map(rank).sort(bySeed);
      for (const [job, node] of spread(jobs, places, () => [least, most])) {
        if (node !== this.#firstChoices.get(job)) displaced.set(job, node);
      }
    }
    this.#displaced = displaced;
    return [...before.keys(), ...displaced.keys()].filter((job) => before.get(job) !== displaced.get(job));
  }
}

/** The shards of one set that have the same candidates. They are placed apart from all else, so they disturb nothing. */
export class ShardSpread<P extends Place> {
  readonly candidates: readonly P[];
  /** By the ids that they have among themselves, which do not depend on what else any node declares. */
  readonly #places: readonly Alias<P>[];
  readonly #shards = new Set<string>();
  #placed = new Map<string, { readonly node: P }>();

  /** `candidates` is oldest first. */
  constructor(candidates: readonly P[]) {
    this.candidates = candidates;
    this.#places = [...idsOf(candidates)].map(([node, id]) => ({ id, name: node.name, node }));
  }

  get size(): number {
    return this.#shards.size;
  }

  nodeOf(shard: string): P | undefined {
    return this.#placed.get(shard)?.node;
  }

  add(shard: string): void {
    this.#shards.add(shard);
  }

  delete(shard: string): void {
    this.#shards.delete(shard);
  }

  /** Call after changes. Returns the shards that have moved. */
  balance(): string[] {
    const before = this.#placed;
    this.#placed = place([...this.#shards].map((role) => ({ role, candidates: this.#places })));
    return [...this.#shards].filter((shard) => before.get(shard) !== this.#placed.get(shard));
  }
}

function best<P>(options: readonly P[], value: (option: P) => number): P {
  let winner = options[0] as P;
  let most = Number.NEGATIVE_INFINITY;
  for (const option of options) {
    const worth = value(option);
    if (worth <= most) continue;
    winner = option;
    most = worth;
  }
  return winner;
}

/** In an order that does not depend on the input's, with the least choice first. */
function groupAlike<P extends Place>(demands: Iterable<Demand<P>>) {
  type Group = { key: string; candidates: P[]; roles: Ranked[] };
  const byKey = new Map<string, Group>();
  const byArray = new Map<readonly P[], Group>();
  for (const { role, candidates } of demands) {
    if (candidates.length === 0) continue;
    let group = byArray.get(candidates);
    if (!group) {
      const sorted = candidates.toSorted((a, b) => compareText(a.id, b.id));
      const key = JSON.stringify(sorted.map(({ id }) => id));
      group = byKey.get(key) ?? { key, candidates: sorted, roles: [] };
      byKey.set(key, group);
      byArray.set(candidates, group);
    }
    group.roles.push(rank(role));
  }
  const groups = [...byKey.values()];
  for (const { roles } of groups) roles.sort(bySeed);
  return groups.sort((a, b) => a.candidates.length - b.candidates.length || compareText(a.key, b.key));
}
