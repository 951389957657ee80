// Reads a trace on standard input with the engine of Chrome's DevTools, and prints its rows as JSON:
// [[row name, [[slice name, start, length in microseconds]...]]...]
import { readFileSync } from 'node:fs';

// The engine wants the browser's class, though only for screen geometry.
globalThis.DOMRect = class {};
const { TraceModel } = await import('@paulirish/trace_engine');

const model = TraceModel.Model.createWithAllHandlers();
await model.parse(JSON.parse(readFileSync(0, 'utf8')).traceEvents);
const [{ threads }] = model.parsedTrace().data.Renderer.processes.values();
const rows = [...threads].sort(([a], [b]) => a - b).map(([, thread]) => [
  thread.name,
  thread.entries.map((slice) => [slice.name, slice.ts, slice.dur ?? 0]),
]);
console.log(JSON.stringify(rows));
