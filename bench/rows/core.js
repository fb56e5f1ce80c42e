// Jobs, locks and leaders.
import { count, late, mb, ms, nameOf, percent, rate, times } from '../format.js';
import { changes } from '../trials/changes.js';
import { failover, handOver, orphans } from '../trials/leaders.js';
import { contended, queued, uncontended } from '../trials/locks.js';
import { manyRoles, rest } from '../trials/rest.js';
import { start } from '../trials/start.js';
import { ticks } from '../trials/ticks.js';
import { all, allDelivered, atMost, delivered, row } from './row.js';

/** The jobs that each store is tried with. */
export const CAPACITY = {
  SQLite: 2000,
  Redis: 10_000,
  PostgreSQL: 10_000,
  MySQL: 2000,
  MariaDB: 2000,
  MongoDB: 1000,
  ZooKeeper: 1000,
  Kubernetes: 100,
};

const delivery = (work, soloist) => [
  `${work}: delivered`,
  delivered(soloist),
  '',
  'all, once each',
  allDelivered(soloist),
];

function lateness(work, soloist, name, other, share, target, when = 'warm') {
  const met = atMost(soloist.p99Ms, share * other.p99Ms);
  return [`${work}: p99 lateness, ${when}`, late(soloist), `${nameOf(name)} ${late(other)}`, target, met];
}

function coldLateness(work, soloist, name, other, share, target) {
  const cold = ({ coldP99Ms, coldDelivered }) => ({ p99Ms: coldP99Ms, delivered: coldDelivered });
  return lateness(work, cold(soloist), name, cold(other), share, target, 'cold');
}

function tenThousand(store) {
  const work = `10,000 jobs, ${store}`;
  const trials = ['soloist', 'floor'].map((subject) => ticks(store, subject, 10_000));
  return row(work, trials, (soloist, floor) => [
    [
      `${work}: CPU of all nodes until evenly spread`,
      `${ms(soloist.startCpuMs)} (${ms(soloist.connectCpuMs)} to load and connect; the busiest leads ${percent(soloist.mostLed)})`,
      `floor ${ms(floor.startCpuMs)}`,
      '≤ 3 s',
      all(atMost(soloist.startCpuMs, 3000), atMost(soloist.mostLed, 1.1 / 3)),
    ],
    delivery(work, soloist),
    coldLateness(work, soloist, 'floor', floor).slice(0, 3),
    lateness(work, soloist, 'floor', floor, 2, '≤ 2 × floor'),
    [`${work}: memory of a process`, mb(soloist.rssMb), `floor ${mb(floor.rssMb)}`, '≤ 150 MB', soloist.rssMb <= 150],
    [`${work}: CPU of \`soloist status\``, ms(soloist.statusCpuMs), '', '≤ 1 s', atMost(soloist.statusCpuMs, 1000)],
  ]);
}

function growth(work, small, large, key, unit) {
  const ratio = large[key] / small[key];
  const figures = `${count(small[key])} → ${count(large[key])} ${unit}`;
  return [work, `${times(ratio)} (${figures})`, '', '≤ about 10 ×', atMost(ratio, 11)];
}

function oneChange(store, few, many) {
  return Object.entries({ Add: 'addCpuMs', Stop: 'stopCpuMs' }).map(([verb, key]) => [
    `${verb} one job beside 5,000, ${store}: CPU of all nodes`,
    ms(many[key]),
    `beside 50 ${ms(few[key])}`,
    '≤ 1.5 ×',
    atMost(many[key], 1.5 * few[key]),
  ]);
}

const LOCK_PEERS = ['redis-semaphore', 'redlock', '@verrou/core'];
const HAND_OVER_STORES = ['Redis', 'PostgreSQL', 'ZooKeeper'];

export const CORE_ROWS = {
  'jobs-redis': row(
    '1,000 jobs, Redis',
    ['soloist', 'hand-made', 'bullmq', 'floor'].map((subject) => ticks('Redis', subject, 1000)),
    (soloist, handMade, bullmq, floor) => [
      delivery('1,000 jobs, Redis', soloist),
      coldLateness('1,000 jobs, Redis', soloist, 'hand-made', handMade, 1 / 2, '≤ ½'),
      lateness('1,000 jobs, Redis', soloist, 'hand-made', handMade, 1 / 2, '≤ ½'),
      coldLateness('1,000 jobs, Redis', soloist, 'BullMQ', bullmq).slice(0, 3),
      lateness('1,000 jobs, Redis', soloist, 'BullMQ', bullmq, 1 / 10, '≤ 1/10'),
      coldLateness('1,000 jobs, Redis', soloist, 'floor', floor).slice(0, 3),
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

  changes: row(
    'Adding and stopping one job',
    ['Redis', 'PostgreSQL'].flatMap((store) => [changes(store, 50), changes(store, 5000)]),
    (...each) => [...oneChange('Redis', each[0], each[1]), ...oneChange('PostgreSQL', each[2], each[3])],
  ),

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

  lock: row('Uncontended lock', ['soloist', 'redis-semaphore', 'floor'].map(uncontended), (soloist, peer, floor) =>
    [
      ['one at a time', 'onePerSecond', 0.9],
      ['64 keys in flight', 'manyPerSecond', 1],
    ].map(([how, key, share]) => [
      `Lock and release, Redis, ${how}`,
      rate(soloist[key]),
      `redis-semaphore ${rate(peer[key])}, floor ${rate(floor[key])}`,
      `≥ ${share} ×`,
      atMost(share * peer[key], soloist[key]),
    ]),
  ),

  waiters: row('Ten times the waiters', [1000, 10_000].map(queued), (few, many) => [
    growth('One lock, 1,000 → 10,000 waiters, Redis: CPU', few, many, 'cpuMs', 'ms'),
  ]),

  contention: row('Contended lock', ['soloist', ...LOCK_PEERS].map(contended), (soloist, ...peers) => [
    [
      'One lock, 3 × 4 waiters, 5 ms hold: p99 wait',
      ms(soloist.p99Ms),
      peers.map(({ p99Ms }, index) => `${LOCK_PEERS[index]} ${ms(p99Ms)}`).join(', '),
      '≤ 1/10 of the best',
      all(...peers.map(({ p99Ms }) => atMost(soloist.p99Ms, p99Ms / 10))),
    ],
  ]),

  'hand-over': row(
    'Hand-over on a clean stop',
    [...HAND_OVER_STORES.map((store) => handOver(store, 'soloist')), handOver('ZooKeeper', 'Curator')],
    (...each) =>
      HAND_OVER_STORES.map((store, at) =>
        versusCurator(`Hand-over on a clean stop, ${store}`, each[at], each[3], store === 'Redis' ? 1 : 2),
      ),
  ),

  failover: row(
    'Failover after SIGKILL',
    [orphans, failover('Redis', 'soloist'), failover('ZooKeeper', 'soloist'), failover('ZooKeeper', 'Curator')],
    ({ roles, spreadMs }, redis, zookeeper, curator) => [
      versusCurator('Failover after SIGKILL, ttl 5 s, Redis', redis, curator),
      versusCurator('Failover after SIGKILL, ttl 5 s, ZooKeeper', zookeeper, curator),
      [
        `A dead node's ${count(roles)} roles, Redis: first led to last`,
        ms(spreadMs),
        '',
        '≤ 1 s',
        atMost(spreadMs, 1000),
      ],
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
  'rest-others': atRest('SQLite', 'MySQL', 'MariaDB', 'MongoDB', 'ZooKeeper', 'Kubernetes'),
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

function versusCurator(work, soloist, curator, multiple = 1) {
  return [
    work,
    ms(soloist.medianMs),
    `Curator ${ms(curator.medianMs)}`,
    multiple === 1 ? '≤ Curator' : `≤ ${multiple} × Curator`,
    atMost(soloist.medianMs, multiple * curator.medianMs),
  ];
}
