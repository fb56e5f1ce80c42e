/** npm passes on the Ctrl-C that the terminal has sent already, and that is not a second one. */
const ECHO_MS = 1000;

/** Resolves at the first SIGTERM or SIGINT, and keeps the process alive until then. Another ends it at once. */
export function askedToStop(): Promise<NodeJS.Signals> {
  const alive = setInterval(() => {}, 2 ** 30);
  let firstAt: number | undefined;
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals) => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > ECHO_MS) process.exit(1);
      clearInterval(alive);
      resolve(signal);
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
}
