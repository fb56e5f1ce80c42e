import { startMariadb } from '../servers/mysql.js';
import { mysqlChecks } from './mysql-checks.js';

mysqlChecks(startMariadb);
