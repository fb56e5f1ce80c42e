// The table: each row's trials, and how their figures are held against its targets.
// A group's trials run in turn, round after round. A row's function gets the medians of each trial,
// and returns [work, Soloist's figure, the others', target, whether it is met].
import { failover, handOver, orphans } from './trials/leaders.js';
import { contended, uncontended } from './trials/locks.js';
import { manyRoles, rest } from './trials/rest.js';
import { start } from './trials/start.js';
import { ticks } from './trials/ticks.js';

export const count = (value) => Math.round(value).toLocaleString('en-US');
export const ms = (value) =>
  value === undefined ? 'none' : `${value < 10 && value % 1 ? value.toFixed(1) : count(value)} ms`;
// Rounded down, so that only all is 100%.
export const percent = (share) => `${Math.floor(share * 1000) / 10}%`;
const times = (ratio) => `${ratio.toFixed(2)} ×`;
const late = ({ p99Ms, delivered }) => `${ms(p99Ms)}${delivered < 1 ? ` (${percent(delivered)} delivered)` : ''}`;

/** The jobs that each store is tried with. */
export const CAPACITY = {
  SQLite: 2000,
  Redis: 10_000,
  PostgreSQL: 10_000,
  MySQL: 2000,
  MariaDB: 2000,
  ZooKeeper: 1000,
  Kubernetes: 100,
};

/** Judged on the worst round, not the median. */
export const allDelivered = ({ rounds }) => rounds.every(({ delivered, twice }) => delivered === 1 && twice === 0);

function delivery(work, soloist) {
  const least = Math.min(...soloist.rounds.map(({ delivered }) => delivered));
  return [`${work}: delivered`, percent(least), '', 'all, once each', allDelivered(soloist)];
}

function lateness(work, soloist, name, other, share, target) {
  const met = soloist.p99Ms <= share * other.p99Ms;
  return [`${work}: p99 lateness`, late(soloist), `${name} ${late(other)}`, target, met];
}

function tenThousand(store) {
  const work = `10,000 jobs, ${store}`;
  const trials = ['soloist', 'floor'].map((subject) => ticks(store, subject, 10_000));
  const lines = (soloist, floor) => {
    return [
      delivery(work, soloist),
      lateness(work, soloist, 'floor', floor, 2, '≤ 2 × floor'),
      [`${work}: memory of a process`, `${count(soloist.rssMb)} MB`, '', '≤ 150 MB', soloist.rssMb <= 150],
    ];
  };
  return row(`10,000 jobs, ${store}`, trials, lines);
}

function row(title, trials, lines) {
  return { title, groups: [trials], lines: (of) => lines(...trials.map(of)) };
}

function growth(work, small, large, key, unit) {
  const ratio = large[key] / small[key];
  const figures = `${count(small[key])} → ${count(large[key])} ${unit}`;
  return [work, `${times(ratio)} (${figures})`, '', '≤ about 10 ×', ratio <= 11];
}

const LOCK_PEERS = ['redis-semaphore', 'redlock', '@verrou/core'];
const HAND_OVER_STORES = ['Redis', 'PostgreSQL', 'ZooKeeper'];

export const ROWS = {
  'jobs-redis': row(
    '1,000 jobs, Redis',
    ['soloist', 'hand-made', 'bullmq', 'floor'].map((subject) => ticks('Redis', subject, 1000)),
    (soloist, handMade, bullmq, floor) => [
      delivery('1,000 jobs, Redis', soloist),
      lateness('1,000 jobs, Redis', soloist, 'croner + `SET NX`', handMade, 1 / 2, '≤ ½'),
      lateness('1,000 jobs, Redis', soloist, 'BullMQ', bullmq, 1 / 10, '≤ 1/10'),
      lateness('1,000 jobs, Redis', soloist, 'floor', floor).slice(0, 3),
    ],
  ),

  'jobs-postgres': row(
    '1,000 jobs, PostgreSQL',
    ['soloist', 'pg-boss'].map((subject) => ticks('PostgreSQL', subject, 1000)),
    (soloist, boss) => [
      delivery('1,000 jobs, PostgreSQL', soloist),
      lateness('1,000 jobs, PostgreSQL', soloist, 'pg-boss', boss, 1 / 5, '≤ 1/5'),
    ],
  ),

  'many-redis': tenThousand('Redis'),
  'many-postgres': tenThousand('PostgreSQL'),

  capacity: { groups: Object.entries(CAPACITY).map(([store, jobs]) => [ticks(store, 'soloist', jobs)]) },

  'many-peers': row(
    '10,000 jobs, Redis, the peers',
    ['soloist', 'hand-made', 'bullmq'].map((subject) => ticks('Redis', subject, 10_000)),
    (soloist, handMade, bullmq) => [
      [
        '10,000 jobs, Redis: delivered',
        percent(soloist.delivered),
        `croner + \`SET NX\` ${percent(handMade.delivered)}, BullMQ ${percent(bullmq.delivered)}`,
      ],
    ],
  ),

  lock: row('Uncontended lock', ['soloist', 'redis-semaphore'].map(uncontended), (soloist, peer) =>
    [
      ['one at a time', 'onePerSecond', 0.85],
      ['64 keys in flight', 'manyPerSecond', 1],
    ].map(([how, key, share]) => [
      `Lock and release, Redis, ${how}`,
      `${count(soloist[key])}/s`,
      `redis-semaphore ${count(peer[key])}/s`,
      `≥ ${share} ×`,
      soloist[key] >= share * peer[key],
    ]),
  ),

  contention: row('Contended lock', ['soloist', ...LOCK_PEERS].map(contended), (soloist, ...peers) => [
    [
      'One lock, 3 × 4 waiters, 5 ms hold: p99 wait',
      ms(soloist.p99Ms),
      peers.map(({ p99Ms }, index) => `${LOCK_PEERS[index]} ${ms(p99Ms)}`).join(', '),
      '≤ 1/10 of the best',
      peers.every(({ p99Ms }) => soloist.p99Ms <= p99Ms / 10),
    ],
  ]),

  'hand-over': row(
    'Hand-over on a clean stop',
    [...HAND_OVER_STORES.map((store) => handOver(store, 'soloist')), handOver('ZooKeeper', 'Curator')],
    (...all) =>
      HAND_OVER_STORES.map((store, at) => versusCurator(`Hand-over on a clean stop, ${store}`, all[at], all[3])),
  ),

  failover: row(
    'Failover after SIGKILL',
    [orphans, failover('Redis', 'soloist'), failover('ZooKeeper', 'soloist'), failover('ZooKeeper', 'Curator')],
    ({ roles, spreadMs }, redis, zookeeper, curator) => [
      versusCurator('Failover after SIGKILL, ttl 5 s, Redis', redis, curator),
      versusCurator('Failover after SIGKILL, ttl 5 s, ZooKeeper', zookeeper, curator),
      [`A dead node's ${count(roles)} roles, Redis: first led to last`, ms(spreadMs), '', '≤ 1 s', spreadMs <= 1000],
    ],
  ),

  start: row('Start', [start], ({ importMs, bareMs, unwanted }) => [
    ["`import 'soloist'`, whole process", ms(importMs), `bare \`node\` ${ms(bareMs)}`, '≤ 2 ×', importMs <= 2 * bareMs],
    ['Driver, command or dashboard files that it loads', count(unwanted), '', 'none', unwanted === 0],
  ]),

  'growth-jobs': row(
    'Ten times the jobs',
    [1000, 10_000].map((jobs) => ticks('Redis', 'soloist', jobs)),
    (few, many) => [growth('1,000 → 10,000 jobs: CPU of nodes and Redis', few, many, 'cpuMsPerSecond', 'ms/s')],
  ),

  growth: row(
    'Ten times the nodes',
    [5, 50].map((nodesEach) => ticks('Redis', 'soloist', 1000, { processes: 2, nodesEach })),
    (few, many) => [
      growth('10 → 100 nodes, 1,000 jobs: CPU of nodes and Redis', few, many, 'cpuMsPerSecond', 'ms/s'),
      growth('10 → 100 nodes: CPU to start them all', few, many, 'joinCpuMs', 'ms'),
    ],
  ),

  rest: atRest('Redis', 'PostgreSQL'),
  'rest-others': atRest('SQLite', 'MySQL', 'MariaDB', 'ZooKeeper', 'Kubernetes'),
};

function atRest(...stores) {
  return row(`At rest: ${stores.join(', ')}`, [rest(stores)], (figures) =>
    stores.map((store) => {
      const [key, unit] = store === 'SQLite' ? ['calls', 'calls/s'] : ['bytes', 'B/s'];
      const [one, many] = ['one', 'many'].map((size) => figures[`${store} ${size} ${key}`]);
      const show = (traffic) => `${key === 'calls' ? traffic.toFixed(1) : count(traffic)} ${unit}`;
      const cpu = figures[`${store} many cpu`];
      return [
        `A node at rest, ${count(manyRoles(store))} roles, ${store}`,
        `${show(many)}, ${(cpu * 100).toFixed(2)}% CPU`,
        `with one role ${show(one)}`,
        '≤ 1.2 ×; under 1%',
        many <= 1.2 * one && cpu < 0.01,
      ];
    }),
  );
}

function versusCurator(work, soloist, curator) {
  return [
    work,
    ms(soloist.medianMs),
    `Curator ${ms(curator.medianMs)}`,
    '≤ Curator',
    soloist.medianMs <= curator.medianMs,
  ];
}
