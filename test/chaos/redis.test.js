import { shortRuns } from './short-run.js';

shortRuns('redis', 'redis-sentinel');
