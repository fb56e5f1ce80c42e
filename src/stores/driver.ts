// What every store needs around its client library.
import { messageOf, SoloistError } from '../base/errors.js';
import { setPatience, systemRuntime } from '../base/runtime.js';

/** The deadline for making tables or indexes at start-up. That takes many flushes, whatever the ttl. */
export const BUILD_TIMEOUT_MS = 30_000;

/** A URL with no user, password or query, for messages. Safe for malformed URLs too. */
export function redact(url: string): string {
  const scheme = /^[a-z][a-z0-9+.-]*:\/\//i.exec(url)?.[0];
  if (!scheme) return '(a URL with no scheme)';
  const rest = url.slice(scheme.length);
  const at = rest.lastIndexOf('@');
  // An @ after a ? may be in a password or in the query, so neither side of it is safe to show.
  if (/[?#]/.test(rest.slice(0, at + 1))) return `${scheme}…`;
  return scheme + rest.slice(at + 1).replace(/[?#;\s].*/s, '');
}

// Drivers hang commands and connection settings on their errors, and loggers print all of it.
function bare(error: unknown): Error {
  return Object.assign(new Error(messageOf(error)), { code: (error as { code?: unknown } | undefined)?.code });
}

export function unreachable(
  description: string,
  cause: unknown,
  remedy = 'Check that it is running and that this host can reach it.',
): SoloistError {
  if (cause instanceof SoloistError) return cause;
  return new SoloistError(
    'SOLOIST_UNREACHABLE',
    `The store at ${description} failed: ${messageOf(cause).replace(/\.$/, '')}.`,
    remedy,
    { cause: bare(cause) },
  );
}

export function forbidden(description: string, cause: unknown, remedy: string): SoloistError {
  const problem = `The store at ${description} refused: ${messageOf(cause).replace(/\.$/, '')}.`;
  return new SoloistError('SOLOIST_FORBIDDEN', problem, remedy, { cause: bare(cause) });
}

export function notCreated(description: string): SoloistError {
  return new SoloistError(
    'SOLOIST_NOT_FOUND',
    `No node has used the store at ${description} under this cluster name.`,
    'Check the store and the cluster name, or start a node first.',
  );
}

/** Rejects after `timeoutMs`, and calls `abandon` so that the caller can drop the silent connection. */
export function withDeadline<T>(call: Promise<T>, timeoutMs: number, abandon?: () => void): Promise<T> {
  return new Promise((resolve, reject) => {
    const { cancel } = setPatience(systemRuntime, timeoutMs, () => {
      reject(new Error(`no answer within ${timeoutMs} ms`));
      abandon?.();
    });
    call.then(cancel, cancel);
    call.then(resolve, reject);
  });
}
