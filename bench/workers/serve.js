/** Answers the calls of rig.js. A method that throws ends the process, and so the trial. */
export function serve(methods) {
  process.on('message', async ({ method, argument }) => process.send({ result: await methods[method](argument) }));
  process.on('disconnect', process.exit).on('SIGTERM', () => process.exit());
}

export function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}
