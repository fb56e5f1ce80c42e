import { shortRuns } from './short-run.js';

shortRuns('sqlite', 'postgres', 'mysql');
