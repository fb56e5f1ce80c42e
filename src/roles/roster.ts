// The live nodes, what each stands for, and the operators' rules, at one moment. Pure.
import { compareText } from '../base/hash.js';
import type { Work } from '../session/stuck.js';
import { type Place, place } from './placement.js';
import { type Definition, drainRule, type Page, type Pin, pinRule } from './records.js';

interface Standing {
  readonly prefer: readonly string[] | undefined;
  readonly sticky: boolean;
  /** How many jobs follow this role here. */
  readonly jobs: number;
  /** False for a role that is only a job's own. */
  readonly named: boolean;
}

export interface Duties {
  /** Equal for equal duties. */
  readonly id: string;
  readonly roles: ReadonlyMap<string, Standing>;
  readonly jobs: ReadonlyMap<string, Definition>;
}

export interface Life {
  readonly session: string;
  readonly name: string;
  readonly ready: boolean;
  readonly stuck: readonly Work[];
  readonly duties: Duties;
}

export type Member = Life & Place;

/** The role that a job follows, if it follows one. */
export function roleOf(job: string, { strategy, role }: Definition): string | undefined {
  return strategy === 'leader' ? (role ?? job) : undefined;
}

function together(a: Standing, b: Standing): Standing {
  return {
    prefer: a.prefer ?? b.prefer,
    sticky: a.sticky || b.sticky,
    jobs: a.jobs + b.jobs,
    named: a.named || b.named,
  };
}

export function toDuties(id: string, pages: readonly Page[]): Duties {
  const roles = new Map<string, Standing>();
  const jobs = new Map<string, Definition>();
  for (const [{ prefer, sticky, job }, names] of pages.flat()) {
    const alone: Standing = {
      prefer,
      sticky: sticky === true,
      jobs: job ? 1 : 0,
      named: !job || job.role !== undefined,
    };
    for (const name of names) {
      if (job) jobs.set(name, job);
      const role = job ? roleOf(name, job) : name;
      if (role === undefined) continue;
      const before = roles.get(role);
      roles.set(role, before ? together(before, alone) : alone);
    }
  }
  return { id, roles, jobs };
}

export class Roster {
  /** Oldest first. */
  readonly members: readonly Member[];
  readonly rules: ReadonlyMap<string, Pin>;
  /** Differs when placement may. Nodes that only take locks do not count. */
  readonly signature: string;
  /** The distinct duties, newest first. */
  readonly duties: readonly Duties[];
  readonly #bySession: ReadonlyMap<string, Member>;
  readonly #lists = new Map<string, readonly Member[]>();
  #placement: Map<string, Member> | undefined;
  #others: [session: string, roster: Roster] | undefined;

  constructor(lives: readonly Life[], rules: ReadonlyMap<string, Pin>) {
    const ranks = new Map<string, number>();
    this.members = lives
      .toSorted((a, b) => compareText(a.session, b.session))
      .map((life) => {
        const rank = ranks.get(life.name) ?? 0;
        if (life.duties.roles.size > 0) ranks.set(life.name, rank + 1);
        return { ...life, id: rank === 0 ? life.name : `${life.name}\0${rank}` };
      });
    this.rules = rules;
    this.duties = [...new Set(this.members.map(({ duties }) => duties).reverse())];
    this.#bySession = new Map(this.members.map((member) => [member.session, member]));
    const working = this.members.filter(({ duties }) => duties.id !== '');
    this.signature = JSON.stringify([
      working.map(({ session, ready, duties }) => [session, ready, duties.id]),
      [...rules].sort(([a], [b]) => compareText(a, b)),
    ]);
  }

  member(session: string | undefined): Member | undefined {
    return session === undefined ? undefined : this.#bySession.get(session);
  }

  pin(role: string): Pin | undefined {
    return this.rules.size === 0 ? undefined : this.rules.get(pinRule(role));
  }

  isDrained(node: string): boolean {
    return this.rules.size > 0 && this.rules.has(drainRule(node));
  }

  /** Whether the rules let a node of this name lead the role. */
  allows(role: string, node: string): boolean {
    const pin = this.pin(role);
    return !this.isDrained(node) && (!pin?.strict || pin.node === node);
  }

  /** Those who stand for a role, eligible or not. */
  candidates(role: string): readonly Member[] {
    return this.#having(
      'all',
      (duties) => duties.roles.has(role),
      () => true,
    );
  }

  isEligible(role: string, member: Member | undefined): member is Member {
    return member?.ready === true && member.duties.roles.has(role) && this.allows(role, member.name);
  }

  /** Where nodes disagree, the newest is heard. */
  standing(role: string): Standing | undefined {
    return this.duties.find(({ roles }) => roles.has(role))?.roles.get(role);
  }

  roleNames(): Set<string> {
    return new Set(this.duties.flatMap(({ roles }) => [...roles.keys()]));
  }

  /** How live nodes define a job, newest first. */
  definitions(job: string): Definition[] {
    return this.duties.flatMap(({ jobs }) => jobs.get(job) ?? []);
  }

  oldestWith(job: string): Member | undefined {
    return this.#having(
      'all',
      ({ jobs }) => jobs.has(job),
      () => true,
    )[0];
  }

  preferred(role: string): Member | undefined {
    this.#placement ??= place([...this.roleNames()].map((name) => ({ role: name, candidates: this.#choice(name) })));
    return this.#placement.get(role);
  }

  /** The roster as it would be if that session left. */
  without(session: string): Roster {
    if (this.#others?.[0] !== session) {
      const others = this.members.filter((member) => member.session !== session);
      this.#others = [session, new Roster(others, this.rules)];
    }
    return this.#others[1];
  }

  /** Whose turn comes after that session's. Going round in one order gives each a turn before any has two. */
  turnAfter(role: string, session: string): Member | undefined {
    const eligible = this.candidates(role).filter((member) => this.isEligible(role, member));
    return eligible.find((member) => member.session > session) ?? eligible[0];
  }

  /** The nodes among which placement chooses. */
  #choice(role: string): readonly Member[] {
    const fit = (member: Member) => member.ready && !this.isDrained(member.name);
    const eligible = this.#having('fit', ({ roles }) => roles.has(role), fit);
    const pin = this.pin(role);
    for (const name of [...(pin ? [pin.node] : []), ...(this.standing(role)?.prefer ?? [])]) {
      const named = eligible.filter((member) => member.name === name);
      if (named.length > 0 || pin?.strict) return named;
    }
    if (this.duties.length === 1) return eligible;
    // A leader runs only the jobs that it declares, so a shared role is best on a node that has them all.
    const jobs = (duties: Duties) => duties.roles.get(role)?.jobs ?? -1;
    const most = Math.max(0, ...eligible.map(({ duties }) => jobs(duties)));
    return this.#having('fit', (duties) => jobs(duties) === most, fit);
  }

  /** Thousands of roles have the same few lists of candidates, so each list is made once. */
  #having(label: string, match: (duties: Duties) => boolean, keep: (member: Member) => boolean): readonly Member[] {
    let key = label;
    for (const duties of this.duties) key += match(duties) ? '1' : '0';
    const list = this.#lists.get(key) ?? this.members.filter((member) => match(member.duties) && keep(member));
    this.#lists.set(key, list);
    return list;
  }
}
