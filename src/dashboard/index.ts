export type { DashboardOptions } from './guard.js';
export { dashboardHandler } from './handler.js';
