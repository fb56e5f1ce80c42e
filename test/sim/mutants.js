// Faults put into a copy of the built product on purpose, to show that the checkers can fail.
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { drawPlan } from './plan.js';
import { SCENARIOS } from './scenarios.js';
import { DIST, loadProduct, simulate } from './simulate.js';
import { Dice } from './world.js';

const MOST_TRIES = 1000;

const hasRole = ({ roles }) => roles.length > 0;
const hasLock = ({ locks }) => locks.length > 0;
const hasJob = (test) => (plan) => plan.jobs.some(({ versions: [job] }) => job.strategy !== 'everywhere' && test(job));
const hasTheme = (name) => (plan) => plan.theme === name;
const shares = (form) => (plan) => plan.sharing?.form === form;
const lingers = (plan) => plan.lingers;
const suffers = (fault) => (plan) => plan.faults.includes(fault) && plan.faultGapMs < plan.ttlMs;

/**
 * `check` must catch it. `needs` passes over the seeds whose plans hardly reach the broken code, to save time.
 * A `scenario` is run in place of seeds. The text is in `file`, or else in core.js.
 */
export const MUTANTS = [
  {
    name: 'no deadline check',
    check: 'one-holder',
    needs: [hasRole, suffers('freeze')],
    text: 'Math.max(0, this.deadline - this.runtime.monotonic())',
    replacement: 'Math.max(1, this.deadline - this.runtime.monotonic())',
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
    text: 'setTimer(this.remainingMs - 2',
    replacement: 'setTimer(this.remainingMs + this.ttlMs',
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
    text: 'if (record?.holder?.session === session) return release(situation);',
    replacement: 'if (record?.holder?.session === session || situation.successor) return release(situation);',
  },
  {
    name: 'release before the work has ended',
    check: 'work-first',
    needs: [hasRole, suffers('yieldRole')],
    text: 'map((work) => work.end(reason))',
    replacement: 'map((work) => void work.end(reason))',
  },
  {
    name: 'an unconditional claim',
    check: 'one-claim',
    needs: [hasJob(({ strategy }) => strategy === 'race')],
    text: 'const outcomes = await this.link.writeBatch(writes);',
    replacement:
      'for (const write of writes.filter(({ key }) => key.startsWith("jobs/")))\n  write.version = await this.link.get(write.key).then((found) => found?.version, () => write.version);\n  const outcomes = await this.link.writeBatch(writes);',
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
    name: 'one permit too many',
    check: 'permits',
    needs: [shares('permits')],
    text: 'slot < (sharing.permits ??',
    replacement: 'slot <= (sharing.permits ??',
  },
  {
    name: 'readers let in beside a writer',
    check: 'writer-alone',
    needs: [shares('readers')],
    text: '!others.every((other) => canShare(sharing, other))',
    replacement: 'isExclusive(sharing)',
  },
  {
    name: 'readers that overtake a writer',
    check: 'recovery',
    needs: [shares('readers')],
    text: 'this.waiters.length > 0 || !this.#grant(ticket',
    replacement: '!this.#grant(ticket',
  },
  {
    name: "several names taken in the caller's order",
    check: 'recovery',
    needs: [shares('several')],
    text: 'names.length === 1 ? names : [...names].sort(compareText)',
    replacement: 'names',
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
    text: 'if (this.#blocks(entry))',
    replacement: 'if (entry.session === this.#at.session)',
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
    text: 'again = policy.onCrash === "rerun"',
    replacement: 'again = false',
  },
  {
    name: 'no reading again after a lost hint',
    check: 'recovery',
    needs: [({ roles }) => roles.some(({ lead }) => !lead), ({ network }) => !network.hints, suffers('yieldRole')],
    text: 'news.on("missed", () => records.rereadAll());',
    replacement: '',
  },
  {
    name: 'one try to rejoin',
    check: 'recovery',
    needs: [suffers('outage')],
    text: 'await link.recover(fault, failures, reconnect);',
    replacement: 'return;',
  },
  {
    name: "a node's first ticks passed over in silence",
    check: 'everywhere',
    needs: [({ jobs }) => jobs.some(({ expected }) => expected.strategy === 'everywhere')],
    text: '{ cursor: job.declaredAt }',
    replacement: '{ cursor: job.declaredAt + 2000 }',
  },
  {
    name: 'a pause that lasts one tick',
    check: 'memory',
    needs: [hasJob(({ every }) => every), suffers('pause')],
    text: 'this.#skip(due, "the job was paused");',
    replacement: '{ this.#skip(due, "the job was paused"); this.set({ paused: undefined }); }',
  },
  {
    name: 'a stored schedule never replaced',
    check: 'replaced',
    needs: [hasTheme('replace')],
    text: 'active && inForce === "replaced"',
    replacement: 'false',
  },
  {
    name: 'a drained node that still claims',
    check: 'drain',
    needs: [lingers, hasJob(({ strategy }) => strategy === 'race'), suffers('drain')],
    text: ' && !this.roster.isDrained(this.#node.name)',
    replacement: '',
  },
  {
    name: 'no automatic rebalancing',
    check: 'spread',
    needs: [hasTheme('spread')],
    text: 'this.#policy = policy;',
    replacement: 'this.#policy = void 0;',
  },
  {
    name: 'rebalancing that never ends',
    check: 'rest',
    needs: [hasTheme('spread')],
    text: 'else if (!to || !election) this.#waits.delete(role);',
    replacement:
      'else if (!to || !election) {\n  void election?.handOver("best", "");\n  this.#lookAt(wait, now + 2500);\n}',
  },
  {
    name: 'the preferred node shown as the leader',
    check: 'status',
    needs: [lingers, hasJob(({ strategy }) => strategy === 'leader')],
    text: 'leader: leaderOf(roster, records.get(role))',
    replacement: 'leader: roster.preferred(role)',
  },
  {
    name: 'a skip with no run going',
    check: 'false-skip',
    needs: [lingers, hasJob(({ strategy, overlap }) => strategy === 'leader' && overlap === 'skip')],
    text: 'if (obstacle) {',
    replacement: 'if (due.last % 2000 === 0) return this.#skip(due, "an earlier run was still going"); if (obstacle) {',
  },
  {
    name: 'a history that keeps too little',
    check: 'accounting',
    needs: [hasTheme('overflow')],
    text: 'Math.min(record.page, 11 - 1,',
    replacement: 'Math.min(record.page, 7,',
  },
  {
    name: "a job's lock released as its run starts",
    check: 'one-holder',
    needs: [hasTheme('waiting')],
    text: 'if (permit?.lock) attempt.runUnder(permit.lock);',
    replacement: 'if (permit?.lock) { attempt.runUnder(permit.lock); permit.release(); }',
  },
  {
    name: 'room for a run given back twice',
    check: 'max-runs',
    needs: [hasTheme('waiting'), ({ connect }) => connect.maxRuns === 1],
    text: 'else this.#free++;',
    replacement: 'else this.#free += 2;',
  },
  {
    name: 'a lock held during the wait for room',
    check: 'recovery',
    needs: [hasTheme('waiting'), ({ connect, jobs }) => connect.maxRuns === 1 && jobs.some(({ takes }) => takes)],
    text: 'if (this.#room !== "waiting") return "may start";',
    replacement: 'return this.#room === "waiting" ? "waits for room" : "may start";',
  },
  {
    name: "a dead node's wait never taken over",
    check: 'recovery',
    needs: [hasTheme('waiting'), suffers('crash')],
    text: 'work.waiting && runs.isDead(work.waiting.session)',
    replacement: 'false',
  },
  {
    name: 'a wait that runs out in silence',
    check: 'accounting',
    needs: [hasTheme('waiting'), hasJob(({ lock }) => lock?.wait)],
    text: 'if (answer === "busy") {',
    replacement: 'if (answer === "busy") this.take(work, at); else if (false) {',
  },
  {
    name: 'a cancelled run tried again',
    check: 'cancel',
    needs: [hasTheme('unattended'), hasJob(({ onCrash }) => onCrash === 'rerun'), suffers('cancel')],
    text: '!run.replaced && !run.repeat && runsAgain(',
    replacement: '!run.repeat && runsAgain(',
  },
  {
    name: 'a notice told by each node that sees it',
    check: 'notice',
    needs: [hasJob(({ strategy }) => strategy === 'race'), suffers('crash')],
    text: 'notice.by === session && ',
    replacement: '',
  },
  {
    name: 'an overdue job told of by each node',
    check: 'notice',
    needs: [hasTheme('unattended'), hasJob(({ strategy }) => strategy === 'race')],
    text: 'if (overdueSince >= since) return;',
    replacement:
      'if (overdueSince >= since && (this.#at.runs.told ||= (this.#notify({ overdue: { since, withinMs } }), true))) return;',
  },
  {
    name: 'trust that outlasts maxStall',
    check: 'stall',
    needs: [hasTheme('stalls')],
    text: 'Math.min(this.#sharing.times.deadline, this.#heardAt + this.#sharing.patienceMs)',
    replacement: 'this.#sharing.times.deadline',
  },
  {
    name: 'trust that rests on the thread being there',
    check: 'one-holder',
    needs: [hasTheme('stalls'), hasRole],
    text: 'Math.min(this.#sharing.times.deadline, this.#heardAt + this.#sharing.patienceMs)',
    replacement: '(this.#heardAt + this.#sharing.patienceMs)',
  },
  {
    name: 'a session ended at an exit while its holds are valid',
    check: 'one-holder',
    needs: [hasTheme('stalls'), hasRole, ({ faults }) => faults.includes('exit')],
    text: 'lease.exiting();',
    replacement: ';',
  },
  {
    name: 'a thread that renews for a hung node',
    check: 'stall',
    scenario: 'a hung node is succeeded within maxStall and a ttl',
    file: 'thread/serve.js',
    text: 'renewerOn(link, heard)',
    replacement: 'renewerOn(link)',
  },
  {
    name: 'a stall that no other node is told of',
    check: 'stall',
    scenario: 'a stalled node keeps its role, and leaves its job to another until it wakes',
    file: 'thread/serve.js',
    text: 'void tellOfStall(link, id, kept)',
    replacement: '',
  },
  {
    name: 'an exit with no announcement',
    check: 'exit',
    scenario: 'a node that exits is succeeded before the next poll',
    file: 'child/end-dead-session.js',
    text: 'await store.announce([MEMBERS.key(id)]);',
    replacement: '',
  },
];

/** Calls `use` with the product as it is after one replacement of text. */
export async function withMutant({ name, file = 'core.js', text, replacement }, use) {
  const folder = mkdtempSync(join(tmpdir(), 'soloist-mutant-'));
  try {
    cpSync(DIST, join(folder, 'dist'), { recursive: true, filter: (path) => !path.endsWith('.d.ts') });
    symlinkSync(fileURLToPath(new URL('../node_modules', DIST)), join(folder, 'node_modules'));
    writeFileSync(join(folder, 'package.json'), '{"type":"module"}');
    const path = join(folder, 'dist', file);
    const parts = readFileSync(path, 'utf8').split(text);
    if (parts.length !== 2)
      throw new Error(`The mutant "${name}" needs this text exactly once in dist/${file}: ${text}`);
    writeFileSync(path, parts.join(replacement));
    return await use(await loadProduct(pathToFileURL(join(folder, 'dist/'))));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The first violation of the mutant's own checker on a seed that the true product passes. */
export function hunt(mutant) {
  return withMutant(mutant, async (product) => {
    if (mutant.scenario) {
      const { violations } = await simulate(product, 0, SCENARIOS[mutant.scenario]);
      const found = violations.find(({ check }) => check === mutant.check);
      return found && { seed: 0, tries: 1, ...found };
    }
    for (let seed = 0, tries = 0; tries < MOST_TRIES; seed++) {
      const plan = drawPlan(new Dice(seed));
      if (plan.mixed || !mutant.needs.every((need) => need(plan))) continue;
      tries++;
      const found = (await simulate(product, seed)).violations.find(({ check }) => check === mutant.check);
      if (found && (await simulate(await loadProduct(), seed)).violations.length === 0)
        return { seed, tries, ...found };
    }
  });
}
