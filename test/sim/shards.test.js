import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { MUTANTS } from './shards/mutants.js';

/** The work is fixed and its speed is the host's, so this only ends a hang. */
const timeout = 1_200_000;

/** In plain Node, where the product runs several times faster than through Vitest's loader. */
async function sim(...args) {
  const main = fileURLToPath(new URL('shards/main.js', import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [main, ...args], { timeout }).catch((e) => e);
  return stdout + stderr;
}

test('100 seeds keep the promises of shards and once', { timeout }, async () => {
  expect(await sim('--seeds', '100')).toMatch(/^100 seeds, 0 failed: \d{3,} grants, \d{3,} results, \d{3,} faults\n$/);
});

test('a seed of shards and once replays exactly', async () => {
  const first = await sim('--seed', '7');
  expect(first).toContain('"type":"held"');
  expect(await sim('--seed', '7')).toBe(first);
});

test('each mutant of shards and once is caught by its checker', { timeout }, async () => {
  const output = await sim('--mutants');
  for (const { name, check } of MUTANTS) expect(output).toMatch(new RegExp(`^${name}: seed \\d+, ${check}: `, 'm'));
});
