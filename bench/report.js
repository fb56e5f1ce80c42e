// Turns results into the tables and the chart of docs/performance.md.
import { readFileSync, writeFileSync } from 'node:fs';
import { chart } from './chart.js';
import { median } from './figures.js';
import { allDelivered, CAPACITY, count, ms, percent, ROWS } from './rows.js';
import { ticks } from './trials/ticks.js';

const PAGE = new URL('../docs/performance.md', import.meta.url);
const CHART = new URL('../docs/performance.svg', import.meta.url);

function table(head, lines) {
  const cells = (line) => `| ${head.map((_, index) => line[index] ?? '').join(' | ')} |`;
  return [head, head.map(() => '---'), ...lines].map(cells).join('\n');
}

/** The median of each figure of a trial, with its `rounds`. Undefined if it has not run. */
function mediansOf({ trials }, { id }) {
  const rounds = trials[id];
  if (!rounds?.length) return undefined;
  const of = (key) => median(rounds.map((round) => round[key]).filter((value) => value !== undefined));
  return { ...Object.fromEntries(rounds.flatMap(Object.keys).map((key) => [key, of(key)])), rounds };
}

function targets(results) {
  const of = (trial) => mediansOf(results, trial);
  const lines = Object.values(ROWS).flatMap((row) => {
    if (!row.lines) return [];
    const rounds = Math.min(...row.groups.flat().map((trial) => of(trial)?.rounds.length ?? 0));
    if (rounds === 0) return [[row.title, 'did not run']];
    const note = rounds < 3 ? ` (${rounds} of 3 rounds)` : '';
    const verdict = (met) => (met === undefined ? '' : met ? 'yes' : '**no**');
    return row.lines(of).map(([work, ours, theirs, target, met]) => [work + note, ours, theirs, target, verdict(met)]);
  });
  return table(['Work', 'Soloist', 'Beside it', 'Target', 'Met'], lines);
}

function capacity(results) {
  const lines = Object.entries(CAPACITY).map(([store, jobs]) => {
    const found = mediansOf(results, ticks(store, 'soloist', jobs));
    if (!found) return [store, count(jobs), 'did not run'];
    const whole = found.rounds.filter((round) => allDelivered({ rounds: [round] })).length;
    const least = percent(Math.min(...found.rounds.map(({ delivered }) => delivered)));
    const delivered = `all in ${whole} of ${found.rounds.length} rounds${allDelivered(found) ? '' : `, ${least} at worst`}`;
    return [store, count(jobs), delivered, ms(found.p50Ms), ms(found.p99Ms), `${count(found.rssMb)} MB`];
  });
  return table(
    ['Store', 'Jobs a second', 'Delivered', 'Median lateness', 'p99 lateness', 'Memory of a process'],
    lines,
  );
}

export function sections(results) {
  return {
    targets: targets(results),
    capacity: capacity(results),
    setting: table(['What', 'Which'], Object.entries(results.setting)),
  };
}

/** Rewrites each part of the page that lies between `<!-- NAME -->` and `<!-- end -->`. */
export function publish(results) {
  let page = readFileSync(PAGE, 'utf8');
  for (const [name, text] of Object.entries(sections(results))) {
    page = page.replace(new RegExp(`(<!-- ${name} -->).*?(<!-- end -->)`, 's'), (_, a, b) => `${a}\n${text}\n${b}`);
  }
  writeFileSync(PAGE, page);
  writeFileSync(
    CHART,
    chart((trial) => mediansOf(results, trial)),
  );
}
