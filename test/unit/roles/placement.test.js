import fc from 'fast-check';
import { expect, onTestFinished, test, vi } from 'vitest';
import { place, Spread } from '../../../src/roles/placement.js';

const OPTIONS = { seed: 1, numRuns: 200 };
const names = (minLength, maxLength) =>
  fc.uniqueArray(fc.string({ minLength: 1 }), { minLength, maxLength, size: 'max' });

function placeAlike(roles, nodes) {
  const candidates = nodes.map((name) => ({ id: name, name }));
  return new Map([...place(roles.map((role) => ({ role, candidates })))].map(([role, { id }]) => [role, id]));
}

test('like roles are balanced within one', () => {
  const property = fc.property(names(0, 100), names(1, 12), (roles, nodes) => {
    const leaders = [...placeAlike(roles, nodes).values()];
    const loads = nodes.map((node) => leaders.filter((leader) => leader === node).length);
    expect(leaders).toHaveLength(roles.length);
    expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1);
  });
  fc.assert(property, OPTIONS);
});

test('the order of the input does not matter, and only candidates are chosen', () => {
  const nodes = ['a', 'b', 'c', 'd'].map((name) => ({ id: name, name }));
  const demand = fc.record({ role: fc.string(), candidates: fc.shuffledSubarray(nodes) });
  const property = fc.property(fc.uniqueArray(demand, { selector: ({ role }) => role, size: 'medium' }), (demands) => {
    const placed = place(demands);
    const reversed = demands
      .toReversed()
      .map(({ role, candidates }) => ({ role, candidates: candidates.toReversed() }));
    expect(place(reversed)).toEqual(placed);
    for (const { role, candidates } of demands)
      expect(candidates.includes(placed.get(role))).toBe(candidates.length > 0);
  });
  fc.assert(property, OPTIONS);
});

test('roles with different candidates are evened out against each other', () => {
  const [a, b, c] = ['a', 'b', 'c'].map((name) => ({ id: name, name }));
  const property = fc.property(names(6, 6), (roles) => {
    const placed = place(roles.map((role, index) => ({ role, candidates: index === 0 ? [a] : [a, b, c] })));
    expect([...placed.values()].map(({ id }) => id).sort()).toEqual([...'aabbcc']);
  });
  fc.assert(property, OPTIONS);
});

test('balancing again lists the roles of no spread that is unchanged, among namesakes too', () => {
  const spreads = Array.from({ length: 20 }, (_, index) => {
    const spread = new Spread([{ id: `host ${index}`, name: 'host' }]);
    for (let role = 0; role < 5; role++) spread.add(`role-${index}-${role}`);
    return spread;
  });
  Spread.balance(spreads);
  const listed = vi.spyOn(Map.prototype, 'keys');
  onTestFinished(() => listed.mockRestore());
  Spread.balance(spreads);
  expect(listed.mock.calls.length).toBe(0);
});

// A leave is a join read backwards. The least possible is the newcomer's share.
test.each([
  [12, 2, 1.4],
  [100, 4, 1.6],
  [1000, 9, 1.6],
  [10_000, 9, 1.2],
])(
  'with %i roles, a node joining %i others moves on average under %f times the least possible',
  (count, others, bound) => {
    const roles = Array.from({ length: count }, (_, index) => `role-${index}`);
    const ratios = Array.from({ length: 10 }, (_, round) => {
      const nodes = Array.from({ length: others + 1 }, (_, index) => `pod-${round}-${index}`);
      const [before, after] = [placeAlike(roles, nodes.slice(1)), placeAlike(roles, nodes)];
      return roles.filter((role) => before.get(role) !== after.get(role)).length / Math.floor(count / nodes.length);
    });
    expect(ratios.reduce((sum, ratio) => sum + ratio) / ratios.length).toBeLessThan(bound);
  },
);
