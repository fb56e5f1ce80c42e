// Who should lead what: one pure function, so that every node and the command line give the same answer.
// It decides who tries first. Only the conditional write decides who leads.
import { compareText, hash, mix } from '../base/hash.js';

export interface Place {
  /** The node's name; for the second and later live nodes of one name, that with their rank. */
  readonly id: string;
  readonly name: string;
}

export interface Demand<P extends Place> {
  readonly role: string;
  /** Roles that are given the same array are spread evenly over it. */
  readonly candidates: readonly P[];
}

interface Ranked {
  readonly role: string;
  readonly seed: number;
}

/**
 * Rendezvous hashing with quotas. Roles with the same candidates ("like roles") end within one of each other on
 * every candidate, and a node that comes back under its name gets the same roles back.
 */
export function place<P extends Place>(demands: Iterable<Demand<P>>): Map<string, P> {
  const placed = new Map<string, P>();
  const load = new Map<string, number>();
  for (const { candidates, roles } of groupAlike(demands)) {
    const seeds = new Map(candidates.map((candidate) => [candidate, hash(candidate.id)]));
    const score = (role: Ranked, candidate: P) => mix(role.seed ^ (seeds.get(candidate) as number));
    const give = (role: Ranked, candidate: P) => {
      placed.set(role.role, candidate);
      load.set(candidate.id, (load.get(candidate.id) ?? 0) + 1);
    };

    // The floor quota. Each round, every role asks its best node that has room, and a node takes its best askers.
    const room = new Map(candidates.map((candidate) => [candidate, Math.floor(roles.length / candidates.length)]));
    let left = roles;
    for (let open = candidates.filter((c) => room.get(c)); open.length > 0; open = open.filter((c) => room.get(c))) {
      const asks = left.map((role) => {
        const candidate = best(open, (option) => score(role, option));
        return { role, candidate, score: score(role, candidate) };
      });
      left = [];
      for (const { role, candidate } of asks.sort((a, b) => b.score - a.score)) {
        const free = room.get(candidate) as number;
        if (free === 0) left.push(role);
        else give(role, candidate);
        room.set(candidate, Math.max(0, free - 1));
      }
    }

    // The rest go one to a node, to those with the fewest roles of any kind.
    let open = candidates;
    for (const role of left) {
      const candidate = best(open, (option) => score(role, option) - (load.get(option.id) ?? 0) * 2 ** 32);
      give(role, candidate);
      open = open.filter((other) => other !== candidate);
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
    group.roles.push({ role, seed: hash(role) });
  }
  const groups = [...byKey.values()];
  for (const { roles } of groups) roles.sort((a, b) => a.seed - b.seed || compareText(a.role, b.role));
  return groups.sort((a, b) => a.candidates.length - b.candidates.length || compareText(a.key, b.key));
}
