// What the browser tells of this device.

import { adapter, isSoftware, whyNoAdapter } from "../adapter.js";
import type { Facts } from "../dom.js";

const LIMITS = [
  "maxBufferSize",
  "maxStorageBufferBindingSize",
  "maxStorageBuffersPerShaderStage",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
] as const;

/** Features that have no bearing on compute shaders. */
const FOR_DRAWING = /texture|unorm|renderable|blend|filterable|depth|clip|primitive|instance/;

const listed = (names: Iterable<string>): string => [...names].sort().join(", ") || "none";

function adapterFacts(found: GPUAdapter): Facts {
  const { vendor, architecture, device, description, subgroupMinSize, subgroupMaxSize } = found.info;
  const name = [vendor, architecture, device, description].filter(Boolean).join(" ") || "unnamed";
  return [
    ["Adapter", isSoftware(found) ? `${name} (software)` : name],
    ["Subgroup size", subgroupMinSize ? `${subgroupMinSize} to ${subgroupMaxSize}` : "unknown"],
    ["Limits", LIMITS.map((limit) => `${limit} ${found.limits[limit]}`).join(", ")],
    ["Compute features", listed([...found.features].filter((name) => !FOR_DRAWING.test(name)))],
    ["WGSL features", listed(navigator.gpu.wgslLanguageFeatures ?? [])],
  ];
}

export async function deviceFacts(): Promise<Facts> {
  const found = await adapter;
  const isolation = crossOriginIsolated
    ? "threads are available"
    : "one thread, as the page is not cross-origin isolated";
  const gpu: Facts = found ? adapterFacts(found) : [["Adapter", `None. ${whyNoAdapter()}.`]];
  return [...gpu, ["Cores", `${navigator.hardwareConcurrency}; ${isolation}`], ["Browser", navigator.userAgent]];
}
