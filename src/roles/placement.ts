// Who should lead what. It depends on names alone, so that every node and the command line give the same answer.
// It decides who tries first. Only the conditional write decides who leads.
import { compareText, hash, mix } from '../base/hash.js';
import { NONE } from '../base/lists.js';
import { idsOf } from './namesakes.js';

export interface Place {
  /** Unique among the nodes. Only the first release's placement depends on what it is. */
  readonly id: string;
  readonly name: string;
}

export interface Demand<P extends Place> {
  readonly role: string;
  /** Nodes of one name are listed oldest first. */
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

/** A node's count of like jobs may differ from the average by this share of it, rounded down. */
export const JOB_SLACK = 0.1;

interface Bin<P> {
  readonly node: P;
  readonly seed: number;
  /** How many roles score best on this node. */
  asked: number;
  /** How many roles it has been given. */
  count: number;
  least: number;
  most: number;
  /** Its node's, in the latest `balance`. */
  load: Load;
}

/** What one node gets from all the spreads that are balanced together. */
interface Load {
  /** The sum of its equal shares. */
  shares: number;
  /** How many of the roles that equal shares leave over it has been given so far. */
  extras: number;
  /** How many of those it would get on average, if they were placed at random. */
  expectedExtras: number;
}

const noLoad = (): Load => ({ shares: 0, extras: 0, expectedExtras: 0 });

/**
 * Roles that have the same candidates ("like roles"), placed by rendezvous hashing with bounded loads. Each goes to the
 * node that it scores best on, unless that would leave a node too far from an equal share. With slack and many roles it
 * never does, so adding one costs nothing and moves no other.
 */
export class Spread<P extends Place> {
  readonly candidates: readonly P[];
  readonly #slack: number;
  readonly #ids: string;
  readonly #bins: readonly Bin<P>[];
  readonly #firstChoices = new Map<string, Bin<P>>();
  #displaced = new Map<string, Bin<P>>();
  #changed = false;
  #leastName: string | undefined;

  constructor(candidates: readonly P[], slack = 0) {
    this.candidates = candidates;
    this.#slack = slack;
    // Nodes of one name are ranked among these candidates only, so a process that has other work shifts nothing here.
    const ids = [...idsOf(candidates)].sort(([, a], [, b]) => compareText(a, b));
    this.#ids = JSON.stringify(ids.map(([, id]) => id));
    this.#bins = ids.map(([node, id]) => ({
      node,
      seed: hash(id),
      asked: 0,
      count: 0,
      least: 0,
      most: 0,
      load: noLoad(),
    }));
  }

  /**
   * Places the roles of all these spreads, and returns those that have moved. Each spread gives its candidates equal
   * shares. What is left over goes one to a node, to those that have the fewest roles from all the spreads.
   * The cost is one step for each candidate of each spread: a spread's roles are visited only if it or its bounds changed.
   */
  static balance<P extends Place>(all: Iterable<Spread<P>>): string[] {
    // The order must depend on names alone. Those with the least choice go first.
    const spreads = [...all].sort(
      (a, b) => a.#bins.length - b.#bins.length || compareText(a.#ids, b.#ids) || compareText(a.#first, b.#first),
    );
    const loads = new Map<P, Load>();
    for (const spread of spreads) {
      const [share, expectedExtras] = [Math.floor(spread.#average), spread.dependsOnOthers ? spread.#average % 1 : 0];
      for (const bin of spread.#bins) {
        const known = loads.get(bin.node);
        bin.load = known ?? noLoad();
        if (!known) loads.set(bin.node, bin.load);
        bin.load.shares += share;
        bin.load.expectedExtras += expectedExtras;
      }
    }
    return spreads.flatMap((spread) => spread.#place());
  }

  get size(): number {
    return this.#firstChoices.size;
  }

  /** Whether the loads that other spreads put on its candidates can move its roles. */
  get dependsOnOthers(): boolean {
    return this.#leeway === 0;
  }

  /** After `add` or `delete`, this is right only once `balance` has been called. */
  nodeOf(role: string): P | undefined {
    return (this.#displaced.get(role) ?? this.#firstChoices.get(role))?.node;
  }

  add(role: string): void {
    const ranked = rank(role);
    const first = best(this.#bins, ({ seed }) => score(ranked, seed));
    this.#firstChoices.set(role, first);
    first.asked++;
    this.#leastName = undefined;
    this.#changed = true;
  }

  delete(role: string): void {
    (this.#firstChoices.get(role) as Bin<P>).asked--;
    this.#firstChoices.delete(role);
    this.#leastName = undefined;
    this.#changed = true;
  }

  get #average(): number {
    return this.size / this.#bins.length;
  }

  get #leeway(): number {
    return Math.floor(this.#average * this.#slack);
  }

  /** The least of the roles' names. It orders spreads whose candidates are different nodes of the same names. */
  get #first(): string {
    this.#leastName ??= this.#leeway > 0 ? '' : ([...this.#firstChoices.keys()].sort(compareText)[0] ?? '');
    return this.#leastName;
  }

  /** Sets each node's bounds from the loads so far, and adds to those. Returns the roles that moved. */
  #place(): readonly string[] {
    const [bins, share, leeway] = [this.#bins, Math.floor(this.#average), this.#leeway];
    // A large spread is even enough by itself. It ignores the others, or a change to any could move its roles.
    if (leeway > 0) {
      for (const bin of bins) this.#bound(bin, share - leeway, Math.ceil(this.#average) + leeway);
      return this.#fit();
    }
    // Nodes that are well short of what they can all expect count as equally free. If each role went to the very
    // emptiest node, one more role would change the choice of many that come after it.
    const free =
      bins.reduce((low, { load }) => Math.min(low, load.shares + Math.floor(load.expectedExtras)), Infinity) - 2;
    const levels = bins.map(({ load }) => Math.max(free, load.shares + load.extras));
    const cutoff = levels.toSorted((a, b) => a - b)[this.size % bins.length] as number;
    bins.forEach((bin, index) => {
      const level = levels[index] as number;
      this.#bound(bin, level < cutoff ? share + 1 : share, level <= cutoff ? share + 1 : share);
    });
    const moved = this.#fit();
    for (const { load, count } of bins) load.extras += count - share;
    return moved;
  }

  #bound(bin: Bin<P>, least: number, most: number): void {
    this.#changed ||= least !== bin.least || most !== bin.most;
    bin.least = least;
    bin.most = most;
  }

  /** Gives each node between the least and the most roles that its bin allows. Returns those that moved. */
  #fit(): readonly string[] {
    if (!this.#changed) return NONE;
    const [before, displaced] = [this.#displaced, new Map<string, Bin<P>>()];
    const fits = this.#bins.every(({ asked, least, most }) => asked >= least && asked <= most);
    for (const bin of this.#bins) bin.count = fits ? bin.asked : 0;
    // This many roles are left once every node has its least.
    let spare = this.#bins.reduce((left, { least }) => left - least, this.size);
    for (const ranked of fits ? NONE : [...this.#firstChoices.keys()].map(rank).sort(bySeed)) {
      const bin = best(this.#bins, ({ seed, least, most, count }) =>
        count < (spare > 0 ? most : least) ? score(ranked, seed) : -1,
      );
      if (bin.count++ >= bin.least) spare--;
      if (bin !== this.#firstChoices.get(ranked.role)) displaced.set(ranked.role, bin);
    }
    [this.#displaced, this.#changed] = [displaced, false];
    return [...before.keys(), ...displaced.keys()].filter((role) => before.get(role) !== displaced.get(role));
  }
}

/** Places roles from scratch. Like roles end within one of each other on every candidate. */
export function place<P extends Place>(demands: Iterable<Demand<P>>): Map<string, P> {
  const groups = groupAlike(demands).map(({ given, roles }) => ({ spread: new Spread(given), roles }));
  for (const { spread, roles } of groups) for (const { role } of roles) spread.add(role);
  Spread.balance(groups.map(({ spread }) => spread));
  return new Map(groups.flatMap(({ spread, roles }) => roles.map(({ role }) => [role, spread.nodeOf(role) as P])));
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
  type Group = { key: string; given: readonly P[]; candidates: P[]; roles: Ranked[] };
  const byKey = new Map<string, Group>();
  const byArray = new Map<readonly P[], Group>();
  for (const { role, candidates } of demands) {
    if (candidates.length === 0) continue;
    let group = byArray.get(candidates);
    if (!group) {
      const sorted = candidates.toSorted((a, b) => compareText(a.id, b.id));
      const key = JSON.stringify(sorted.map(({ id }) => id));
      group = byKey.get(key) ?? { key, given: candidates, candidates: sorted, roles: [] };
      byKey.set(key, group);
      byArray.set(candidates, group);
    }
    group.roles.push(rank(role));
  }
  const groups = [...byKey.values()];
  for (const { roles } of groups) roles.sort(bySeed);
  return groups.sort((a, b) => a.candidates.length - b.candidates.length || compareText(a.key, b.key));
}
