import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { loadConfig } from '../../../src/config/index.js';
import { tempFolder } from '../../servers/process.js';

/** Loads `text` as the file `name`. `beside` holds other files, of which handlers.mjs is the handlers module. */
export function load(name, text, { beside = {}, ...options } = {}) {
  const folder = tempFolder({ [name]: text, ...beside });
  const handlers = beside['handlers.mjs'] && join(folder, 'handlers.mjs');
  return loadConfig(join(folder, name), { env: {}, handlers, ...options });
}

/** The message of the refusal, with no folder in it. */
export async function refusal(loading) {
  const error = await loading.then(
    () => expect.unreachable('it was accepted'),
    (thrown) => thrown,
  );
  expect(error.code, error.stack).toBe('SOLOIST_CONFIG');
  expect(error.cause).toBeUndefined();
  return error.message.replaceAll(/\/\S*soloist-\w+\//g, '');
}

/** What must not change with the way that a file is saved. */
export const meaning = ({ file, ...config }) => JSON.stringify(config).replaceAll(dirname(file), '');

export const SAVED_AS = {
  'a byte order mark': (text) => `\uFEFF${text}`,
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  'no final newline': (text) => text.trimEnd(),
  'trailing blanks': (text) => text.replaceAll('\n', ' \t\n'),
  'Chinese comments': (text) => `# 每天下午两点：生成报表\n${text}`,
};
