// Faults put into a copy of the built product on purpose, to show that the checkers can fail.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { drawPlan } from './plan.js';
import { DIST, loadProduct, simulate } from './simulate.js';
import { Dice } from './world.js';

const MOST_TRIES = 1000;

const hasRole = ({ roles }) => roles.length > 0;
const hasLock = ({ locks }) => locks.length > 0;
const hasJob = (test) => (plan) => plan.jobs.some(({ versions: [job] }) => job.strategy !== 'everywhere' && test(job));
const suffers = (fault) => (plan) => plan.faults.includes(fault) && plan.faultGapMs < plan.ttlMs;

/** `check` must catch it. `needs` passes over the seeds whose plans hardly reach the broken code, to save time. */
export const MUTANTS = [
  {
    name: 'no deadline check',
    check: 'one-holder',
    needs: [hasRole, suffers('freeze')],
    text: 'Math.max(0, this.#deadline - this.runtime.monotonic())',
    replacement: 'Math.max(1, this.#deadline - this.runtime.monotonic())',
  },
  {
    name: 'trust that outlasts the ttl',
    check: 'one-holder',
    needs: [hasRole, suffers('freeze')],
    text: '(1 - MARGIN)',
    replacement: '(1 + 3 * MARGIN)',
  },
  {
    name: 'no abort at the deadline',
    check: 'signal',
    needs: [hasRole, suffers('partition')],
    text: 'this.remainingMs - 2',
    replacement: 'this.remainingMs + this.ttlMs',
  },
  {
    name: 'takeover without declaring death',
    check: 'one-holder',
    needs: [hasLock],
    text: 'return "unknown";',
    replacement: 'return "dead";',
  },
  {
    name: 'release without the term check',
    check: 'one-holder',
    needs: [({ roles }) => roles.some(({ lead }) => lead), ({ weather }) => weather.writes > 0.2],
    text: 'this.#namesThisSession() ? this.#release',
    replacement: '(this.#namesThisSession() || this.#successor) ? this.#release',
  },
  {
    name: 'release before the work has ended',
    check: 'work-first',
    needs: [hasRole, suffers('yieldRole')],
    text: 'map((duty) => duty.end(reason))',
    replacement: 'map((duty) => void duty.end(reason))',
  },
  {
    name: 'an unconditional claim',
    check: 'one-claim',
    needs: [hasJob(({ strategy }) => strategy === 'race')],
    text: 'return this.link.write({\n\t\t\tkey: this.key,\n\t\t\tversion: this.#version,',
    replacement: `const write = async (given) => this.link.write(
      given.key.startsWith("jobs/") ? { ...given, version: (await this.link.get(given.key))?.version } : given);
      return write({ key: this.key, version: this.#version,`,
  },
  {
    name: 'an ignored unknown write',
    check: 'recovery',
    needs: [hasLock, ({ weather }) => weather.writes > 0.2],
    text: 'if (outcome.status === "unknown") {',
    replacement: 'if (outcome.status === "unknown") { throw outcome.error;',
  },
  {
    name: 'a lock token counted by its node',
    check: 'tokens',
    needs: [hasLock],
    text: 'claim.grant(session, this.revision)',
    replacement: 'claim.grant(session, id)',
  },
  {
    name: 'missed ticks not logged',
    check: 'accounting',
    needs: [hasJob(({ catchUp }) => catchUp === 'latest'), suffers('outage')],
    text: 'this.logPassed(missed, "missed", "no node claimed it in time");',
    replacement: '',
  },
  {
    name: "overlap judged from one node's runs",
    check: 'overlap',
    needs: [hasJob(({ strategy, overlap }) => strategy === 'race' && overlap === 'queue')],
    text: 'this.running.some(blocks)',
    replacement: 'this.running.some((entry) => entry.session === session)',
  },
  {
    name: "ticks timed by the host's clock",
    check: 'not-early',
    needs: [hasJob(() => true)],
    text: 'Math.floor(this.#link.runtime.monotonic() + this.#offsetMs)',
    replacement: 'Date.now()',
  },
  {
    name: 'no revoked event on a loss',
    check: 'alternation',
    needs: [hasRole, suffers('freeze')],
    text: 'this.#events.emit("revoked"',
    replacement: 'if (reason.code !== "SOLOIST_LOST") this.#events.emit("revoked"',
  },
  {
    name: 'a run given up at its timeout',
    check: 'work-first',
    needs: [hasJob(({ timeout }) => timeout)],
    text: 'this.abort(new SoloistError("SOLOIST_TIMEOUT"',
    replacement: 'this.lose(new SoloistError("SOLOIST_TIMEOUT"',
  },
  {
    name: 'a crashed run never run again',
    check: 'accounting',
    needs: [hasJob(({ onCrash }) => onCrash === 'rerun'), suffers('crash')],
    text: 'again = onCrash === "rerun"',
    replacement: 'again = false',
  },
  {
    name: 'no reading again after a lost hint',
    check: 'recovery',
    needs: [({ roles }) => roles.some(({ lead }) => !lead), ({ network }) => !network.hints, suffers('yieldRole')],
    text: 'for (const keeper of all)',
    replacement: 'for (const keeper of [])',
  },
  {
    name: 'one try to rejoin',
    check: 'recovery',
    needs: [suffers('outage')],
    text: 'await link.recover(fault, failures, reconnect);',
    replacement: 'return;',
  },
];

/** Calls `use` with the product as it is after one replacement of text. */
export async function withMutant({ name, text, replacement }, use) {
  const folder = mkdtempSync(join(tmpdir(), 'soloist-mutant-'));
  try {
    cpSync(DIST, join(folder, 'dist'), { recursive: true, filter: (path) => !path.endsWith('.d.ts') });
    symlinkSync(fileURLToPath(new URL('../node_modules', DIST)), join(folder, 'node_modules'));
    writeFileSync(join(folder, 'package.json'), '{"type":"module"}');
    const path = join(folder, 'dist/core.js');
    const parts = readFileSync(path, 'utf8').split(text);
    if (parts.length !== 2)
      throw new Error(`The mutant "${name}" needs this text exactly once in dist/core.js: ${text}`);
    writeFileSync(path, parts.join(replacement));
    return await use(await loadProduct(pathToFileURL(join(folder, 'dist/'))));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The first violation of the mutant's own checker on a seed that the true product passes. */
export function hunt(mutant) {
  return withMutant(mutant, async (product) => {
    for (let seed = 0, tries = 0; tries < MOST_TRIES; seed++) {
      const plan = drawPlan(new Dice(seed));
      if (!mutant.needs.every((need) => need(plan))) continue;
      tries++;
      const found = (await simulate(product, seed)).violations.find(({ check }) => check === mutant.check);
      if (found && (await simulate(await loadProduct(), seed)).violations.length === 0)
        return { seed, tries, ...found };
    }
  });
}
