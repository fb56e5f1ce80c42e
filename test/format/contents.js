// The names in every fixture. Each needs escaping in some store.
export const CLUSTER = 'billing/{é}';
export const JOB = 'invoice/März';
export const ROLE = 'reports 100%';
export const LOCK = 'order:42/Ü';
export const SCHEDULE = { cron: '0 * * * *', timezone: 'Asia/Shanghai' };

export const fixture = (file) => new URL(`../fixtures/format-1/${file}`, import.meta.url);

/** A status, less what depends on where and when it is read. */
export const lasting = ({ store, now, ...status }) => status;
