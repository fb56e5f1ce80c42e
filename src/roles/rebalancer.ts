// Automatic rebalancing. A role is looked at once for each change that touches it, when it has had no other for a
// while, so changes to other roles neither hold it up nor undo its step-down. Each leader gives away its own misplaced
// roles, so no node coordinates.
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

export class Rebalancer {
  readonly #node: Node;
  readonly #fleet: Fleet;
  readonly #find: (role: string) => RoleElection | undefined;
  #policy: RebalancePolicy | undefined;
  /** When to look at each role, on the monotonic clock. */
  readonly #due = new Map<string, number>();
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

  /** A role that is not `unsettled` keeps the wait that it has, or new declarations could put its move off for ever. */
  reconsider(roles: Iterable<string>, unsettled?: ReadonlySet<string>): void {
    if (!this.#policy) return;
    const at = this.#node.runtime.monotonic() + this.#policy.afterMs;
    for (const role of roles) {
      this.#retries.delete(role);
      if (this.#find(role) && (!unsettled || unsettled.has(role) || !this.#due.has(role))) this.#lookAt(role, at);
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

  #lookAt(role: string, at: number): void {
    const { runtime } = this.#node;
    this.#due.set(role, at);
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
    const movable = ([role, at]: [string, number]) => {
      const to = at <= startedAt && this.#destination(this.#find(role));
      return to && !to.stalled && !this.#find(role)?.busy;
    };
    // An old roster could undo a pin.
    if ([...this.#due].some(movable)) await this.#fleet.reload();
    if (!this.#policy) return;
    const now = runtime.monotonic();
    this.#next = undefined;
    for (const [election, until] of this.#moving) {
      if (election.leader !== undefined || now > until) this.#moving.delete(election);
    }
    for (const [role, at] of this.#due) {
      const election = this.#find(role);
      const to = this.#destination(election);
      const unsettledMs = to ? this.#fleet.roster.settledAt(role) - clock.now() : 0;
      if (at > startedAt) this.#lookAt(role, at);
      else if (unsettledMs > 0) this.#lookAt(role, now + unsettledMs);
      // A run in progress is not held up for balance, nor are the other jobs of its role: the move waits for a gap.
      else if (election?.contending || (to && (election?.busy || to.stalled))) this.#lookAt(role, now + BUSY_PAUSE_MS);
      else if (!to || !election) this.#due.delete(role);
      else if (this.#moving.size >= this.#policy.limit) this.#lookAt(role, now + LOOK_AGAIN_MS);
      else {
        this.#due.delete(role);
        this.#moving.set(election, now + options.shutdownTimeoutMs);
        void election.handOver(
          { session: to.session, forBalance: true },
          'the role is being moved to its preferred node',
        );
      }
    }
  }
}
