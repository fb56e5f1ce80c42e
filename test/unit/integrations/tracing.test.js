import { once } from 'node:events';
import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { expect, onTestFinished, test } from 'vitest';
import { connect } from '../../../src/index.js';
import { traced } from '../../../src/jobs/tracing.js';
import { manualClock, memoryStore } from '../../../src/testing/index.js';

/** Runs one tick, inside an unrelated span, with the SDK registered after the job. */
async function traceTick(options, handler) {
  const clock = manualClock('2030-01-01T00:00:30Z');
  const cluster = await connect({ store: memoryStore({ clock }) });
  onTestFinished(() => cluster.close());
  await cluster.schedule('invoice', { every: '1m', ...options }, handler).ready;
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  onTestFinished(() => {
    trace.disable();
    context.disable();
  });
  await trace.getTracer('test').startActiveSpan('unrelated', () => clock.advance('1m'));
  return { spans: exporter.getFinishedSpans(), history: await cluster.admin.history('invoice') };
}

test('with no provider the handler is called as it is', () => {
  const run = {};
  expect(traced((given) => given)(run)).toBe(run);
});

test('a run is a root span, and the parent of what its handler traces', async () => {
  const { spans, history } = await traceTick({}, async () => {
    await Promise.resolve();
    trace.getTracer('test').startSpan('query').end();
  });
  expect(spans.map(({ name }) => name)).toEqual(['query', 'run invoice']);
  const [query, run] = spans;
  expect(query.parentSpanContext.spanId).toBe(run.spanContext().spanId);
  expect(run.parentSpanContext).toBeUndefined();
  expect(run.status.code).toBe(SpanStatusCode.UNSET);
  expect(run.attributes).toEqual({
    'soloist.job': 'invoice',
    'soloist.run.id': 'invoice@2030-01-01T00:01:00.000Z',
    'soloist.run.scheduled_at': '2030-01-01T00:01:00.000Z',
    'soloist.run.attempt': 1,
    'soloist.run.reason': 'tick',
    'soloist.run.token': history[0].token,
  });
});

test('a failure marks its span, and still reaches the history', async () => {
  const { spans, history } = await traceTick({}, () => Promise.reject(new Error('no paper')));
  expect(spans).toMatchObject([
    { status: { code: SpanStatusCode.ERROR, message: 'no paper' }, events: [{ name: 'exception' }] },
  ]);
  expect(history).toMatchObject([{ outcome: 'failed', error: 'no paper' }]);
});

test('a run that returns after its timeout is an error', async () => {
  const { spans } = await traceTick({ timeout: '5s' }, (run) => once(run.signal, 'abort'));
  expect(spans).toMatchObject([
    { status: { code: SpanStatusCode.ERROR, message: expect.stringContaining('timeout') } },
  ]);
});
