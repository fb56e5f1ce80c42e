import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { MUTANTS } from './timers/mutants.js';

/** The work is fixed and its speed is the host's, so this only ends a hang. */
const timeout = 1_200_000;

/** In plain Node, where the product runs several times faster than through Vitest's loader. */
async function sim(...args) {
  const main = fileURLToPath(new URL('timers/main.js', import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [main, ...args], { timeout }).catch((e) => e);
  return stdout + stderr;
}

test('60 seeds keep the promises of timers', { timeout }, async () => {
  expect(await sim('--seeds', '60')).toMatch(/^60 seeds, 0 failed: \d{4,} runs, \d{4,} calls, \d{3,} faults\n$/);
});

test('a seed of timers replays exactly', async () => {
  const first = await sim('--seed', '7');
  expect(first).toContain('"type":"start"');
  expect(await sim('--seed', '7')).toBe(first);
});

test('each mutant of timers is caught by its checker', { timeout }, async () => {
  const output = await sim('--mutants');
  for (const { name, check } of MUTANTS) expect(output).toMatch(new RegExp(`^${name}: seed \\d+, ${check}: `, 'm'));
});
