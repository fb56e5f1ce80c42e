// Makes a checkout ready to run: installs the packages when they are missing, and builds.
import { execSync } from 'node:child_process';
import { existsSync } from 'node:fs';

// The compiler is absent after an install that left out the development packages.
const installed = ['.package-lock.json', 'typescript'].every((name) => existsSync(`node_modules/${name}`));
try {
  if (!installed) execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund', { stdio: ['ignore', 2, 2] });
  execSync('node scripts/build.js', { stdio: 'inherit' });
} catch {
  process.exit(1);
}
