// `make bench`: samebit and its peers in one run, interleaved, on the same files and threads. See --help.

import { mkdir, writeFile } from "node:fs/promises";
import { availableParallelism, cpus, loadavg } from "node:os";
import { dirname } from "node:path";
import { adapter } from "./adapter.mjs";
import { batching } from "./batching.mjs";
import { browser } from "./browser.mjs";
import { embeddings } from "./embeddings.mjs";
import { firefox } from "./firefox.mjs";
import { grammar } from "./grammar.mjs";
import { native } from "./native.mjs";
import { picks } from "./picks.mjs";
import { released } from "./released.mjs";
import { Report } from "./report.mjs";
import { readSettings } from "./settings.mjs";
import { speculation } from "./speculation.mjs";
import { start } from "./start.mjs";
import { threads } from "./threads.mjs";
import { vision } from "./vision.mjs";
import { vocabulary } from "./vocabulary.mjs";

const SECTIONS = {
  browser,
  released,
  embeddings,
  vocabulary,
  threads,
  speculation,
  native,
  adapter,
  vision,
  batching,
  start,
  picks,
  grammar,
  firefox,
};

const settings = readSettings(Object.keys(SECTIONS));
const report = new Report();
const machine = `${cpus()[0]?.model}, ${availableParallelism()} cores`;
const about = { date: new Date().toISOString(), machine, load: loadavg()[0] ?? 0, flags: process.argv.slice(2) };
console.log(`# samebit on ${machine}\n`);
console.log("Cells give the median and the range. A ratio is taken within each round.\n");
// llama.cpp's threads spin at their barriers, so on shared cores it slows down far more than it should.
if (about.load > availableParallelism() / 2)
  console.log(`**The machine is busy** (load ${about.load.toFixed(1)}): do not quote these figures.\n`);

await mkdir(dirname(settings.json), { recursive: true });
for (const [name, section] of Object.entries(SECTIONS).filter(([name]) => settings.only.includes(name))) {
  await report.attempt(`The section ${name}`, () => section(settings, report));
  await writeFile(settings.json, `${JSON.stringify({ ...about, ...report }, null, 2)}\n`);
}

// A missed target is a finding, on a machine that may be noisy; only a measurement that could not be made is an error.
const verdicts = report.sections.flatMap(({ rows }) => rows).filter(({ met }) => met !== undefined);
const minutes = (process.uptime() / 60).toFixed(1);
console.log(`${verdicts.filter(({ met }) => met).length} of ${verdicts.length} targets met, in ${minutes} minutes.`);
if (report.failures.length > 0) {
  console.error(`Failed: ${report.failures.join("; ")}.`);
  process.exitCode = 1;
}
