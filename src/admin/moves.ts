// Moving leaders. Only its holder ends a term, so a move is a request in the role's record, and then a wait.
import { type Duration, formatMs, toMs } from '../base/duration.js';
import { messageOf, quote, SoloistError } from '../base/errors.js';
import { checkOptions, oneOf } from '../base/input.js';
import { ROLES, type RoleRecord } from '../roles/records.js';
import type { Roster } from '../roles/roster.js';
import { checkKnown, checkList, LOOK_AGAIN_MS, leaderOf, type Survey } from './survey.js';

export interface Move {
  role: string;
  /** Node names: the leader before, and the leader after or the one intended. */
  from: string | null;
  to: string | null;
  /** `planned` is for a dry run. A drain's `moved` with no `to` means that the role was given up, and no node took it. */
  result: 'moved' | 'already-right' | 'planned' | 'failed';
  /** Why it failed, or why a role that has left a drained node has no leader. */
  reason?: string;
}

export interface MoveOptions {
  /** How long to wait for each move. Default 30s. */
  timeout?: Duration | undefined;
}

export interface RebalanceOptions extends MoveOptions {
  /** Roles, or sets of shards. Default: all, jobs' own roles too. */
  roles?: readonly string[] | undefined;
  dryRun?: boolean | undefined;
  onProgress?: ((progress: { done: number; total: number }) => void) | undefined;
}

const AT_A_TIME = 100;
const NO_CANDIDATE = 'no live, ready, undrained node may lead it';

export const moveTimeoutMs = ({ timeout = 30_000 }: MoveOptions): number => toMs(timeout, 'timeout');

export async function rebalance(survey: Survey, options: RebalanceOptions): Promise<Move[]> {
  checkOptions(options, ['roles', 'dryRun', 'timeout', 'onProgress'], 'rebalance');
  checkList(options.roles, 'roles');
  const timeoutMs = moveTimeoutMs(options);
  const dryRun = oneOf(options.dryRun, 'dryRun', [false, true]);
  if (!dryRun) await awaitRestarts(survey, options.roles, timeoutMs);
  const [roster, records] = await Promise.all([survey.roster(), survey.link.readAll(ROLES)]);
  const known = new Set(roster.roleNames());
  const sets = new Set(roster.members.flatMap(({ shards = [] }) => shards.map(({ name }) => name)));
  const named = new Set(options.roles);
  for (const role of named) if (!known.has(role) && !sets.has(role)) checkKnown('role', role, [...sets, ...known]);
  const isChosen = (role: string) => {
    const set = roster.setOf(role);
    if (set === undefined || named.has(role)) return !options.roles || named.has(role);
    // A set may have thousands of shards, so those that are already right are left out.
    const preferred = roster.preferred(role);
    return (!options.roles || named.has(set)) && (!preferred || preferred !== leaderOf(roster, records.get(role)));
  };

  const moves = [...known]
    .filter(isChosen)
    .sort()
    .map((role): Move => {
      const [leader, preferred] = [leaderOf(roster, records.get(role)), roster.preferred(role)];
      const move = { role, from: leader?.name ?? null, to: preferred?.name ?? null };
      if (!preferred) return { ...move, result: 'failed', reason: NO_CANDIDATE };
      return { ...move, result: leader === preferred ? 'already-right' : 'planned' };
    });
  // An earlier move that still waits for the leader's work would take the role from where it should be.
  const isLeaving = ({ role }: Move) => records.get(role)?.request?.to !== undefined;
  const staying = dryRun ? [] : moves.filter((move) => move.result === 'already-right' && isLeaving(move));
  await Promise.all(staying.map(({ role }) => survey.link.update(ROLES, role, keptByHolder)));
  const planned = dryRun ? [] : moves.filter(({ result }) => result === 'planned');
  const targets = new Map(planned.map(({ role }) => [role, roster.preferred(role)?.session]));
  for (let done = 0; done < planned.length; ) {
    const wave = planned.slice(done, done + AT_A_TIME);
    await carryOut(survey, wave, timeoutMs, (role) => targets.get(role));
    done += wave.length;
    options.onProgress?.({ done, total: planned.length });
  }
  return moves;
}

const keptByHolder = (record: RoleRecord | undefined) =>
  record?.holder && record.request?.to ? { ...record, request: { to: record.holder.session } } : record;

/** Placement changes when the old session of a restarted node expires, so a move made before that may be for nothing. */
async function awaitRestarts(survey: Survey, roles: readonly string[] | undefined, timeoutMs: number): Promise<void> {
  const deadline = survey.link.runtime.monotonic() + timeoutMs;
  await survey.watch([], async () => {
    const [roster, now] = await Promise.all([survey.roster(), survey.now()]);
    const isNamed = (role: string) => !roles || roles.includes(role) || roles.includes(roster.setOf(role) ?? role);
    const unsettled = roster.roleNames().some((role) => roster.settledAt(role) > now && isNamed(role));
    return unsettled && survey.link.runtime.monotonic() < deadline ? 5 * LOOK_AGAIN_MS : true;
  });
}

export async function stepDown(survey: Survey, role: string, options: MoveOptions): Promise<Move> {
  checkOptions(options, ['timeout'], 'stepDown');
  const timeoutMs = moveTimeoutMs(options);
  const roster = await survey.roster();
  checkKnown('role', role, roster.roleNames());
  const leader = leaderOf(roster, await survey.link.read(ROLES, role));
  const move: Move = { role, from: leader?.name ?? null, to: null, result: 'planned' };
  if (!leader) return { ...move, result: 'failed', reason: 'it has no leader' };
  await carryOut(survey, [move], timeoutMs, () => undefined);
  return move;
}

/** Waits for a drained node's roles to go. It hands them over by itself, so there is nothing to ask. */
export async function awaitDrain(survey: Survey, node: string, moves: Move[], timeoutMs: number): Promise<void> {
  await awaitMoves(survey, moves, timeoutMs, ({ role }, record, roster) => {
    const leader = leaderOf(roster, record);
    return leader ? leader.name !== node : !roster.preferred(role);
  }).catch((cause) => {
    if (!(cause instanceof SoloistError)) throw cause;
    const problem = `The node ${quote(node)} is drained, but where its roles went is not known: ${cause.message}`;
    throw new SoloistError(cause.code, problem, '', { cause });
  });
  for (const move of moves) if (move.result === 'moved' && move.to === null) move.reason = NO_CANDIDATE;
}

/** Asks for each role to go to a session or, with none, to anyone under a new term. Fills in the results. */
async function carryOut(
  survey: Survey,
  moves: Move[],
  timeoutMs: number,
  target: (role: string) => string | undefined,
) {
  const { link } = survey;
  const asked = new Map<string, string | undefined>();
  const ask = async (move: Move) => {
    const to = target(move.role);
    try {
      await link.update(ROLES, move.role, (record) => {
        asked.set(move.role, record?.holder?.term);
        if (!record?.holder)
          return to === undefined ? record : { ...record, next: to, reserved: true, forBalance: true };
        return record.holder.session === to ? record : { ...record, request: to === undefined ? {} : { to } };
      });
    } catch (error) {
      Object.assign(move, { result: 'failed', reason: messageOf(error) });
    }
  };
  const keys = moves.map(({ role }) => ROLES.key(role));
  await survey.change(keys, () => Promise.all(moves.map(ask)));
  await awaitMoves(survey, moves, timeoutMs, (move, record, roster) => {
    const leader = leaderOf(roster, record);
    const to = target(move.role);
    if (!leader || (leader.session !== to && record?.holder?.term === asked.get(move.role))) return false;
    if (to !== undefined && leader.session !== to) move.reason = `${leader.name} took it instead`;
    return true;
  });
}

async function awaitMoves(
  survey: Survey,
  moves: Move[],
  timeoutMs: number,
  isOver: (move: Move, record: RoleRecord | undefined, roster: Roster) => boolean,
): Promise<void> {
  const { link } = survey;
  const deadline = link.runtime.monotonic() + timeoutMs;
  const keys = moves.map(({ role }) => ROLES.key(role));
  await survey.watch(keys, async () => {
    const open = moves.filter(({ result }) => result === 'planned');
    const records = await Promise.all(open.map(({ role }) => link.read(ROLES, role)));
    const roster = await survey.roster();
    const late = link.runtime.monotonic() >= deadline;
    for (const [index, move] of open.entries()) {
      const leader = leaderOf(roster, records[index]);
      if (isOver(move, records[index], roster)) {
        move.result = move.reason ? 'failed' : 'moved';
        if (!move.reason) move.to = leader?.name ?? null;
      } else if (late) {
        move.result = 'failed';
        move.reason = leader
          ? `${leader.name} was still at work after ${formatMs(timeoutMs)}; it hands over when that ends`
          : `no node took it within ${formatMs(timeoutMs)}`;
      }
    }
    return open.every(({ result }) => result !== 'planned') || LOOK_AGAIN_MS;
  });
}
