import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { launch } from '../servers/process.js';

test('the database refuses a holder that was frozen past its term', async () => {
  const demo = launch(process.execPath, [fileURLToPath(new URL('../../examples/fencing/demo.js', import.meta.url))]);
  onTestFinished(() => demo.stop('SIGTERM'));
  const [code] = await once(demo.child, 'close');
  const [stale, fresh] = demo.output().match(/(?<=token )\d+(?= read)/g) ?? [];
  expect(demo.output().trim().split('\n')).toEqual([
    `token ${stale} read 100`,
    `token ${fresh} read 100`,
    `token ${fresh} wrote 150`,
    `token ${stale} was refused`,
    expect.stringMatching(/^SOLOIST_LOST: /),
    'the balance is 150',
  ]);
  expect(Number(fresh)).toBeGreaterThan(Number(stale));
  expect(code).toBe(0);
});
