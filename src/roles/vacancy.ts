import type { Fleet } from './fleet.js';

/** One revision of a role's record that has no live holder, and who should try first for it. */
export class Vacancy {
  readonly revision: number;
  /** When this node first saw it, on the monotonic clock. */
  readonly since: number;
  /** Whether the first choice waits on a new reading of the roster. */
  checking = false;
  #checked = false;

  constructor(revision: number, since: number) {
    this.revision = revision;
    this.since = since;
  }

  /**
   * The session that the record advises, or else the preferred one. The advice may be newer than this node's roster,
   * so it is set aside only once the roster has been read again. `onChecked` is called then.
   */
  firstChoice(fleet: Fleet, role: string, advised: string | undefined, onChecked: () => void): string | undefined {
    const { roster } = fleet;
    if (roster.isEligible(role, roster.member(advised))) return advised;
    if (advised === undefined || this.#checked) return roster.preferred(role)?.session;
    if (!this.checking) {
      this.checking = true;
      void fleet.reload().then(() => {
        this.checking = false;
        this.#checked = true;
        onChecked();
      });
    }
    return advised;
  }
}
