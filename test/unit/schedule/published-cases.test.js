// Expected results from the unit tests of Spring Framework, Quartz, robfig/cron, Cronos and croniter.
// They are not part of this project, and are read where they lie.
import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { nextTicks } from '../../../src/schedule/next-ticks.js';

const file = new URL('../../../../shared/data/cron-cases.jsonl', import.meta.url);

function outcome({ expr, dialect, tz, after }) {
  try {
    return nextTicks({ cron: expr, dialect, timezone: tz }, { after })[0]?.getTime() ?? null;
  } catch (error) {
    return error.code ?? error;
  }
}

test('gives the results that other cron libraries publish', ({ skip }) => {
  skip(!existsSync(file), '../shared/data/cron-cases.jsonl is absent');
  const rows = readFileSync(file, 'utf8').trim().split('\n').map(JSON.parse);
  const expected = (row) => (row.invalid ? 'SOLOIST_CONFIG' : row.next && Date.parse(row.next));
  expect(rows.length).toBeGreaterThan(0);
  expect(rows.filter((row) => outcome(row) !== expected(row))).toEqual([]);
});
