import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { MUTANTS } from './mutants.js';
import { SCENARIOS } from './scenarios.js';
import { loadProduct, simulate } from './simulate.js';

/** The work is fixed and its speed is the host's, so this only ends a hang. */
const LONG_MS = 1_200_000;

/** In plain Node, where the product runs several times faster than through Vitest's loader. */
async function sim(...args) {
  const main = fileURLToPath(new URL('main.js', import.meta.url));
  const options = { maxBuffer: 2 ** 26, timeout: LONG_MS };
  const {
    stdout,
    stderr,
    code = 0,
  } = await promisify(execFile)(process.execPath, [main, ...args], options).catch((error) => error);
  return { output: stdout + stderr, code };
}

test('300 seeds keep every promise', { timeout: LONG_MS }, async () => {
  const { output, code } = await sim('--seeds', '300');
  expect(output).toMatch(/^300 seeds, 0 failed/m);
  for (const what of ['faults', 'commands', 'grants', 'runs', 'lock requests']) {
    expect(output).toMatch(new RegExp(`\\d{3} ${what}`));
  }
  expect(code).toBe(0);
});

test('a seed replays exactly, in another process and after other seeds', async () => {
  const first = await sim('--seed', '7');
  expect(first.output.split('\n').length).toBeGreaterThan(50);
  expect(await sim('--seed', '7')).toEqual(first);

  const product = await loadProduct();
  const traces = [];
  for (const seed of [1, 2, 3, 4, 4, 3, 2, 1]) {
    traces.push(JSON.stringify(await simulate(product, seed, { trace: true })));
  }
  expect(traces.slice(4).reverse()).toEqual(traces.slice(0, 4));
  expect(new Set(traces).size).toBe(4);
});

test('each mutant is caught by its checker', { timeout: LONG_MS }, async () => {
  const { output, code } = await sim('--mutants');
  for (const { name, check } of MUTANTS) expect(output).toMatch(new RegExp(`^${name}: seed .*, ${check}: `, 'm'));
  expect(code).toBe(0);
});

test('a count that is no number is refused', async () => {
  expect(await sim('--seeds', 'many')).toEqual({ output: expect.stringContaining('--seeds takes'), code: 2 });
});

test.each(Object.keys(SCENARIOS))('%s', async (name) => {
  expect((await simulate(await loadProduct(), 0, SCENARIOS[name])).violations).toEqual([]);
});
