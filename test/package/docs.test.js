// The manual's code compiles against the built package, and its links lead somewhere.
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { tempFolder } from '../servers/process.js';
import { attempt, projectFiles, root } from './checkout.js';

const FENCE = /^ *```(\w*).*\n([\s\S]*?)^ *```$/gm;
const read = (page) => readFileSync(join(root, page), 'utf8');
const prose = (page) => read(page).replace(FENCE, '');
const pages = projectFiles().filter((file) => file.endsWith('.md'));

const compilerOptions = {
  target: 'es2023',
  lib: ['es2024', 'esnext.disposable'],
  module: 'nodenext',
  moduleDetection: 'force',
  types: ['node'],
  strict: true,
  experimentalDecorators: true,
  skipLibCheck: true,
  noEmit: true,
};

test('every ts block compiles on its own', { timeout: 120_000 }, async () => {
  const samples = pages.flatMap((page) =>
    [...read(page).matchAll(FENCE)]
      .filter(([, language]) => language === 'ts' || language === 'typescript')
      .map(({ 2: code, index, input }) => ({ page, code, line: input.slice(0, index).split('\n').length })),
  );
  expect(samples.length).toBeGreaterThan(0);
  // The outer node_modules has the drivers, and the inner one has this package.
  const outer = tempFolder();
  const folder = join(outer, 'samples');
  mkdirSync(join(folder, 'node_modules'), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(outer, 'node_modules'));
  symlinkSync(root, join(folder, 'node_modules/soloist'));
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions }));
  for (const [index, { code }] of samples.entries()) writeFileSync(join(folder, `${index}.mts`), code);

  const tsc = [join(root, 'node_modules/typescript/bin/tsc'), '--pretty', 'false'];
  const { code, output } = await attempt(process.execPath, tsc, folder);
  const inPage = (_, index, line) => `${samples[index].page}:${samples[index].line + Number(line)}`;
  expect(output.replace(/^(\d+)\.mts\((\d+),\d+\)/gm, inPage)).toBe('');
  expect(code).toBe(0);
});

/** The anchors that GitHub makes of a page's headings. */
function anchorsOf(page) {
  const headings = [...prose(page).matchAll(/^#+ (.*)/gm)];
  return headings.map(([, text]) =>
    text
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

test('every relative link leads to a file, and to a heading if it names one', () => {
  const links = pages.flatMap((page) =>
    [
      ...prose(page)
        .replace(/`[^`\n]*`/g, '')
        .matchAll(/(?:\]\(|(?:src|href)=")([^\s)"]+)/g),
    ]
      .map(([, target]) => ({ page, target }))
      .filter(({ target }) => !/^[a-z]+:/.test(target)),
  );
  expect(links.length).toBeGreaterThan(0);
  const broken = links.filter(({ page, target }) => {
    const [path, anchor] = decodeURI(target).split('#');
    const file = path ? join(dirname(page), path) : page;
    return !existsSync(join(root, file)) || (anchor && file.endsWith('.md') && !anchorsOf(file).includes(anchor));
  });
  expect(broken.map(({ page, target }) => `${page}: ${target}`)).toEqual([]);
});
