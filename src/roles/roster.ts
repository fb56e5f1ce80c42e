// The live nodes, what each declares, the operators' rules, and the placement that follows from them. It does no I/O.
// An update costs what it changes, and says which names it touched, so that only those are looked at again.
import { cache } from '../base/cache.js';
import { compareText } from '../base/hash.js';
import { NONE } from '../base/lists.js';
import { idsOf, superseded } from './namesakes.js';
import { JOB_SLACK, place, placeAsReleased, Spread } from './placement.js';
import {
  type Declaration,
  type Definition,
  drainRule,
  type MemberRecord,
  MOST_SHARDS,
  type Page,
  type Pin,
  pinRule,
  shardRole,
} from './records.js';

/** A live session as the store shows it. Pages with the same content are the same object, and so are declarations. */
export interface Reported extends Omit<MemberRecord, 'pages' | 'node'> {
  readonly session: string;
  readonly name: string;
  readonly pages: readonly Page[];
}

export interface Member extends Reported {
  /** What the first release places it by: its name, and its rank among all the nodes of that name that have roles. */
  id: string;
  /** How many of its declarations stand for a role, shards apart. */
  roles: number;
  /** A page for each of its sets of shards. */
  shardPages: readonly Page[];
}

/** One node's declaration of a name. */
export interface Entry {
  readonly member: Member;
  readonly declaration: Declaration;
  /** How many declarations it stands for. A node's jobs that ask the same of a shared role have one entry there. */
  readonly count: number;
}

/** The names of the jobs and roles that an update affects. Each set includes the one before it. */
export interface Changes {
  /**
   * The roles whose own candidates, pin or `prefer` list changed, and those that were displaced as a node came or went.
   * Their wait for rebalancing starts again. A role is not listed just because a declaration displaced it, or because
   * a candidate has more or fewer jobs in it.
   */
  readonly unsettled: ReadonlySet<string>;
  /** Those whose declarations, eligible nodes or preferred node may have changed. */
  readonly placed: ReadonlySet<string>;
  /** Those, and the others that have a node which has stalled or recovered. */
  readonly touched: ReadonlySet<string>;
}

/** Spreads that are evened out against each other, by their candidates' sessions. */
type Pool = Map<string, Spread<Member>>;

/** The role that a declaration stands for, if any. */
export function roleOf(name: string, { job }: Declaration): string | undefined {
  if (!job) return name;
  return job.strategy === 'leader' ? (job.role ?? name) : undefined;
}

export class Roster {
  /** Oldest first. */
  members: readonly Member[] = [];
  rules: ReadonlyMap<string, Pin> = new Map();
  #bySession = new Map<string, Member>();
  /** Each list is oldest first. */
  readonly #jobs = new Map<string, Entry[]>();
  readonly #roles = new Map<string, Entry[]>();
  /** A node of the first release is a candidate. Its placement is then used by all, or roles would go to and fro. */
  #mixed = false;
  /** The roles that every candidate follows, each with the nodes that placement chooses among. */
  readonly #followedByAll = new Map<string, readonly Member[]>();
  /** Where those go while the fleet is mixed. They are then in no spread. */
  #placedAsReleased = new Map<string, Member>();
  #placedWithout: [session: string, placed: Map<string, Member>] | undefined;
  /** Named roles, jobs' own roles and each set of shards have a pool each, so that they do not disturb one another. */
  readonly #pools = new Map<string, Pool>();
  readonly #spreadOf = new Map<string, Spread<Member>>();
  readonly #shardPages = cache<string, Page>(1000);
  #superseded: (readonly [old: Member, expiresAt: number])[] = [];
  /** By pool, until when an old session can shift each node's load. It is worked out when first asked for. */
  readonly #shiftedUntil = new Map<string, ReadonlyMap<Member, number>>();
  /**
   * The `prefer` list that each shared role on a changed page had before the current update. When a node gives a role
   * several lists, the first in its pages counts, so the list can change although no declaration does.
   */
  readonly #preferBefore = new Map<string, readonly string[] | undefined>();

  update(reported: readonly Reported[], rules = this.rules): Changes {
    const [declared, unsettled, stalls] = [new Set<string>(), new Set<string>(), new Set<string>()];
    const [before, rulesBefore, wasMixed, wereInPlay] = [this.#bySession, this.rules, this.#mixed, this.#inPlay()];
    this.#bySession = new Map();
    for (const now of reported.toSorted((a, b) => compareText(a.session, b.session))) {
      const member = before.get(now.session) ?? { ...now, id: now.name, roles: 0, pages: [], shardPages: [] };
      before.delete(now.session);
      const shardPages = (now.shards ?? NONE).map(({ name, count }) => this.#shardPage(name, count));
      this.#index(member, member.pages, now.pages, declared, unsettled);
      this.#index(member, member.shardPages, shardPages, declared, unsettled);
      const drainChanged = rules.has(drainRule(now.name)) !== rulesBefore.has(drainRule(now.name));
      if (now.ready !== member.ready || drainChanged) touchAll([...now.pages, ...shardPages], unsettled);
      if (now.stalled !== member.stalled) touchAll(now.pages, stalls);
      const { ready, stuck, pages, placesJobsApart, ttlMs, stalled, host, pid, shards } = now;
      Object.assign(member, {
        ready,
        stuck,
        pages,
        placesJobsApart,
        ttlMs,
        stalled,
        host,
        pid,
        shards,
        shardPages,
      });
      this.#bySession.set(now.session, member);
    }
    for (const gone of before.values()) this.#index(gone, [...gone.pages, ...gone.shardPages], [], declared, unsettled);
    this.members = [...this.#bySession.values()];
    this.rules = rules;
    const standing = this.members.filter(({ roles }) => roles > 0);
    this.#superseded = superseded(this.members.filter(isCandidate));
    this.#shiftedUntil.clear();
    this.#mixed = standing.some(({ placesJobsApart }) => !placesJobsApart);
    for (const [member, id] of idsOf(standing)) {
      if (this.#mixed && id !== member.id) touchAll(member.pages, unsettled);
      member.id = id;
    }
    for (const [role, list = NONE] of this.#preferBefore)
      if (!sameItems(list, this.#prefer(role) ?? NONE)) unsettled.add(role);
    this.#preferBefore.clear();
    if (this.#mixed !== wasMixed) for (const role of this.#roles.keys()) unsettled.add(role);
    for (const name of [...rulesBefore.keys(), ...rules.keys()]) {
      const changed = JSON.stringify(rules.get(name)) !== JSON.stringify(rulesBefore.get(name));
      if (changed && name.startsWith(pinRule(''))) unsettled.add(name.slice(pinRule('').length));
    }
    const placed = new Set([...declared, ...unsettled]);
    const moved = this.#place(placed);
    for (const role of moved) placed.add(role);
    if (!sameItems(wereInPlay, this.#inPlay())) for (const role of moved) unsettled.add(role);
    if (stalls.size > 0) this.#placedWithout = undefined;
    return { unsettled, placed, touched: stalls.size > 0 ? new Set([...placed, ...stalls]) : placed };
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

  isFit({ ready, name }: Member): boolean {
    return ready && !this.isDrained(name);
  }

  /** Whether the rules let a node of this name lead the role. */
  allows(role: string, node: string): boolean {
    const pin = this.pin(role);
    return !this.isDrained(node) && (!pin?.strict || pin.node === node);
  }

  isEligible(role: string, session: string | undefined): boolean {
    const member = this.#roles.get(role)?.find((entry) => entry.member.session === session)?.member;
    return member?.ready === true && this.allows(role, member.name);
  }

  /** Those who stand for a role, eligible or not. */
  candidates(role: string): Member[] {
    const members = (this.#roles.get(role) ?? NONE).map(({ member }) => member);
    return members.filter((member, index) => member !== members[index - 1]);
  }

  roleNames(): string[] {
    return [...this.#roles.keys()];
  }

  jobNames(): string[] {
    return [...this.#jobs.keys()];
  }

  /** False for a shard, and for a role that is only a job's own. */
  isNamed(role: string): boolean {
    return !!this.#roles.get(role)?.some(({ declaration }) => isForNamedRole(declaration));
  }

  /** The set that the role is a shard of, if it is one. */
  setOf(role: string): string | undefined {
    return this.#roles.get(role)?.find(({ declaration }) => declaration.shardsOf)?.declaration.shardsOf;
  }

  /** Whether every candidate follows the role's record. Otherwise only its leader and its preferred node do. */
  isFollowedByAll(role: string): boolean {
    return this.#followedByAll.has(role);
  }

  isSticky(role: string): boolean {
    return this.#newest(role).some(({ sticky }) => sticky);
  }

  declarers(job: string): readonly Entry[] {
    return this.#jobs.get(job) ?? NONE;
  }

  /** How the newest node that has the job defines it. */
  definition(job: string): Definition | undefined {
    return this.declarers(job).at(-1)?.declaration.job;
  }

  preferred(role: string): Member | undefined {
    return this.#spreadOf.get(role)?.nodeOf(role) ?? this.#placedAsReleased.get(role);
  }

  /** The best node for the role other than that session. */
  preferredWithout(role: string, session: string): Member | undefined {
    const demand = (name: string) => ({ role: name, candidates: this.#choice(name, session) });
    if (!this.isFollowedByAll(role)) return place([demand(role)]).get(role);
    if (this.#placedWithout?.[0] !== session) {
      const algorithm = this.#mixed ? placeAsReleased : place;
      this.#placedWithout = [session, algorithm([...this.#followedByAll.keys()].map(demand))];
    }
    return this.#placedWithout[1].get(role);
  }

  /** The node that claims a job's ticks while `leader`, which holds the job's own role, is stalled. */
  standIn(role: string, leader: string | undefined): Member | undefined {
    if (!this.member(leader)?.stalled || this.isNamed(role)) return undefined;
    // Nodes of the first release know nothing of stalls.
    const candidates = this.#choice(role, leader).filter(({ placesJobsApart }) => placesJobsApart);
    return place([{ role, candidates }]).get(role);
  }

  hasStalledCandidate(role: string): boolean {
    return !!this.#roles.get(role)?.some(({ member }) => member.stalled);
  }

  /** Whose turn comes after that session's. Going round in one order gives each a turn before any has two. */
  turnAfter(role: string, session: string): Member | undefined {
    const eligible = this.candidates(role).filter((member) => member.ready && this.allows(role, member.name));
    return eligible.find((member) => member.session > session) ?? eligible[0];
  }

  /**
   * A node that crashed and restarted looks like two of one name until its old session expires, and that shifts the
   * placement on every node. This is when, by the store's clock, no such session can shift this role.
   */
  settledAt(role: string): number {
    const spread = this.#spreadOf.get(role);
    const choice = spread?.candidates ?? this.#followedByAll.get(role) ?? NONE;
    if (spread?.dependsOnOthers && this.#superseded.length > 0) {
      const name = this.#poolOf(role);
      const until = this.#shiftedUntil.get(name) ?? passOn(this.#superseded, this.#pools.get(name) as Pool);
      this.#shiftedUntil.set(name, until);
      return latest(until, choice);
    }
    // In a large spread, an old session matters only if it is one of the choices. A role that is in no spread is placed
    // as the first release does, where any old session that has roles changes the id of the younger node of its name.
    const shifts = (old: Member) => choice.some((m) => m === old || (!spread && old.roles > 0 && m.name === old.name));
    return Math.max(0, ...this.#superseded.map(([old, expiresAt]) => (shifts(old) ? expiresAt : 0)));
  }

  /** The nodes that can be given a role. So a node comes with its first declaration, and goes with its last. */
  #inPlay(): Member[] {
    return this.members.filter((member) => isCandidate(member) && this.isFit(member));
  }

  #shardPage(set: string, count: number): Page {
    return this.#shardPages(`${count} ${set}`, () => {
      const roles = Array.from({ length: Math.min(count, MOST_SHARDS) }, (_, shard) => shardRole(set, shard));
      return [[{ shardsOf: set }, roles]];
    });
  }

  /** Applies a change of pages. Its names go to `declared`, and the roles whose entries it changes to `unsettled`. */
  #index(
    member: Member,
    before: readonly Page[],
    pages: readonly Page[],
    declared: Set<string>,
    unsettled: Set<string>,
  ): void {
    const change = (from: Page | undefined, to: Page | undefined, step: 1 | -1) => {
      const known = new Map(from);
      for (const [declaration, names] of to ?? NONE) {
        const [same, entry] = [new Set(known.get(declaration)), { member, declaration, count: 1 }];
        for (const name of names) {
          if (same.has(name)) continue;
          const role = roleOf(name, declaration);
          declared.add(name).add(role ?? name);
          if (declaration.job) edit(this.#jobs, name, entry, step, Object.is);
          if (role !== undefined && edit(this.#roles, role, entry, step, askTheSame)) unsettled.add(role);
          if (role !== undefined && !declaration.shardsOf) member.roles += step;
        }
      }
    };
    for (let index = 0; index < Math.max(pages.length, before.length); index++) {
      if (pages[index] === before[index]) continue;
      // Additions go first, so a node that swaps its only job in a shared role stays a candidate throughout.
      change(before[index], pages[index], 1);
      change(pages[index], before[index], -1);
      for (const [{ prefer, job }] of pages[index] ?? NONE) {
        if (prefer && job?.role && !this.#preferBefore.has(job.role))
          this.#preferBefore.set(job.role, this.#prefer(job.role));
      }
    }
  }

  /** Places the touched roles again, and returns those that this displaces. */
  #place(touched: ReadonlySet<string>): string[] {
    const moved: string[] = [];
    const changed = new Set<Spread<Member>>();
    let followedChanged = false;
    // Thousands of roles in a row have the same entries, so they share what is worked out for the first.
    let like: { entries: readonly Entry[]; choice: readonly Member[]; spread: Spread<Member> | undefined } | undefined;
    for (const role of touched) {
      const [old, entries, pin] = [this.#spreadOf.get(role), this.#roles.get(role), this.pin(role)];
      old?.delete(role);
      if (old) changed.add(old);
      if (this.#followedByAll.delete(role)) followedChanged = true;
      this.#spreadOf.delete(role);
      if (!entries) continue;
      // The first release has no shards, so it need not agree on where they go.
      const followed = (this.#mixed && !this.setOf(role)) || this.isNamed(role);
      if (pin || !like || !sameItems(entries, like.entries)) {
        const choice = this.#choice(role);
        const spread = (followed && this.#mixed) || choice.length === 0 ? undefined : this.#spreadFor(role, choice);
        like = { entries: pin ? NONE : entries, choice, spread };
        if (spread) changed.add(spread);
      }
      if (followed) this.#followedByAll.set(role, like.choice);
      followedChanged ||= followed;
      like.spread?.add(role);
      if (like.spread) this.#spreadOf.set(role, like.spread);
    }
    for (const [name, pool] of changed.size > 0 ? this.#pools : NONE) {
      if (![...pool.values()].some((spread) => changed.has(spread))) continue;
      for (const [key, { size }] of pool) if (size === 0) pool.delete(key);
      if (pool.size === 0) this.#pools.delete(name);
      for (const role of Spread.balance(pool.values())) moved.push(role);
    }
    if (!followedChanged) return moved;
    const before = this.#placedAsReleased;
    const demands = this.#mixed ? [...this.#followedByAll].map(([role, candidates]) => ({ role, candidates })) : NONE;
    this.#placedAsReleased = placeAsReleased(demands);
    this.#placedWithout = undefined;
    for (const [role, member] of this.#placedAsReleased) if (before.get(role) !== member) moved.push(role);
    return moved;
  }

  #poolOf(role: string): string {
    const set = this.setOf(role);
    return this.isNamed(role) ? 'roles' : set ? `shards of ${set}` : 'jobs';
  }

  #spreadFor(role: string, candidates: readonly Member[]): Spread<Member> {
    const name = this.#poolOf(role);
    const key = JSON.stringify(candidates.map(({ session }) => session));
    const pool: Pool = this.#pools.get(name) ?? new Map();
    const spread = pool.get(key) ?? new Spread(candidates, name === 'jobs' ? JOB_SLACK : 0);
    this.#pools.set(name, pool.set(key, spread));
    return spread;
  }

  /** Where nodes disagree about a role, the newest is heard. */
  #newest(role: string): Declaration[] {
    const entries = this.#roles.get(role) ?? NONE;
    const from = entries.findLastIndex(({ member }) => member !== entries.at(-1)?.member) + 1;
    return entries.slice(from).map(({ declaration }) => declaration);
  }

  #prefer(role: string): readonly string[] | undefined {
    const listing = this.#newest(role).filter(({ prefer }) => prefer);
    if (listing.every((declaration) => declaration === listing[0])) return listing[0]?.prefer;
    // One node may give a shared role several lists. Every reader, of either release, picks the first in its pages.
    const groups = this.#roles.get(role)?.at(-1)?.member.pages.flat();
    return groups?.find(([given, names]) => given.prefer && names.some((name) => roleOf(name, given) === role))?.[0]
      .prefer;
  }

  /** The nodes among which placement chooses. */
  #choice(role: string, except?: string): readonly Member[] {
    let choice = this.candidates(role).filter((member) => this.isFit(member) && !isPassedOver(member, except));
    const pin = this.pin(role);
    const prefer = this.#prefer(role) ?? NONE;
    const wanted = pin?.strict ? pin.node : [pin?.node, ...prefer].find((name) => choice.some((m) => m.name === name));
    if (wanted !== undefined) choice = choice.filter(({ name }) => name === wanted);
    else if (this.isNamed(role)) {
      // A leader runs only the jobs that it declares, so a shared role is best on a node that has them all.
      const jobs = new Map<Member, number>();
      for (const { member, declaration, count } of this.#roles.get(role) ?? NONE) {
        if (declaration.job) jobs.set(member, (jobs.get(member) ?? 0) + count);
      }
      const most = Math.max(0, ...choice.map((member) => jobs.get(member) ?? 0));
      choice = choice.filter((member) => (jobs.get(member) ?? 0) === most);
    }
    return choice;
  }
}

/** Work that must leave one session does not go to a stalled one. */
const isPassedOver = ({ session, stalled }: Member, except: string | undefined) =>
  except !== undefined && (session === except || stalled === true);

const isCandidate = ({ roles, shardPages }: Member) => roles + shardPages.length > 0;

const isForNamedRole = ({ job, shardsOf }: Declaration) => (job ? job.role !== undefined : !shardsOf);

/** Whether two declarations of one role differ in nothing that matters to the role. */
const askTheSame = (a: Declaration, b: Declaration) =>
  a === b ||
  (!!a.job?.role && !!b.job?.role && a.sticky === b.sticky && JSON.stringify(a.prefer) === JSON.stringify(b.prefer));

const sameItems = <T>(a: readonly T[], b: readonly T[]) => a.length === b.length && a.every((item, i) => item === b[i]);

const latest = (times: ReadonlyMap<Member, number>, members: readonly Member[]) =>
  members.reduce((time, member) => Math.max(time, times.get(member) ?? 0), 0);

/** Gives each node the latest time of any that it is linked to, by a chain of spreads that share candidates. */
function passOn(from: Iterable<readonly [Member, number]>, pool: Pool): Map<Member, number> {
  const times = new Map(from);
  for (let passed = true; passed; ) {
    passed = false;
    for (const { candidates } of pool.values()) {
      const time = latest(times, candidates);
      for (const member of candidates) {
        passed ||= (times.get(member) ?? 0) < time;
        times.set(member, time);
      }
    }
  }
  return times;
}

function touchAll(pages: readonly Page[], touched: Set<string>): void {
  for (const [declaration, names] of pages.flat()) {
    for (const name of names) touched.add(name).add(roleOf(name, declaration) ?? name);
  }
}

/** Counts a declaration in or out of the entry that is `alike`. Returns whether an entry was added or removed. */
function edit(
  index: Map<string, Entry[]>,
  name: string,
  entry: Entry,
  step: 1 | -1,
  alike: (a: Declaration, b: Declaration) => boolean,
): boolean {
  const { member, declaration } = entry;
  const list = index.get(name);
  if (!list) {
    if (step > 0) index.set(name, [entry]);
    return true;
  }
  // Only this member's entries are searched, or reading a large fleet would cost the square of its size.
  const end = list.findLastIndex((other) => other.member.session <= member.session) + 1;
  let at = end - 1;
  while (list[at]?.member === member && !alike((list[at] as Entry).declaration, declaration)) at--;
  const known = list[at]?.member === member ? list[at] : undefined;
  if (known && known.count + step > 0) {
    list[at] = { ...known, count: known.count + step };
    return false;
  }
  if (known) list.splice(at, 1);
  // A list that grows in place keeps room for 16 more, which is megabytes over thousands of jobs.
  else if (step > 0) index.set(name, list.toSpliced(end, 0, entry));
  if (list.length === 0) index.delete(name);
  return true;
}
