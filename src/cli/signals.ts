/** npm passes on the Ctrl-C that the terminal has sent already, and that is not a second one. */
const ECHO_MS = 1000;
let firstAt: number | undefined;

/** Notes a request to stop. A second one ends the process at once. */
export function exitIfRepeated(): void {
  firstAt ??= performance.now();
  if (performance.now() - firstAt > ECHO_MS) process.exit(1);
}

/** Resolves at the first SIGTERM or SIGINT, and keeps the process alive until then. */
export function askedToStop(): Promise<NodeJS.Signals> {
  const alive = setInterval(() => {}, 2 ** 30);
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals) => {
      exitIfRepeated();
      clearInterval(alive);
      resolve(signal);
    };
    process.on('SIGTERM', stop).on('SIGINT', stop);
  });
}
