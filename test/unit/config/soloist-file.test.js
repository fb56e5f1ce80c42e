// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are the files' own placeholders
import { readFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/index.js';
import { load, meaning, refusal, SAVED_AS } from './files.js';

const yaml = (text, options) => load('soloist.yaml', text, options);
const job = (lines) => `jobs:\n  a:\n    command: ./a\n${lines.replace(/^/gm, '    ')}\n`;

test('reads connect options, jobs and roles', async () => {
  const text = `
store: \${DATABASE_URL}
cluster: \${CLUSTER:billing}
jobs:
  日报: { cron: "0 14 * * *", timezone: Asia/Shanghai, command: 'echo \${HOME}', timeout: 10m }
  poll: { every: 2s, module: ./poll.mjs }
  named: { delay: 5000, role: shared }
roles:
  bridge: { command: node bridge.js, prefer: [pod-a], sticky: "\${STICKY:true}" }
  shared:
`;
  const config = await yaml(text, {
    env: { DATABASE_URL: 'postgres://u:${p}@db/app' },
    beside: { 'poll.mjs': 'export default () => 1', 'handlers.mjs': 'export const jobs = { named: () => 2 }' },
  });
  expect(config.connect).toEqual({ store: 'postgres://u:${p}@db/app', cluster: 'billing' });
  expect(config.jobs[0]).toEqual({
    name: '日报',
    options: { cron: '0 14 * * *', timezone: 'Asia/Shanghai', timeout: '10m' },
    work: { command: 'echo ${HOME}', cwd: dirname(config.file) },
  });
  expect(config.jobs.slice(1).map(({ work }) => work.handler())).toEqual([1, 2]);
  expect(config.roles.map(({ name, options, work }) => [name, options, work?.command])).toEqual([
    ['bridge', { prefer: ['pod-a'], sticky: true }, 'node bridge.js'],
    ['shared', {}, undefined],
  ]);
});

test('reads counts from placeholders', async () => {
  const config = await yaml(`rebalance: { limit: "\${N:5}" }\n${job('every: 1s\nretry: ${N:2}')}`);
  expect([config.connect.rebalance, config.jobs[0].options.retry]).toEqual([{ limit: 5 }, 2]);
});

test('keeps a name that looks like a number as it is written', async () => {
  const { roles } = await load('soloist.yaml', 'roles:\n  0300:\n  1.10:\n  1.1:\n  1e3:\n');
  expect(roles.map(({ name }) => name)).toEqual(['0300', '1.10', '1.1', '1e3']);
});

test('reads JSON, indented with tabs', async () => {
  const text = JSON.stringify({ $schema: 'x', jobs: { a: { every: 1000, command: 'a' } } }, null, '\t');
  expect((await load('soloist.json', text)).jobs[0].options).toEqual({ every: 1000 });
});

test('merges an anchor into hundreds of jobs', async () => {
  const jobs = Array.from({ length: 500 }, (_, index) => `  j${index}: { <<: *all, timeout: ${index + 1} }\n`);
  const config = await yaml(`x-all: &all { every: 1s, command: a }\njobs:\n${jobs.join('')}`);
  expect(config.jobs[499].options).toEqual({ every: '1s', timeout: 500 });
});

test('the timezone option fills in for cron jobs that name no zone', async () => {
  const schedules = ['cron: "@daily"', 'cron: "@daily"\ntimezone: UTC', 'cron: CRON_TZ=UTC @daily', 'every: 1s'];
  const configs = await Promise.all(schedules.map((lines) => yaml(job(lines), { timezone: 'Asia/Tokyo' })));
  expect(configs.map(({ jobs }) => jobs[0].options.timezone)).toEqual(['Asia/Tokyo', 'UTC', undefined, undefined]);
});

test.each([
  ['${A}-${B:b}', 'a-b'],
  ['${B:${A}}', 'a'],
  ['${A:${UNSET}}', 'a'],
  ['${B:x:y}', 'x:y'],
  ['c${EMPTY:d}$A', 'c$A'],
])('expands %s', async (text, cluster) => {
  const config = await yaml(`cluster: ${text}\n${job('every: 1s')}`, { env: { A: 'a', EMPTY: '' } });
  expect(config.connect).toEqual({ cluster });
});

test.each([
  [job('cron: "@daily"\ntimezon: UTC'), 'soloist.yaml:5: jobs.a.timezon: is not a known key. Did you mean "timezone"?'],
  [job('schedule: "@daily"'), /jobs\.a\.schedule: is not a known key\. Use one of .*"cron"/],
  [job('cron: "61 * * * *"'), /:4: jobs\.a\.cron: .*Use 0 to 59/],
  [job('cron: "0 0 30 2 *"'), /:\d: jobs\.a.*never/],
  [job('cron: "@daily"\ntimezone: Asia/Peking'), /:5: jobs\.a\.timezone: .*IANA/],
  [job('every: soon'), /:4: jobs\.a\.every: .*not a duration/],
  [job('every: 1s\noverlap: yes'), /:5: jobs\.a\.overlap: .*"skip"/],
  [job('every: 1s\nstrategy: rase'), /:5: jobs\.a\.strategy: .*Did you mean "race"/],
  [job('every: 1s\nmodule: a.js'), /:5: jobs\.a\.module: .*with command/],
  [job('every: 1s\nretry: 5000'), /:5: jobs\.a\.retry: .*1 to 1000/],
  [job('every: 1s\nretry:\n  atempts: 2'), /:6: jobs\.a\.retry\.atempts: .*Did you mean "attempts"/],
  [job('every: 1s\nretry:\n  attempts: 2\n  backoff: soon'), /:7: jobs\.a\.retry\.backoff: .*not a duration/],
  [job('every: 1s\nstrategy: race\nsticky: true'), /:6: jobs\.a\.sticky: .*without a leader/],
  [job('every: 1s\njitter: 2h'), /:5: jobs\.a\.jitter: .*catchUpWindow/],
  [job('every: 1s\ntimeout: 0'), /:5: jobs\.a\.timeout: .*too short/],
  [job(`every: 1s\nrole: ${'r'.repeat(201)}`), /:5: jobs\.a\.role: .*200 bytes/],
  ['roles: { a: }\nttl: 10', /:2: ttl: .*too short/],
  ['roles: { a: }\nrebalance:\n  limit: 0', /:3: rebalance\.limit: /],
  ['roles: { a: }\nreconnect:\n  backoff: 2s\n  maxBackoff: 1s', /:4: reconnect\.maxBackoff: .*too short/],
  ['roles: { a: }\n]\n]', /:2: .*not valid YAML/],
  [']', /:1: .*not valid YAML/],
  [job('timeout: 1s'), /:2: jobs\.a: .*exactly one/],
  [job('cron: */5 * * * *'), /:4: .*[Qq]uote/],
  [job('cron: @daily'), /:4: .*quote/],
  [job('every: 1s\nevery: 2s'), /:5: the key "every" is repeated/],
  [job('every:\u00A01s\ntimeout: 1s'), /:4: has a no-break/],
  ['onFailure: \u00A0\njobs:', /:1: onFailure: .*no-break/],
  ['jobs:\n\ta: 1', /:2: .*tabs/],
  ['jobs:\n  a:\n    every: 1s', /:2: jobs\.a: has nothing to run/],
  ['jobs:\n  a:\n    every: 1s\n    command: true', /:4: jobs\.a\.command: .*in quotes/],
  ['jobs:\n  a:\n    every: 1s\n    module: gone.js', /:4: jobs\.a\.module: there is no file/],
  ['jobs:\n  - a', /:1: jobs: .*mapping/],
  ['jobs:\n  __proto__: {}', /:2: .*__proto__/],
  ['job:\n  a: 1', /:1: job: .*Did you mean "jobs"/],
  [`roles:\n  ${'r'.repeat(201)}:`, /:2: .*200 bytes/],
  ['roles:\n  a: { prefer: pod-a }', /:2: roles\.a\.prefer: .*list/],
  ['roles: { a: }\nrebalance:\n  after: soon', /:3: rebalance\.after: .*not a duration/],
  ['roles: { a: }\nttl: never', /:2: ttl: .*not a duration/],
  ['roles: { a: }\nstore: postgers://db', /:2: store: .*Did you mean "postgres"/],
  ['roles: { a: }\nstore: postgres://db/app?sslmod=require', /:2: store: .*Did you mean "sslmode"/],
  ['roles: { a: }\nstore: mysql://db', /:2: store: .*no database/],
  ['roles: { a: }\nstore: redis://db?prefx=a', /:2: store: .*Did you mean "prefix"/],
  ['roles: { a: }\nstore: mongodb://db', /:2: store: .*no database/],
  ['roles: { a: }\nstore: zookeeper://db:port', /:2: store: .*not valid/],
  ['roles: { a: }\nstore: kubernetes://a?resource=secret', /:2: store: .*configmap/],
  ['roles: { a: }\nstore: sqlite://host/a.db', /:2: store: .*no host/],
  ['roles: { a: }\nstore: ${URL}', /:2: store: URL is not set/],
  ['roles: { a: }\nnode: ${A', /:2: node: .*closing brace/],
  ['roles: { a: }\nnode: ${A:-b}', /:2: node: .*\$\{NAME:default\}/],
  ['roles: { a: }\n---\nroles: { b: }', /:3: a second YAML document/],
  ['# nothing', /no jobs or roles/],
  ['- a', /:1: .*not a mapping/],
  [Buffer.from('jobs:\n# \xb1\xa8\xb1\xed\n', 'latin1'), /:2: .*UTF-8/],
  [Buffer.from('\uFEFFjobs:', 'utf16le'), /:1: .*UTF-8/],
])('refuses %j', async (text, message) => expect(await refusal(yaml(text))).toMatch(message));

test.each([
  'store: "postgres://u:hunter2@db',
  'store: postgres://u:hunter2@db: x',
  'store: [postgres://u:hunter2@db]',
  'store: u:hunter2@db',
  'store: postgres://u:a?hunter2@db/app',
  'store: redis://u:a/hunter2@db',
  'store: *hunter2',
  'store: |hunter2',
  'store: ${URL:postgres://u:hunter2@db',
  'stor: postgres://u:hunter2@db',
  'ttl: postgres://u:hunter2@db',
  'postgres://u:hunter2@db: x',
  'jobs: { a: { every: 1s, command: [mysql, { p: hunter2 }] } }',
  'onFailure: { url: hooks.example/hunter2 }',
  'onFailure: https://hooks.example/hunter2',
  'onFailure: { https://hooks.example/hunter2 }',
  'jobs: { a: { every: 1s, command: a, ping: "https://a b/hunter2" } }',
])('keeps the secret in %s', async (line) => {
  expect(await refusal(yaml(`roles: { a: }\n${line}`))).not.toContain('hunter2');
});

test('points out a space that is none', async () => {
  const { notes } = await yaml('# 全角\u3000空格\nroles:\n  a: { command: node\u3000a.js }');
  expect(notes).toEqual([expect.stringMatching(/^Line 3 .*full-width space/)]);
});

test('a key cannot drive the terminal', async () => {
  expect(await refusal(yaml('"\\e[2J": 1'))).toContain('\\x1b[2J');
});

test.each([
  ['export const jobs = { reprot() {} }', /:2: jobs\.report: handlers\.mjs has no "report".*Did you mean "reprot"/],
  ['export const jobs = { report: 1 }', /:2: jobs\.report: .*not a function/],
  ['export const jobs = { report() {} }', /:4: roles\.bridge: handlers\.mjs has no "bridge"/],
  ['export const job = {}', /^handlers\.mjs: exports none/],
  ['export const strategies = { a: "rase" }', /^handlers\.mjs: strategies\.a: .*Did you mean "race"/],
  ['export const strategies = { a: 1 }', /^handlers\.mjs: strategies\.a: /],
  ['export const strategies = { race: () => true }', /^handlers\.mjs: strategies\.race: .*built-in/],
  ['throw new Error("boom")', /^handlers\.mjs: .*boom/],
])('refuses the handlers %s', async (source, message) => {
  const text = 'jobs:\n  report: { every: 1s }\nroles:\n  bridge:';
  expect(await refusal(yaml(text, { beside: { 'handlers.mjs': source } }))).toMatch(message);
});

describe('limits', () => {
  const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index)).join('\n');
  const tenTimes = (index) => `x-${index + 1}: &a${index + 1} [${Array(10).fill(`*a${index}`)}]`;

  test.each([
    ['size', '#'.repeat(1024 * 1024 + 1), /1 MiB/],
    ['jobs and roles', `roles:\n${lines(10_001, (index) => `  r${index}:`)}`, /:10002: .*10,000/],
    ['aliases', `x-a: &a 1\nx-b:\n${lines(1001, () => '  - *a')}`, /:1003: .*1000 aliases/],
    ['aliases that multiply', `x-0: &a0 1\n${lines(12, tenTimes)}`, /aliases cannot be expanded/],
    ['aliases that loop', 'jobs: &a { a: *a }', /aliases cannot be expanded/],
    ['tokens', `x-a: [${'1,'.repeat(200_000)}`, /250,000/],
    ['documents', lines(101, () => '---'), /:101: .*100 at most/],
    ['nesting', `x-a: ${'['.repeat(40)}${']'.repeat(40)}`, /32 levels/],
  ])('%s', async (_, text, message) => expect(await refusal(yaml(text))).toMatch(message));

  test('a file that is not there', async () => {
    expect(await refusal(loadConfig('no-such-file.yaml'))).toMatch(/^no-such-file\.yaml: cannot be read \(ENOENT/);
  });
});

describe.each(['yaml/soloist.yaml', 'crontab/crontab', 'trpc/trpc_go.yaml', 'spring/application.yaml'])(
  '%s',
  (path) => {
    const text = readFileSync(new URL(`../../../examples/${path}`, import.meta.url), 'utf8');
    const read = async (saved) =>
      meaning(
        await load(path.split('/')[1], saved.replace('poll.js', 'p.mjs'), {
          beside: { 'p.mjs': 'export default () => {}' },
        }),
      );

    test.each(Object.entries(SAVED_AS))('means the same with %s', async (_, save) => {
      expect(await read(save(text))).toBe(await read(text));
    });
  },
);

test('names need no quotes, and stay as they are written', async () => {
  const { connect, jobs, roles } = await yaml(
    `x-nodes: &nodes [01, 1.10, true]\ncluster: 2024\nnode: 007\n${job('every: 1s\nrole: 1e3')}` +
      'roles:\n  1e3: { prefer: [1, 2, 3] }\n  b: { prefer: *nodes }',
  );
  expect([connect, jobs[0].options.role]).toEqual([{ cluster: '2024', node: '007' }, '1e3']);
  expect(roles.map(({ options }) => options.prefer)).toEqual([
    ['1', '2', '3'],
    ['01', '1.10', 'true'],
  ]);
});

test('a bare duration stays milliseconds, with a note, and so does an uneven step', async () => {
  const { jobs, notes } = await yaml(
    `ttl: "\${TTL:3000}"\n${job('cron: "*/90 * * * * *"\ntimeout: 600\nretry: { attempts: 3, backoff: 5 }\njitter: 0')}`,
  );
  expect(jobs[0].options.timeout).toBe(600);
  expect(notes.map((note) => note.replace(/.*soloist.yaml:/, '')).sort()).toEqual([
    expect.stringMatching(/^1: ttl: 3000 has no unit/),
    expect.stringMatching(/^5: jobs.a.cron: .*not every 90 seconds.*every: 90s/),
    expect.stringMatching(/^6: jobs.a.timeout: 600 has no unit.*milliseconds.*"600s"/),
    expect.stringMatching(/^7: jobs.a.retry.backoff: 5 has no unit/),
  ]);
});

test.each([
  ['brackets', `jobs: ${'['.repeat(2000)}${']'.repeat(2000)}`],
  ['braces', `jobs: ${'{a: '.repeat(2000)}1${'}'.repeat(2000)}`],
  ['dashes', `jobs:\n ${'- '.repeat(20_000)}a`],
  ['indentation', Array.from({ length: 1200 }, (_, depth) => `${' '.repeat(depth)}a:`).join('\n')],
])('nesting by %s is refused by its limit', async (_, text) => {
  expect(await refusal(yaml(text))).toMatch(/^soloist.yaml:\d+: this is more than 32 levels deep/);
});

const LONG = 'k '.repeat(200_000);
test.each([
  ['key', `{ "${LONG}": 1, "jobs": {} }`],
  ['repeated key', `{ "${LONG}": 1, "${LONG}": 2 }`],
  ['name', `{ "jobs": { "${LONG}": { "every": "1s", "command": "a" } } }`],
  ['duration', job(`every: ${LONG}`)],
  ['zone', job(`cron: "@daily"\ntimezone: ${LONG}`)],
])('a long %s is not echoed whole', async (_, text) => {
  expect((await refusal(yaml(text))).length).toBeLessThan(1000);
});

test('background is for commands', async () => {
  expect((await yaml(job('every: 1s\nbackground: wait'))).jobs[0].work.background).toBe('wait');
  expect(await refusal(yaml('roles:\n  a: { background: wait }'))).toMatch(
    /:2: roles.a.background: .*without a command/,
  );
});

test.each([
  [`\`\`\`yaml\n${job('every: 1s')}\`\`\`\n`, /:1: this is a Markdown code fence/],
  [job('cron:'), /:4: jobs.a.cron: has no value/],
  [job('every: 1s\nretry: { backoff: 1s }'), /jobs.a.retry.attempts: is missing/],
])('names the cause in %j', async (text, expected) => expect(await refusal(yaml(text))).toMatch(expected));

test('warns of a cluster name in decomposed Unicode, which it keeps', async () => {
  const { connect, notes } = await yaml('cluster: café\nroles: { a: }'.normalize('NFD'));
  expect([connect.cluster, notes]).toEqual(['café'.normalize('NFD'), [expect.stringContaining('decomposed')]]);
});

describe('entries that could not run together', () => {
  const locks = (a, b) => `jobs:
  a: { every: 2s, command: ./a, lock: ${a} }
  b: { every: 2s, command: ./b, lock: ${b} }
`;
  const beside = (name, more = '') => `shards:
  s: { count: 2, command: ./s }
jobs:
  ${name}: { every: 2s, command: ./a${more} }
`;

  test.each([
    [locks('{ name: x, permits: 3 }', 'x'), /^soloist.yaml:3:.*"x" has permits: 1 here, and 3 in the job "a"/],
    [locks('{ name: x, shared: true }', '{ name: x, permits: 2 }'), /"x" has permits: 2 here, and 1 in the job "a"/],
    [beside('s/shard-1'), /^soloist.yaml:4:.*has the name of a shard/],
  ])('are refused: %s', async (text, message) => {
    expect(await refusal(yaml(text))).toMatch(message);
  });

  test.each([
    locks('{ name: x, permits: 1 }', '{ name: x, shared: true }'),
    locks('{ name: x, permits: 3 }', 'y'),
    beside('s/shard-2'),
    beside('s/shard-1', ', strategy: race'),
  ])('are told from those that can: %s', async (text) => {
    await expect(yaml(text)).resolves.toMatchObject({ format: 'soloist' });
  });
});
