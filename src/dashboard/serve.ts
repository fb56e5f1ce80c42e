// The dashboard on a server of its own.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { configError, messageOf, quote } from '../base/errors.js';
import type { Admin } from '../index.js';
import { type DashboardOptions, isLoopback } from './guard.js';
import { dashboardHandler } from './handler.js';

export interface ServeOptions extends DashboardOptions {
  /** Default 0: any free port. */
  port?: number | undefined;
  /** Default 127.0.0.1. Any address but loopback needs a token. */
  host?: string | undefined;
  token?: string | undefined;
}

/** `url` never holds the token, so it is safe to print. */
export async function serveDashboard(
  admin: Admin,
  { port = 0, host = '127.0.0.1', ...options }: ServeOptions = {},
): Promise<{ url: string; close(): Promise<void> }> {
  if (!Number.isInteger(port) || port < 0 || port > 65_535) {
    throw configError(`port: ${quote(port)} is not a port.`, 'Use a whole number from 0 to 65535.');
  }
  const local = isLoopback(host);
  if (!local && !options.token) {
    throw configError(`The dashboard needs a token to listen on ${quote(host)}.`, 'Set one, or listen on 127.0.0.1.');
  }
  const server = createServer(
    dashboardHandler(admin, { ...options, hosts: options.hosts ?? (local ? [] : undefined) }),
  );
  try {
    await once(server.listen(port, host), 'listening');
  } catch (cause) {
    throw configError(`The dashboard cannot listen: ${messageOf(cause)}.`, 'Choose another port or host.', { cause });
  }
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${isIPv6(bound.address) ? `[${bound.address}]` : bound.address}:${bound.port}/`,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
