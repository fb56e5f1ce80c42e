/** Milliseconds on the host's monotonic clock, which every process shares and faketime is told to leave alone. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
