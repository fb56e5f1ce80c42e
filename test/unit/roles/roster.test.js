import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { hash } from '../../../src/base/hash.js';
import { drainRule, pinRule } from '../../../src/roles/records.js';
import { Roster } from '../../../src/roles/roster.js';
import { released } from '../../upgrade/release.js';

const OPTIONS = { seed: 1, numRuns: 300 };
const NODES = ['a', 'b', 'c', 'd'];
const NAMES = Array.from({ length: 14 }, (_, index) => `n${index}`);
const job = (more) => ({ spec: {}, jitterMs: 0, strategy: 'leader', policies: '', ...more });
const [ROLE, JOB] = [{}, { job: job() }];
const ROLE_DECLARATIONS = [ROLE, ROLE, { prefer: ['c', 'a'] }, { sticky: true }];
const JOB_DECLARATIONS = [
  ...[JOB, JOB, JOB, JOB, JOB, JOB],
  { job: job(), prefer: ['b'] },
  { job: job({ role: 'n0' }) },
  { job: job({ role: 'n0' }), prefer: ['d'] },
  { job: job({ role: 'n0' }), prefer: ['b', 'a'] },
  { job: job({ strategy: 'everywhere' }) },
];

const declared = (declarations, names) =>
  fc.uniqueArray(fc.tuple(fc.constantFrom(...declarations), fc.constantFrom(...names)), {
    selector: ([, name]) => name,
    maxLength: names.length,
    size: 'max',
  });

function toPage(entries) {
  const groups = new Map();
  for (const [declaration, name] of entries) groups.set(declaration, [...(groups.get(declaration) ?? []), name]);
  return [...groups];
}

const program = fc
  .tuple(declared(ROLE_DECLARATIONS, NAMES.slice(0, 4)), declared(JOB_DECLARATIONS, NAMES), fc.nat(18))
  .map(([roles, jobs, cut]) => [[...roles, ...jobs].slice(0, cut), [...roles, ...jobs].slice(cut)].map(toPage));
const rule = fc.oneof(
  fc.constantFrom(...NODES).map((node) => [drainRule(node), { node, strict: false }]),
  fc.tuple(
    fc.constantFrom(...NAMES).map(pinRule),
    fc.record({ node: fc.constantFrom(...NODES), strict: fc.boolean() }),
  ),
);
const mostly = fc.nat(7).map((roll) => roll > 0);
const change = fc.record({
  session: fc.nat(5),
  alive: mostly,
  ready: mostly,
  placesJobsApart: mostly,
  program: fc.nat(2),
  rules: fc.option(fc.array(rule, { maxLength: 3 }), { freq: 2 }),
});

/** Successive readings of one fleet. Six sessions share four names, and three programs. */
const readings = fc
  .tuple(fc.array(program, { minLength: 3, maxLength: 3 }), fc.array(change, { minLength: 4, maxLength: 20 }))
  .map(([programs, changes]) => {
    const members = new Map();
    let rules = new Map();
    return changes.map(({ session, alive, ready, placesJobsApart, program, rules: newRules }) => {
      const member = { session: `s${session}`, name: NODES[session % 4], ready, stuck: [], placesJobsApart };
      if (alive) members.set(session, { ...member, pages: programs[program] });
      else members.delete(session);
      if (newRules) rules = new Map(newRules);
      return [[...members.values()], rules];
    });
  });

function afresh(...reading) {
  const roster = new Roster();
  roster.update(...reading);
  return roster;
}

const factsOf = (roster, name) => ({
  preferred: roster.preferred(name)?.session,
  candidates: roster.candidates(name).map(({ session }) => [session, roster.isEligible(name, session)]),
  declarers: roster.declarers(name).map(({ member, declaration }) => [member.session, declaration]),
  kind: [roster.isFollowedByAll(name), roster.isNamed(name), roster.isSticky(name)],
});

test('a node of the first release is never the one to stand in for a stalled leader', () => {
  const pages = [[[JOB, NAMES]]];
  const member = (name, more) => ({ session: name, name, ready: true, stuck: [], pages, ...more });
  const members = [member('a', { placesJobsApart: true, stalled: true }), member('b', { placesJobsApart: true })];
  const roster = afresh([...members, member('c'), member('d')], new Map());
  expect(NAMES.map((name) => roster.standIn(name, 'a')?.name)).toEqual(NAMES.map(() => 'b'));
});

test('a roster that is updated equals one built afresh, and names all that has changed', () => {
  const property = fc.property(readings, (sequence) => {
    const roster = new Roster();
    const all = (of) => NAMES.map((name) => JSON.stringify(factsOf(of, name)));
    const rest = (of) => [
      of.roleNames().sort(),
      of.jobNames().sort(),
      NAMES.map((name) => of.preferredWithout(name, 's0')?.session),
    ];
    for (const reading of sequence) {
      const before = all(roster);
      const { touched } = roster.update(...reading);
      const [after, fresh] = [all(roster), afresh(...reading)];
      expect([after, rest(roster)]).toEqual([all(fresh), rest(fresh)]);
      expect(NAMES.filter((name, index) => before[index] !== after[index] && !touched.has(name))).toEqual([]);
      expect(roster.update(...reading).touched.size).toBe(0);
    }
  });
  fc.assert(property, OPTIONS);
});

test("beside a released node, placement is exactly the release's", () => {
  const old = released().load('roles/roster.js');
  const property = fc.property(readings, (sequence) => {
    const roster = new Roster();
    for (const [members, rules] of sequence) {
      roster.update(members, rules);
      const programs = new Map(members.map(({ pages }, index) => [pages, old.toDuties(`${index}`, pages)]));
      const lives = members.map((member) => ({ ...member, duties: programs.get(member.pages) }));
      if (!lives.some(({ placesJobsApart, duties }) => !placesJobsApart && duties.roles.size > 0)) continue;
      const placement = (of) => NAMES.map((name) => of.preferred(name)?.session);
      expect(placement(roster)).toEqual(placement(new old.Roster(lives, rules)));
    }
  });
  fc.assert(property, OPTIONS);
}, 300_000);

describe.each([3, 6, 20])('on %i nodes', (size) => {
  const named = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
  const nodes = named('pod', size);
  const reading = (roles, jobs) => {
    const pages = [[[ROLE, roles]], [[JOB, jobs]]];
    return nodes.map((name) => ({ session: name, name, ready: true, stuck: [], placesJobsApart: true, pages }));
  };
  const placement = (roster, names) => names.map((name) => roster.preferred(name).name);
  const loads = (roster, names) => nodes.map((node) => placement(roster, names).filter((n) => n === node).length);

  test.each([0, 7, 30, 300, 3000])('%i jobs are within a tenth of the average, and move no role', (count) => {
    const [roles, jobs] = [named('role', 64), named('job', count)];
    const roster = afresh(reading(roles, jobs));
    expect(placement(roster, roles)).toEqual(placement(afresh(reading(roles, [])), roles));
    for (const load of loads(roster, roles)) expect(Math.abs(load - 64 / size)).toBeLessThan(1);
    for (const load of loads(roster, jobs)) expect(Math.abs(load - count / size)).toBeLessThan(1 + count / size / 10);
  });

  test.each(['job', 'role'].flatMap((kind) => [30, 300, 3000].map((count) => [kind, count])))(
    'one more %s beside %i moves few others',
    (kind, count) => {
      const ADDED = 30;
      const names = named(kind, count + ADDED);
      const first = (some) => (kind === 'job' ? reading([], names.slice(0, some)) : reading(names.slice(0, some), []));
      const roster = afresh(first(count));
      const moved = (before) => before.filter((node, index) => roster.preferred(names[index]).name !== node).length;
      const atFirst = placement(roster, names.slice(0, count));
      let oneAtATime = 0;
      for (let some = count; some < names.length; some++) {
        const before = placement(roster, names.slice(0, some));
        roster.update(first(some + 1));
        oneAtATime += moved(before);
      }
      // An even spread costs about one move on three nodes, and grows with the logarithm of their number.
      expect(oneAtATime / ADDED).toBeLessThanOrEqual(kind === 'job' && count / size >= 500 ? 0 : 1.2 * Math.log(size));
      expect(moved(atFirst) / ADDED).toBeLessThan(0.4 * Math.log(size));
    },
  );
});

const numbered = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
const node = (session, name, page) => ({ session, name, ready: true, stuck: [], placesJobsApart: true, pages: [page] });
const sessionsOf = (roster, names) => names.map((name) => roster.preferred(name).session);
const sharesOf = (roster, names) =>
  roster.members.map(({ session }) => sessionsOf(roster, names).filter((other) => other === session).length);

test.each([
  ['role', ROLE],
  ['job', JOB],
])('a namesake with one unrelated %s moves nothing, and is not waited for', (_kind, declaration) => {
  const [roles, jobs] = [numbered('role', 60), numbered('job', 300)];
  const page = [
    [ROLE, roles],
    [JOB, jobs],
  ];
  const fleet = [...'abc'].map((name) => node(`s1${name}`, name, page));
  const [older, younger] = ['s0', 's2'].map((session) => node(session, 'a', [[declaration, ['other']]]));
  const roster = afresh(fleet);
  expect([...roster.update([older, ...fleet]).touched]).toEqual(['other']);
  expect([roster.settledAt('role-0'), roster.settledAt('job-0')]).toEqual([0, 0]);
  expect([...roster.update([...fleet, younger]).touched]).toEqual(['other']);
  expect([...roster.update(fleet).touched]).toEqual(['other']);
});

describe('jobs with different candidates', () => {
  /** Each node declares about 70% of `jobs`, and all of `common`. */
  function subsets(size, jobs, common = []) {
    return numbered('pod', size).map((name) => {
      const some = jobs.filter((job) => hash(`${name} ${job}`) % 10 < 7);
      return node(name, name, [[JOB, [...some, ...common]]]);
    });
  }
  const range = (shares) => Math.max(...shares) - Math.min(...shares);

  test.each([0, 5000])('are evened out against each other, beside %i that all nodes have', (count) => {
    for (const prefix of numbered('job', 10)) {
      const jobs = numbered(prefix, 42);
      const roster = afresh(subsets(7, jobs, numbered('like', count)));
      const unlike = jobs.filter((name) => count === 0 || roster.candidates(name).length < 7);
      expect(range(sharesOf(roster, unlike))).toBeLessThanOrEqual(2);
    }
  });

  test.each([2, 40])('keep off a node to which %i others are tied by prefer or pins', (count) => {
    const pages = (declaration, tied, free) =>
      [...'abc'].map((name) =>
        node(name, name, [
          [declaration, tied],
          [JOB, free],
        ]),
      );
    for (const prefix of numbered('job', 10)) {
      const [tied, free] = [numbered('tied', count), numbered(prefix, 5)];
      const pins = new Map(tied.map((name) => [pinRule(name), { node: 'a', strict: false }]));
      expect(sharesOf(afresh(pages({ ...JOB, prefer: ['a'] }, tied, free)), free)).toEqual([1, 2, 2]);
      expect(sharesOf(afresh(pages({ ...JOB }, tied, free), pins), free)).toEqual([1, 2, 2]);
    }
  });

  test('are not touched by one more of 5,000 that all nodes have', () => {
    const [jobs, like] = [numbered('job', 42), numbered('like', 5010)];
    const roster = afresh(subsets(7, jobs, like.slice(0, 5000)));
    for (let count = 5001; count <= like.length; count++) {
      expect([...roster.update(subsets(7, jobs, like.slice(0, count))).touched]).toEqual([like[count - 1]]);
    }
  });

  test.each([
    [7, 42, 6],
    [20, 1000, 20],
  ])('on %i nodes, one more beside %i moves under %i others on average', (size, count, bound) => {
    const jobs = numbered('job', count + 30);
    const roster = afresh(subsets(size, jobs.slice(0, count)));
    let moved = 0;
    for (let some = count + 1; some <= jobs.length; some++) {
      moved += roster.update(subsets(size, jobs.slice(0, some))).touched.size - 1;
    }
    expect(moved / 30).toBeLessThan(bound);
    expect(sessionsOf(roster, jobs)).toEqual(sessionsOf(afresh(subsets(size, jobs.toReversed())), jobs));
  });
});

test('one more job in a shared role looks at none of the jobs on other pages', () => {
  let looks = 0;
  const counted = () => ({
    get job() {
      looks++;
      return job({ role: 'shared' });
    },
  });
  const looksBeside = (count) => {
    const page = numbered('job', count).map((name) => [counted(), [name]]);
    const fleet = [...'abc'].map((name) => node(name, name, page));
    const [roster, more] = [afresh(fleet), [[counted(), ['more']]]];
    looks = 0;
    roster.update(fleet.map((member) => ({ ...member, pages: [page, more] })));
    return looks;
  };
  expect(looksBeside(200)).toBe(looksBeside(10));
});

test("a restarted node's old session is waited for by the jobs that it can shift, and by no others", () => {
  const groups = { a: 'x', b: 'xyl', c: 'yz', d: 'zl', e: 'w', f: 'w' };
  const page = (name) => [[JOB, [...groups[name]].flatMap((group) => numbered(group, group === 'l' ? 100 : 3))]];
  const fleet = [...'dcbaef'].map((name, index) => node(`1${index}`, name, page(name)));
  const roster = afresh([...fleet, node('20', 'a', page('a'))]);
  const waiting = () => [...'xyzlw'].filter((group) => roster.settledAt(`${group}-0`) > 0).join('');
  expect(waiting()).toBe('xyz');
  roster.update(fleet);
  expect(waiting()).toBe('');
});

test("displaced jobs are unsettled by a node's first and last declarations, but not by others, nor by a visitor", () => {
  const [x, y] = [numbered('x', 8), numbered('y', 1)];
  const others = [node('b', 'b', [[JOB, [...x, ...y]]]), node('c', 'c', [[JOB, [...y, ...numbered('z', 6)]]])];
  const roster = afresh(others);
  const effect = (names, ...more) => {
    const { placed, unsettled } = roster.update([node('a', 'a', [[JOB, names]]), ...others, ...more]);
    return unsettled.has('y-0') ? 'unsettled' : placed.has('y-0') ? 'displaced' : 'none';
  };
  expect([effect([]), effect(x), effect([])]).toEqual(['none', 'unsettled', 'unsettled']);
  effect(['own']);
  expect([effect(['own', ...x], node('v', 'v', [])), effect(['own'])]).toEqual(['displaced', 'displaced']);
});
