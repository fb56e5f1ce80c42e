// Who may look, and who may change things.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { BlockList, isIP } from 'node:net';
import { configError, quote } from '../base/errors.js';
import { checkOptions, oneOf } from '../base/input.js';

export interface DashboardOptions {
  /**
   * A secret that the page asks for. Without one, only this machine is served. `false` serves everyone who reaches
   * the handler, for a server that has a login of its own.
   */
  token?: string | false | undefined;
  /** The host names that it answers to, besides loopback's. Default: any with a token, none without. */
  hosts?: readonly string[] | undefined;
  /** Refuses every change, and shows no buttons for them. */
  readOnly?: boolean | undefined;
}

export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

export function isLoopback(host: string): boolean {
  const address = host.replace(/^\[(.*)\]$/, '$1');
  const family = isIP(address);
  return family === 0 ? host === 'localhost' : LOOPBACK.check(address, family === 4 ? 'ipv4' : 'ipv6');
}

/** The name in `NAME[:PORT]`, as a browser would write it. */
const hostName = (host: string) => (/[@/\\?#*]/.test(host) ? undefined : URL.parse(`http://${host}`)?.hostname);

const digest = (text: string) => createHash('sha256').update(text).digest();

function toHosts(hosts: readonly string[]): string[] {
  if (!Array.isArray(hosts)) throw configError('hosts: is not a list.', "Use a list such as ['ops.example.com'].");
  return hosts.map((host) => {
    const name = typeof host === 'string' && hostName(host);
    if (!name)
      throw configError(`hosts: ${quote(host)} is not a host name.`, 'Leave out schemes, paths and wildcards.');
    return name;
  });
}

export class Guard {
  readonly readOnly: boolean;
  readonly #token: Buffer | undefined;
  readonly #localOnly: boolean;
  /** Undefined allows any: a site that points its own name here still lacks the token. */
  readonly #hosts: string[] | undefined;

  constructor(options: DashboardOptions) {
    checkOptions(options, ['token', 'hosts', 'readOnly'], 'The dashboard');
    const { token, hosts } = options;
    this.readOnly = oneOf(options.readOnly, 'readOnly', [false, true]);
    if (token !== undefined && token !== false && !(typeof token === 'string' && /^[!-~]+$/.test(token))) {
      throw configError('token: is empty, or cannot go in a header.', 'Use printable ASCII with no spaces.');
    }
    this.#token = token ? digest(`Bearer ${token}`) : undefined;
    this.#localOnly = token === undefined;
    this.#hosts = token && hosts === undefined ? undefined : toHosts(hosts ?? []);
    if (this.#localOnly && this.#hosts?.length) {
      throw configError('hosts: another host name needs a token.', 'Set one.');
    }
  }

  /** For every request. */
  admit({ headers: { host = '', origin }, socket }: IncomingMessage): void {
    // Any client can write "localhost" in a header, so the connection is checked too.
    if (this.#localOnly && !isLoopback(socket.remoteAddress ?? '')) {
      throw new Refusal(403, 'This dashboard has no token, so it serves its own machine only. Give it a token.');
    }
    const name = hostName(host);
    if (!name || (this.#hosts && !isLoopback(name) && !this.#hosts.includes(name))) {
      throw new Refusal(403, `This dashboard does not answer to ${quote(host)}. Add that name to its hosts.`);
    }
    if (origin !== undefined && URL.parse(origin)?.host !== host.toLowerCase()) {
      throw new Refusal(403, 'This request came from another origin. A proxy must pass on the Host header.');
    }
  }

  /** The page's own files hold nothing of the cluster, and must load in order to ask for the token. */
  allowReading({ headers }: IncomingMessage): void {
    if (this.#token && !timingSafeEqual(this.#token, digest(headers.authorization ?? ''))) {
      throw new Refusal(401, 'The token is missing or wrong.');
    }
  }

  allowChange(request: IncomingMessage): void {
    this.allowReading(request);
    if (this.readOnly) throw new Refusal(403, 'This dashboard is read-only.');
    // Behind a proxy only the browser knows the scheme, so its own verdict counts too.
    const { origin, 'sec-fetch-site': site = 'same-origin' } = request.headers;
    if (origin === undefined || site !== 'same-origin') {
      throw new Refusal(403, "Changes are taken from the dashboard's own page only.");
    }
  }
}
