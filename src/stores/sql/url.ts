import { configError, quote } from '../../base/errors.js';
import { suggest } from '../../base/input.js';

const NO_HOST = 'no-host.invalid';

export interface Address {
  /** Empty where a parameter names a socket instead. */
  readonly host: string;
  readonly port: number | undefined;
  readonly user: string;
  readonly password: string;
  readonly database: string;
  readonly parameters: URLSearchParams;
}

/**
 * Reads a database's URL. The drivers would take a missing host as localhost, and pass over a misspelt
 * parameter: one that was meant to turn TLS on, or to choose the schema that the other nodes use.
 */
export function readUrl(text: string, shape: string, socketParameter: string, known: readonly string[]): Address {
  const wrong = (problem: string) =>
    configError(`store: this URL ${problem}.`, `Write ${shape}, with special characters percent-encoded.`);
  let address: Address;
  try {
    // A user with no host, as in user@/database?host=/socket, is usual here though it is no valid URL.
    const url = new URL(text.replace(/^([^/]*\/\/[^/]*@)\//, `$1${NO_HOST}/`));
    // A raw /, ? or # in a password ends the host early, and the password's start would pass for a port.
    if (url.hash || url.pathname.includes('@') || (!url.pathname && url.search.includes('@'))) throw new TypeError();
    address = {
      host: url.hostname === NO_HOST ? '' : decodeURIComponent(url.hostname).replace(/^\[(.*)]$/, '$1'),
      port: url.port ? Number(url.port) : undefined,
      user: decodeURIComponent(url.username),
      password: decodeURIComponent(url.password),
      database: decodeURIComponent(url.pathname.slice(1)),
      parameters: url.searchParams,
    };
  } catch {
    throw wrong('is malformed');
  }
  if (!address.host && !address.parameters.get(socketParameter)) throw wrong('has no host');
  if (address.host.includes(',')) throw wrong('has more than one host');
  for (const name of address.parameters.keys()) {
    if (known.includes(name)) continue;
    if (/\?.*@/s.test(text)) throw wrong('has an unknown parameter, or a ? in its password');
    throw configError(`store: the parameter ${quote(name)} is not known.`, suggest(name, known));
  }
  return address;
}
