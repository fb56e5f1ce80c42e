// Faults put into a copy of the built product on purpose, to show that the checkers can fail.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { DIST, loadProduct, simulate } from './simulate.js';

const MOST_SEEDS = 2000;

const mutant = (name, check, file, text, replacement) => ({ name, check, file, text, replacement });

/** Each names the checker that must catch it. */
export const MUTANTS = [
  mutant(
    'no deadline check',
    'one-holder',
    'session/trust.js',
    'Math.max(0, this.#deadline - this.runtime.monotonic())',
    'Math.max(1, this.#deadline - this.runtime.monotonic())',
  ),
  mutant(
    'trust counted from the reply',
    'one-holder',
    'session/trust.js',
    'Math.max(this.#deadline, sentAt +',
    'Math.max(this.#deadline, this.runtime.monotonic() +',
  ),
  mutant(
    'no abort at the deadline',
    'signal',
    'session/trust.js',
    'this.remainingMs - 2',
    'this.remainingMs + this.ttlMs',
  ),
  mutant(
    'takeover without declaring death',
    'one-holder',
    'session/liveness.js',
    'link.store.declareDead(id)',
    'link.store.listSessions().then((all) => !all.some((s) => s.id === id && !s.expired))',
  ),
  mutant(
    'release without the term check',
    'one-holder',
    'roles/seat.js',
    'this.#namesThisSession() ? this.#release',
    '(this.#namesThisSession() || this.#successor) ? this.#release',
  ),
  mutant(
    'release before the work has ended',
    'one-holder',
    'roles/seat.js',
    'await Promise.all([...work, ...this.#leaving]);',
    'await undefined;',
  ),
  mutant(
    'an unconditional claim',
    'one-claim',
    'records/keeper.js',
    'version: this.#version, value',
    "version: key.startsWith('jobs/') ? (await this.link.get(key))?.version : this.#version, value",
  ),
  mutant(
    'an ignored unknown write',
    'recovery',
    'records/keeper.js',
    "if (outcome.status === 'unknown') {",
    "if (outcome.status === 'unknown') { throw outcome.error;",
  ),
  mutant(
    'a lock token that is no revision',
    'tokens',
    'locks/lock-keeper.js',
    'claim.grant(session, this.revision)',
    'claim.grant(session, id)',
  ),
  mutant(
    'missed ticks not logged',
    'accounting',
    'jobs/plan.js',
    "this.logPassed(missed, 'missed', 'no node claimed it in time');",
    '',
  ),
  mutant(
    "overlap judged from one node's runs",
    'overlap',
    'jobs/plan.js',
    'this.running.some(blocks)',
    'this.running.some((entry) => entry.session === session)',
  ),
  mutant(
    'ticks timed by the host clock',
    'not-early',
    'session/store-clock.js',
    'Math.floor(this.#link.runtime.monotonic() + this.#offsetMs)',
    'Date.now()',
  ),
  mutant(
    'no revoked event on a loss',
    'alternation',
    'roles/role.js',
    "this.#events.emit('revoked'",
    "if (reason.code !== 'SOLOIST_LOST') this.#events.emit('revoked'",
  ),
  mutant(
    'a run given up when it is aborted',
    'work-first',
    'jobs/run.js',
    "this.abort(new SoloistError('SOLOIST_TIMEOUT'",
    "this.lose(new SoloistError('SOLOIST_TIMEOUT'",
  ),
  mutant(
    'one try to rejoin',
    'recovery',
    'session/presence.js',
    'await link.recover(fault, failures, reconnect);',
    'return;',
  ),
];

/** Calls `use` with the product as it is after one replacement of text in one file. */
export async function withMutant({ name, file, text, replacement }, use) {
  const folder = mkdtempSync(join(tmpdir(), 'soloist-mutant-'));
  try {
    cpSync(DIST, join(folder, 'dist'), { recursive: true, filter: (path) => !path.endsWith('.d.ts') });
    symlinkSync(fileURLToPath(new URL('../node_modules', DIST)), join(folder, 'node_modules'));
    writeFileSync(join(folder, 'package.json'), '{"type":"module"}');
    const path = join(folder, 'dist', file);
    const parts = readFileSync(path, 'utf8').split(text);
    if (parts.length !== 2) throw new Error(`The mutant "${name}" needs this text exactly once in ${file}: ${text}`);
    writeFileSync(path, parts.join(replacement));
    return await use(await loadProduct(pathToFileURL(join(folder, 'dist/'))));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The first violation of the mutant's own checker on a seed that the true product passes. */
export function hunt(mutant) {
  return withMutant(mutant, async (product) => {
    for (let seed = 0; seed < MOST_SEEDS; seed++) {
      const found = (await simulate(product, seed)).violations.find(({ check }) => check === mutant.check);
      if (found && (await simulate(await loadProduct(), seed)).violations.length === 0) return { seed, ...found };
    }
  });
}
