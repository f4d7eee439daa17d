// Runs first in an engine's worker, to count what it holds and to break what it relies on.

/** Read when they matter, so a test may change them through `globalThis.probe` in a running worker. */
const probe = {
  /** Members of `navigator` to remove, and a value for its `deviceMemory`. */
  hide: [],
  deviceMemory: undefined,
  /** The quota that storage's estimate gives, whatever the real one is. */
  estimatedQuota: undefined,
  /** Makes the worker's context seem not to be secure, as on plain http. */
  insecure: false,
  /** Shortens the waits between retries, and the silence after which a download is given up. */
  hurry: false,
  silenceMs: undefined,
  clockAheadMs: 0,
  /** An exception's name, for every attempt to open a file in storage for writing. */
  writeError: undefined,
  /** "hardware" passes the software adapter off as a real one; "none" is a null adapter. */
  adapter: undefined,
  /** "idle" computes nothing, "shaders" compiles nothing, and "memory" allocates nothing. */
  gpuFault: undefined,
  /** The device is destroyed when `calls` or `submits` reaches this. */
  destroyAtCall: undefined,
  destroyAtSubmit: undefined,
  /** This many devices are destroyed at their first call, before they have spent time on shaders. */
  destroyFirst: 0,
  /** A new device is handed over only after the engine has been told to stop. */
  lateDevice: false,
  /** Pipelines seem to be compiling until this many bytes have been read from the network, or a minute has passed. */
  compilesUntilBytes: undefined,
  trap: false,
  ...JSON.parse(new URL(import.meta.url).searchParams.get("settings")),
};
globalThis.probe = probe;

const tally = { id: Math.random(), calls: 0, submits: 0, devicesMade: 0, buffersMade: 0, destroyed: 0 };
/** The buffers of each device that has not been destroyed. */
const devices = new Map();
const channel = new BroadcastChannel("probe");
let memory;

probe.tally = () => ({
  ...tally,
  devices: devices.size,
  buffers: [...devices.values()].reduce((sum, buffers) => sum + buffers.size, 0),
  heap: memory?.buffer.byteLength,
});
/** A worker that has ended cannot be asked, so the page keeps its last word. */
const report = () => channel.postMessage(probe.tally());

function wrap(owner, name, wrapper) {
  const original = owner[name];
  owner[name] = function (...args) {
    return wrapper((...changed) => original.apply(this, changed.length > 0 ? changed : args), args, this);
  };
}

function watchWasm() {
  wrap(WebAssembly, "instantiate", async (call) => {
    const instance = await call();
    // The first is the engine's, and a second the grammars'.
    memory ??= instance.exports.memory;
    return instance;
  });
  wrap(globalThis, "postMessage", (call) => {
    report();
    call();
  });
}

function bendTime() {
  wrap(globalThis, "setTimeout", (call, [callback, ms, ...rest]) => {
    const shortened = ms >= 30_000 ? (probe.silenceMs ?? ms) : probe.hurry ? ms / 50 : ms;
    return call(callback, shortened, ...rest);
  });
  wrap(Date, "now", (call) => call() + probe.clockAheadMs);
  wrap(performance, "now", (call) => {
    // The wasm imports this, so the exception unwinds through it as a trap does.
    if (probe.trap) throw new WebAssembly.RuntimeError("unreachable");
    return call() + probe.clockAheadMs;
  });
}

function breakStorage() {
  wrap(StorageManager.prototype, "estimate", (call) =>
    probe.estimatedQuota ? Promise.resolve({ quota: probe.estimatedQuota, usage: 0 }) : call(),
  );
  for (const name of ["createSyncAccessHandle", "createWritable"]) {
    wrap(FileSystemFileHandle.prototype, name, (call, [options]) => {
      const fails = probe.writeError && options?.mode !== "read-only";
      return fails ? Promise.reject(new DOMException("the disk failed", probe.writeError)) : call();
    });
  }
}

function watchGpu() {
  const stopped = new Promise((resolve) =>
    addEventListener("message", ({ data }) => data.method === "stop" && setTimeout(resolve)),
  );
  wrap(GPUAdapter.prototype, "requestDevice", async (call) => {
    const device = await call();
    devices.set(device, new Set());
    tally.devicesMade++;
    report();
    if (probe.lateDevice) await stopped;
    return device;
  });
  wrap(GPUDevice.prototype, "destroy", (call, _, device) => {
    call();
    devices.delete(device);
    report();
  });
  wrap(GPUDevice.prototype, "createBuffer", (call, _, device) => {
    const buffer = call();
    devices.get(device)?.add(buffer);
    tally.buffersMade++;
    return buffer;
  });
  wrap(GPUBuffer.prototype, "destroy", (call, _, buffer) => {
    for (const buffers of devices.values()) buffers.delete(buffer);
    call();
  });
}

function loseGpu() {
  const counted = [
    [GPUDevice, "createBuffer"],
    [GPUDevice, "createComputePipeline"],
    [GPUQueue, "writeBuffer"],
    [GPUQueue, "submit"],
  ];
  for (const [{ prototype }, name] of counted) {
    wrap(prototype, name, (call) => {
      const isSubmitDue = name === "submit" && ++tally.submits === probe.destroyAtSubmit;
      if (++tally.calls === probe.destroyAtCall || isSubmitDue || tally.devicesMade <= probe.destroyFirst) {
        for (const device of devices.keys()) {
          tally.destroyed++;
          device.destroy();
        }
      }
      return call();
    });
  }
}

function breakGpu() {
  wrap(GPU.prototype, "requestAdapter", async (call) => (probe.adapter === "none" ? null : call()));
  if (probe.adapter === "hardware")
    Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });
  wrap(GPUComputePassEncoder.prototype, "dispatchWorkgroups", (call) => probe.gpuFault === "idle" || call());
  wrap(GPUDevice.prototype, "createShaderModule", (call, [descriptor]) =>
    call(probe.gpuFault === "shaders" ? { ...descriptor, code: "not WGSL" } : descriptor),
  );

  // A failed allocation throws nothing: it is told only to the innermost scope that asks for it.
  const scopes = [];
  wrap(GPUDevice.prototype, "pushErrorScope", (call, [filter]) => {
    scopes.push({ filter });
    call();
  });
  wrap(GPUDevice.prototype, "createBuffer", (call) => {
    const scope = probe.gpuFault === "memory" && scopes.findLast(({ filter }) => filter === "out-of-memory");
    if (scope) scope.error = new GPUOutOfMemoryError("the allocation failed");
    return call();
  });
  wrap(GPUDevice.prototype, "popErrorScope", (call) => {
    const error = scopes.pop()?.error;
    return call().then((real) => error ?? real);
  });
}

function compileSlowly() {
  if (!probe.compilesUntilBytes) return;
  let bytes = 0;
  let isCompiling = false;
  const compiled = new Promise((resolve) => {
    setTimeout(resolve, 60_000);
    wrap(ReadableStreamDefaultReader.prototype, "read", async (call) => {
      const piece = await call();
      bytes += piece.value?.length ?? 0;
      if (bytes >= probe.compilesUntilBytes) resolve();
      return piece;
    });
  }).then(() => Object.assign(tally, { bytesWhileCompiling: bytes }));
  wrap(GPUDevice.prototype, "createComputePipeline", (call) => {
    isCompiling = true;
    return call();
  });
  wrap(GPUDevice.prototype, "popErrorScope", (call) =>
    Promise.all([call(), isCompiling && compiled]).then(([error]) => error),
  );
}

for (const install of [watchWasm, bendTime, breakStorage, watchGpu, loseGpu, breakGpu, compileSlowly]) install();
for (const name of probe.hide) delete WorkerNavigator.prototype[name];
if (probe.insecure) Object.defineProperty(globalThis, "isSecureContext", { value: false });
if (probe.deviceMemory) Object.defineProperty(navigator, "deviceMemory", { value: probe.deviceMemory });
