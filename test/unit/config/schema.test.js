import { readFileSync, writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { SoloistFile } from '../../../src/config/schema.js';

const file = new URL('../../../soloist.schema.json', import.meta.url);

test('soloist.schema.json is current (to write it, run this with WRITE_SCHEMA=1, then npm run format)', () => {
  const schema = z.toJSONSchema(SoloistFile, { io: 'input', target: 'draft-7' });
  if (process.env.WRITE_SCHEMA) writeFileSync(file, JSON.stringify(schema, null, 2));
  expect(JSON.parse(readFileSync(file, 'utf8'))).toEqual(schema);
});
