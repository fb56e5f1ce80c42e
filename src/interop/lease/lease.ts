// One standard Lease, read and written as client-go and fabric8 do.
import { randomInt } from 'node:crypto';
import { unreachable } from '../../stores/driver.js';
import { type Api, type KubeObject, revisionOf } from '../../stores/kubernetes/api.js';

interface Spec {
  readonly holderIdentity?: string;
  readonly leaseDurationSeconds?: number;
  readonly acquireTime?: string;
  readonly renewTime?: string;
  readonly leaseTransitions?: number;
}

interface Seen {
  /** Absent while there is no Lease. */
  readonly version: string | undefined;
  readonly spec: Spec;
  /** On this process's monotonic clock: `spec` had been written by then. */
  readonly sinceMs: number;
}

export interface Taken {
  readonly token: number;
  readonly sentAtMs: number;
  /** With the id, tells this term from every other. */
  readonly acquireTime: string;
}

/** The API wants six digits of fraction. Random ones keep apart two processes that share an id. */
const microTime = (ms: number) => new Date(ms).toISOString().replace('Z', `${randomInt(1000)}Z`.padStart(4, '0'));
const wholeSeconds = (ms: number) => Math.floor(ms / 1000);

export class Lease {
  readonly #api: Api;
  readonly #name: string;
  readonly #id: string;
  readonly #seconds: number;
  #seen: Seen = { version: undefined, spec: {}, sinceMs: 0 };
  /** The `acquireTime` of this process's last try, which may have landed whatever its reply said. */
  #tried: string | undefined;

  constructor(api: Api, name: string, id: string, seconds: number) {
    this.#api = api;
    this.#name = name;
    this.#id = id;
    this.#seconds = seconds;
  }

  /** The holder, unless this process has seen its lease run out. */
  async holder(): Promise<string | undefined> {
    const seen = await this.#read();
    return this.#leftMs(seen) > 0 ? seen.spec.holderIdentity : undefined;
  }

  /** Only while this process has no term. Resolves to how long the holder has left, where there is one. */
  async tryTake(): Promise<Taken | number> {
    const seen = await this.#read();
    const leftMs = this.#isTerm(seen, this.#tried) ? 0 : this.#leftMs(seen);
    if (leftMs > 0) return leftMs;
    const acquireTime = microTime(Date.now());
    const { holderIdentity, leaseTransitions = 0 } = seen.spec;
    const moves = seen.version !== undefined && holderIdentity !== this.#id;
    const spec = {
      holderIdentity: this.#id,
      leaseDurationSeconds: this.#seconds,
      acquireTime,
      renewTime: holderIdentity === this.#id ? nextRenewTime(seen) : acquireTime,
      leaseTransitions: leaseTransitions + (moves ? 1 : 0),
    };
    this.#tried = acquireTime;
    const sentAtMs = performance.now();
    const version = await this.#write(seen, spec);
    return version === undefined ? Infinity : { token: revisionOf(version), sentAtMs, acquireTime };
  }

  /** False once the Lease is no longer this term's. */
  renew({ acquireTime }: Taken): Promise<boolean> {
    return this.#change(acquireTime, (seen) => ({ renewTime: nextRenewTime(seen) }));
  }

  /** Frees the Lease if it is still the given term's, or by default that of the last try. */
  async release(acquireTime = this.#tried): Promise<void> {
    const now = microTime(Date.now());
    // Every field stays, as fabric8 cannot read a Lease that lacks one.
    const spec = { holderIdentity: '', leaseDurationSeconds: 1, acquireTime: now, renewTime: now };
    if (acquireTime !== undefined) await this.#change(acquireTime, () => spec);
    if (acquireTime === this.#tried) this.#tried = undefined;
  }

  /** A conflict alone is no loss: a write whose reply was lost, or a new label, also moves the version. */
  async #change(acquireTime: string, make: (seen: Seen) => Spec): Promise<boolean> {
    let seen = this.#isTerm(this.#seen, acquireTime) ? this.#seen : await this.#read();
    for (let tries = 0; tries < 3; tries++) {
      if (!this.#isTerm(seen, acquireTime)) return false;
      if (await this.#write(seen, make(seen))) return true;
      seen = await this.#read();
    }
    throw unreachable(this.#api.description, `the Lease ${this.#name} keeps changing (409)`);
  }

  #isTerm({ version, spec }: Seen, acquireTime: string | undefined): boolean {
    if (version === undefined || acquireTime === undefined) return false;
    return spec.holderIdentity === this.#id && spec.acquireTime === acquireTime;
  }

  /** Never judged by the times in the Lease, which come from another host's clock. */
  #leftMs({ spec, sinceMs }: Seen): number {
    if (!spec.holderIdentity) return 0;
    return sinceMs + (spec.leaseDurationSeconds ?? this.#seconds) * 1000 - performance.now();
  }

  async #read(): Promise<Seen> {
    return this.#see((await this.#api.get(this.#name)).object);
  }

  async #write({ version: resourceVersion }: Seen, spec: Spec): Promise<string | undefined> {
    const body = { metadata: { name: this.#name, resourceVersion }, spec };
    const { object } = await (resourceVersion ? this.#api.patch(this.#name, body, true) : this.#api.create(body));
    return object && this.#see(object).version;
  }

  #see(object: KubeObject | undefined): Seen {
    const version = object?.metadata.resourceVersion;
    if (version === this.#seen.version) return this.#seen;
    // The holder of a deleted Lease does not know yet, so it is waited out like any other.
    const spec = object ? ((object.spec ?? {}) as Spec) : this.#seen.spec;
    this.#seen = { version, spec, sinceMs: performance.now() };
    return this.#seen;
  }
}

/** client-go compares records at whole seconds, and would not notice a renewal within the last one's second. */
function nextRenewTime({ spec }: Seen): string {
  const [nowMs, lastMs] = [Date.now(), Date.parse(spec.renewTime ?? '')];
  const gap = wholeSeconds(lastMs) - wholeSeconds(nowMs);
  return microTime(gap >= 0 && gap < 3 ? (wholeSeconds(lastMs) + 1) * 1000 : nowMs);
}
