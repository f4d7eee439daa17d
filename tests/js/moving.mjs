// What the tests of `remote` and `shared` call in a page: streams that are read while their answerer changes.

/** By name: the chunks so far, and `done`, which resolves to them or to an error's code. */
const readings = {};

/** Reads a stream in the background. After `pauseAt` chunks it waits for `readings[name].resume()`. */
function startReading(name, request, pauseAt) {
  const reading = { chunks: [] };
  const paused = new Promise((resume) => Object.assign(reading, { resume }));
  const read = async () => {
    const body = { ...request, stream: true, stream_options: { include_usage: true } };
    for await (const chunk of await engine.chat.completions.create(body)) {
      if (reading.chunks.push(chunk) === pauseAt) await paused;
    }
    return reading.chunks;
  };
  reading.done = read().catch((error) => describe(error).code);
  readings[name] = reading;
}

Object.assign(globalThis, { readings, startReading });
