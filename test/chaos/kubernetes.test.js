import { shortRuns } from './short-run.js';

shortRuns('kubernetes');
