import { defineConfig } from 'vitest/config';
import LongestFirst from './test/support/longest-first.js';

export default defineConfig(({ mode }) => ({
  test: {
    include: mode === 'quick' ? ['test/unit/**/*.test.js'] : ['test/**/*.test.js'],
    globalSetup: 'test/support/temp-root.js',
    setupFiles: 'test/support/skipped-files.js',
    reporters: ['default', './test/support/skip-reporter.js'],
    sequence: { sequencer: LongestFirst },
    // These only end a hang. With one core left, some tests that start many commands take most of a minute.
    testTimeout: 180_000,
    hookTimeout: 180_000,
    // Most tests wait on servers and timers, so more files than cores run well together.
    maxWorkers: 3,
    expect: { poll: { timeout: 20_000, interval: 20 } },
  },
}));
