// Makes a checkout ready to run: installs the packages when they are missing, and builds.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

const missing = !existsSync('node_modules/.package-lock.json');
try {
  // Installing builds too, through the prepare script.
  execSync(missing ? 'npm ci --include=dev' : 'node scripts/build.js', { stdio: 'inherit' });
} catch {
  process.exit(1);
}
