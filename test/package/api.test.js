import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { listApi } from '../../scripts/api.js';

test('docs/api.txt is current (to renew it: node scripts/api.js)', () => {
  expect(listApi()).toBe(readFileSync(new URL('../../docs/api.txt', import.meta.url), 'utf8'));
});
