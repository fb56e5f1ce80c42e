export { type ManualClock, manualClock } from './manual-clock.js';
export { memoryStore } from './memory-store.js';
