import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test('the core has no import.meta, which tools that turn modules into CommonJS may leave as a syntax error', () => {
  const lines = readFileSync(new URL('../../dist/core.js', import.meta.url), 'utf8').split('\n');
  expect(lines.filter((line) => line.includes('import.meta'))).toEqual([]);
});
