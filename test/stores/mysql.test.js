import { startMysql } from '../servers/mysql.js';
import { mysqlChecks } from './mysql-checks.js';

mysqlChecks(startMysql);
