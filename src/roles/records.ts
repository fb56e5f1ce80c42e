// The stored records of roles and of the nodes that stand for them.
import { fields, flag, Kind, listOf, number, optional, text, tuple } from '../records/kind.js';
import type { Spec } from '../schedule/spec.js';
import type { Work } from '../session/stuck.js';

export interface RoleRecord {
  readonly holder?: { readonly session: string; readonly node: string; readonly term: string } | undefined;
  /** An operator asks the holder to hand over, to the session `to` or to anyone else. */
  readonly request?: { readonly to?: string } | undefined;
  /** The session that should try first. Advice only. */
  readonly next?: string | undefined;
  /** The role was moved to `next` on purpose, so others leave it for a ttl, and not only for a moment. */
  readonly reserved?: boolean | undefined;
  /** `next` was the preferred node when it was chosen. If it is no longer, it passes the role on. */
  readonly forBalance?: boolean | undefined;
}

export const ROLES = new Kind<RoleRecord>(
  'roles',
  fields({
    holder: optional(fields({ session: text, node: text, term: text })),
    request: optional(fields({ to: optional(text) })),
    next: optional(text),
    reserved: optional(flag),
    forBalance: optional(flag),
  }),
);

/** By session id. Apart from the heartbeat, so that a renewal's size does not grow with a node's roles. */
export interface MemberRecord {
  readonly ready: boolean;
  readonly stuck: readonly Work[];
  /** The digests of its pages of declarations. Identical nodes have identical pages, which are read once. */
  readonly pages: readonly string[];
  /** Absent on nodes of the first release, which place jobs and roles together, and follow every job's role. */
  readonly placesJobsApart?: boolean | undefined;
  readonly ttlMs?: number | undefined;
  /** Its event loop is blocked, under `maxStall`. The second thread sets this, and the node's next write drops it. */
  readonly stalled?: boolean | undefined;
  /** For operators. The name is the session's, and is here so that it outlasts the session. */
  readonly node?: string | undefined;
  readonly host?: string | undefined;
  readonly pid?: number | undefined;
  /** Not in its pages, where the first release would take them for roles, and place and move them with its own. */
  readonly shards?: readonly { readonly name: string; readonly count: number }[] | undefined;
}

export const MOST_SHARDS = 4096;
export const shardRole = (set: string, shard: number) => `${set}/shard-${shard}`;

/** The reverse of `shardRole`. The shard is NaN for any other name. */
export function shardOfRole(role: string): [set: string, shard: number] {
  const [, set = '', shard] = /^(.+)\/shard-(0|[1-9]\d*)$/s.exec(role) ?? [];
  return [set, Number(shard)];
}

export const MEMBERS = new Kind<MemberRecord>(
  'members',
  fields({
    ready: flag,
    stuck: listOf(fields({ kind: text, name: text })),
    pages: listOf(text),
    placesJobsApart: optional(flag),
    ttlMs: optional(number),
    stalled: optional(flag),
    node: optional(text),
    host: optional(text),
    pid: optional(number),
    shards: optional(listOf(fields({ name: text, count: number }))),
  }),
);

export interface Definition {
  readonly spec: Spec;
  readonly jitterMs: number;
  readonly strategy: string;
  /** The role that it shares, if it has none of its own. */
  readonly role?: string | undefined;
  /** A digest of its policies. */
  readonly policies: string;
  readonly successWithinMs?: number | undefined;
}

/** How a node stands for a role, or with `job`, how it defines a job. */
export interface Declaration {
  readonly prefer?: readonly string[] | undefined;
  readonly sticky?: boolean | undefined;
  readonly job?: Definition;
  /** A short hash of the job's command, if it has one. The first release does not read it. */
  readonly command?: string | undefined;
  /** The set, for a shard. Never stored. */
  readonly shardsOf?: string;
}

/** By `SESSION/NUMBER`. */
export type Page = readonly (readonly [declaration: Declaration, names: readonly string[]])[];

const declaration = fields({
  prefer: optional(listOf(text)),
  sticky: optional(flag),
  command: optional(text),
  job: optional(fields({ spec: fields({}), jitterMs: number, strategy: text, role: optional(text), policies: text })),
});
export const PAGES = new Kind<Page>('pages', listOf(tuple(declaration, listOf(text))));

export interface Pin {
  readonly node: string;
  readonly strict: boolean;
}

/** Operators' standing orders: `pin:ROLE` holds a Pin, and `drain:NODE` holds the node's name. */
export const RULES = new Kind<Pin>('rules', fields({ node: text, strict: flag }));
export const pinRule = (role: string) => `pin:${role}`;
export const drainRule = (node: string) => `drain:${node}`;

/** No record has this key. It is announced to make one session look for the roles that have been left to it. */
export const offersKey = (session: string) => `offers/${session}`;
