export const jobs = {
  'trpc.billing.timers.Report': (run) => console.log(`reported for ${run.id}`),
  'trpc.billing.timers.Settle': (run) => console.log(`settled for ${run.id}`),
  'trpc.billing.timers.RefreshCache': (run) => console.log(`refreshed for ${run.id}`),
};

export const strategies = {
  schedulerA: 'leader',
  schedulerB: 'race',
};
