// Automatic rebalancing. A role is looked at once after each change that touches it, when its candidates and its
// preferred node have been steady for a while. Each leader gives away its own misplaced roles, so no node coordinates.
import type { Timer } from '../base/runtime.js';
import type { Node } from '../session/node.js';
import type { RoleElection } from './election.js';
import type { Fleet } from './fleet.js';
import type { Member } from './roster.js';

const LOOK_AGAIN_MS = 50;
const BUSY_PAUSE_MS = 330;
/** A preferred node that never takes a role must not have its work stopped again and again. */
const MOST_RETRIES = 3;

export interface RebalancePolicy {
  readonly afterMs: number;
  readonly limit: number;
}

/**
 * How long one node has been a role's preferred node, less the time for which others have been. Nodes that declare
 * the same thing a moment apart change the preferred node for that moment. That must neither restart the wait, which
 * steady declarations would then do for ever, nor move the role if the wait happens to end just then.
 */
interface Wait {
  readonly favourite: Member | undefined;
  /** The favourite's net time, as of `since`. */
  readonly aheadMs: number;
  /** The preferred node from `since` on. */
  readonly preferred: Member | undefined;
  readonly since: number;
  /** When to look at the role. Like `since`, it is on the monotonic clock. */
  dueAt: number;
}

/** The wait after the preferred node may have changed. With no earlier wait, it starts from nothing. */
function nextWait(wait: Wait | undefined, preferred: Member | undefined, now: number, afterMs: number): Wait {
  const netMs = wait ? wait.aheadMs + (wait.preferred === wait.favourite ? 1 : -1) * (now - wait.since) : 0;
  const favourite = netMs > 0 ? wait?.favourite : wait?.preferred;
  const aheadMs = Math.min(Math.abs(netMs), afterMs);
  const dueAt = now + afterMs - (preferred === favourite ? aheadMs : 0);
  return { favourite, aheadMs, preferred, since: now, dueAt };
}

export class Rebalancer {
  readonly #node: Node;
  readonly #fleet: Fleet;
  readonly #find: (role: string) => RoleElection | undefined;
  #policy: RebalancePolicy | undefined;
  readonly #waits = new Map<string, Wait>();
  readonly #retries = new Map<string, number>();
  /** Roles on their way, and until when each counts against the limit. */
  readonly #moving = new Map<RoleElection, number>();
  #next: { readonly at: number; readonly timer: Timer } | undefined;

  constructor(
    node: Node,
    fleet: Fleet,
    policy: RebalancePolicy | undefined,
    find: (role: string) => RoleElection | undefined,
  ) {
    this.#node = node;
    this.#fleet = fleet;
    this.#policy = policy;
    this.#find = find;
  }

  /** The wait starts again for roles that are `unsettled`, which by default is all of them. The others keep theirs. */
  reconsider(roles: Iterable<string>, unsettled?: ReadonlySet<string>): void {
    if (!this.#policy) return;
    const now = this.#node.runtime.monotonic();
    for (const role of roles) {
      this.#retries.delete(role);
      if (!this.#find(role) && !this.#waits.has(role)) continue;
      const kept = unsettled && !unsettled.has(role) ? this.#waits.get(role) : undefined;
      const wait = nextWait(kept, this.#fleet.roster.preferred(role), now, this.#policy.afterMs);
      this.#waits.set(role, wait);
      this.#lookAt(wait, wait.dueAt);
    }
  }

  /** This node has taken a role because its first choice was slow, or has changed since the role was sent here. */
  readonly retry = (role: string): void => {
    const retries = this.#retries.get(role) ?? 0;
    if (!this.#policy || retries === MOST_RETRIES) return;
    this.reconsider([role]);
    this.#retries.set(role, retries + 1);
  };

  stop(): void {
    this.#policy = undefined;
    this.#next?.timer.cancel();
  }

  #lookAt(wait: Wait, at: number): void {
    const { runtime } = this.#node;
    wait.dueAt = at;
    if (this.#next && this.#next.at <= at) return;
    this.#next?.timer.cancel();
    this.#next = { at, timer: runtime.setTimer(at - runtime.monotonic(), () => void this.#look()) };
  }

  #destination(election: RoleElection | undefined): Member | undefined {
    const { roster } = this.#fleet;
    const preferred = election?.term && roster.preferred(election.role);
    if (!preferred || preferred.session === this.#node.sessions.current?.id) return undefined;
    return roster.isSticky(election.role) ? undefined : preferred;
  }

  async #look(): Promise<void> {
    const { runtime, clock, options } = this.#node;
    const startedAt = runtime.monotonic();
    const movable = ([role, { dueAt }]: [string, Wait]) => {
      const to = dueAt <= startedAt && this.#destination(this.#find(role));
      return to && !to.stalled && !this.#find(role)?.busy;
    };
    // An old roster could undo a pin.
    if ([...this.#waits].some(movable)) await this.#fleet.reload();
    if (!this.#policy) return;
    const now = runtime.monotonic();
    this.#next = undefined;
    for (const [election, until] of this.#moving) {
      if (election.leader !== undefined || now > until) this.#moving.delete(election);
    }
    for (const [role, wait] of this.#waits) {
      const election = this.#find(role);
      const to = this.#destination(election);
      const unsettledMs = to ? this.#fleet.roster.settledAt(role) - clock.now() : 0;
      if (wait.dueAt > startedAt) this.#lookAt(wait, wait.dueAt);
      else if (unsettledMs > 0) this.#lookAt(wait, now + unsettledMs);
      // A run in progress is not held up for balance, nor are the other jobs of its role: the move waits for a gap.
      else if (election?.contending || (to && (election?.busy || to.stalled))) this.#lookAt(wait, now + BUSY_PAUSE_MS);
      else if (!to || !election) this.#waits.delete(role);
      else if (this.#moving.size >= this.#policy.limit) this.#lookAt(wait, now + LOOK_AGAIN_MS);
      else {
        this.#waits.delete(role);
        this.#moving.set(election, now + options.shutdownTimeoutMs);
        void election.handOver(
          { session: to.session, forBalance: true },
          'the role is being moved to its preferred node',
        );
      }
    }
  }
}
