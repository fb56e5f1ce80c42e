// The summary, and the roles.
import { go, h, pager, section, table, UNFILTERED } from './dom.js';
import { leaderOf } from './jobs.js';
import { takesWork } from './nodes.js';
import { setChip } from './timers.js';
import { badge, counted, name, names } from './words.js';

export function summary(view) {
  const { attention, counts, nodes, absent, unledRoles, unownedSets, unreadable, troubledSets, timersError } = view;
  const show = (job) =>
    go(
      'chip',
      { ...UNFILTERED, q: job.name, open: job.name },
      { 'data-key': job.name },
      h('b', name(job.name)),
      ` ${job.problems.join(', ')}`,
    );
  const more = counts.attention - attention.length;
  const stuck = nodes.filter((node) => node.stuck.count > 0).map((node) => node.name);
  const dead = absent.filter(({ recent }) => recent).map((node) => node.name);
  const standing = nodes.filter(({ declares }) => declares);
  const faults = [
    nodes.length === 0 && h('p', h('b', 'No node is alive, so nothing runs.')),
    standing.length > 0 &&
      !standing.some(takesWork) &&
      h('p', h('b', 'No job or role runs: all their nodes are drained or not ready.')),
    dead.length > 0 &&
      h(
        'p',
        h('b', `${counted(dead.length, 'node')} died, and ${dead.length === 1 ? 'is' : 'are'} not back`),
        h('span', names(dead.slice(0, 6), dead.length)),
      ),
    unledRoles.count > 0 && h('p', h('b', 'No node leads'), h('span', names(unledRoles.first, unledRoles.count))),
    unownedSets.count > 0 &&
      h('p', h('b', 'Shards have no owner'), h('span', 'in ', names(unownedSets.first, unownedSets.count))),
    counts.attention > 0 &&
      h(
        'p',
        { 'data-key': 'jobs' },
        h('b', `${counted(counts.attention, 'job')} ${counts.attention === 1 ? 'needs' : 'need'} attention`),
        attention.map(show),
        more > 0 && go('chip', { ...UNFILTERED, show: 'attention' }, {}, `and ${more.toLocaleString()} more`),
      ),
    troubledSets.count > 0 &&
      h(
        'p',
        { 'data-key': 'timers' },
        h('b', `${counted(troubledSets.count, 'timer set')} ${troubledSets.count === 1 ? 'needs' : 'need'} attention`),
        troubledSets.first.map(setChip),
      ),
    timersError && h('p', h('b', 'Timers cannot be read'), h('span', timersError)),
    stuck.length > 0 && h('p', h('b', 'Work is stuck'), h('span', 'on ', names(stuck))),
    ...unreadable.map(
      ({ count, first, advice }) =>
        count > 0 &&
        h('p', h('b', `These records are ${advice.replaceAll('`', '"')}:`), h('span', names(first, count))),
    ),
  ].filter(Boolean);
  const calm = `No job needs attention. ${counted(counts.all, 'job')} on ${counted(standing.length || nodes.length, 'node')}, ${counts.paused} paused.`;
  return faults.length > 0 ? h('div.banner.bad', faults) : h('div.banner.good', h('p', calm));
}

export function rolesSection({ roles }) {
  const row = (role) =>
    h(
      'tbody',
      { 'data-key': role.name },
      h(
        'tr',
        h('th', { scope: 'row' }, name(role.name)),
        h('td', !role.leader && badge('bad', 'no leader'), leaderOf(role)),
        h('td', names(role.candidates)),
      ),
    );
  const content =
    roles.found === 0
      ? h('p.empty', 'No roles to show.')
      : table(['Role', 'Leader', 'Candidates'], roles.rows.map(row));
  return section('Roles', null, content, pager('roles', roles));
}
