// A host for model files that misbehaves on demand, with a stand-in for the hub at /hub.

import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { serve } from "../../scripts/site.mjs";

const PIECE_BYTES = 1 << 16;
/** Slower than a client, so that bytes which were sent are not merely lying in a socket's buffer. */
const BYTES_PER_MS = 40_000;

export const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const gitSha1 = (bytes) => createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex");
const isLfs = (name) => /\.(gguf|safetensors)$/.test(name);
/** What the hub, and its cache folder, call a file's content. */
export const blobName = (name, bytes) => (isLfs(name) ? sha256(bytes) : gitSha1(bytes));

/** Ways to answer a request for a range, all of which a download has to live with. */
export const QUIRKS = {
  "ignores Range": { ignoresRange: true },
  "caps a 206": { cap: 1 << 20 },
  "starts a 206 too early": { shift: -1000 },
  "starts a 206 too late": { shift: 20_000 },
  "hides its headers": { hides: true },
  "hides its headers and ignores Range": { hides: true, ignoresRange: true },
  "hides its headers and caps a 206": { hides: true, cap: 1 << 20 },
  "hides its headers and starts a 206 too late": { hides: true, shift: 1000 },
  "sends no length": { length: "chunked" },
  "gzips each range": { gzip: "range" },
  "gzips each range and hides that": { gzip: "range", hides: true },
  "counts ranges in gzipped bytes": { gzip: "file" },
};

/** A `fault` that gives these answers, in turn, to requests for the file `name`, and then behaves. */
export function inTurn(name, ...faults) {
  return (request) => (request.name === name ? faults.shift() : undefined);
}

export class Host {
  /** Every request but preflights: `path`, `name` (none for a redirect), `start`, `authorization`, `referer`, `at`, `sent`. */
  requests = [];
  /**
   * Maps a request to what goes wrong: one of `QUIRKS`, `{ status, headers, body }`, `{ reset: true }`,
   * `{ length: "none" }`, or `{ bytes }` in place of the file's.
   */
  fault = () => undefined;
  /** The hub's listing is served at paths that end like this. */
  listsAt = /\/revision\/\w+$|models\/[^/]+\/[^/]+$/;
  /** Like the real hub, this one sends large files from another origin. */
  redirects = true;
  /** The tags of every repository in the hub's listing. */
  tags = [];
  #plain = new Map();
  #commits = new Map();
  #heads = new Map();
  #stops = [];

  /** Listens until the test ends, at `url` and at `otherUrl`. */
  static async start(context) {
    const host = new Host();
    const handler = (request, response, path) => host.#answer(request, response, path).then(() => true);
    const servers = [await serve([handler]), await serve([handler])];
    for (const { close } of servers) context.after(close);
    return Object.assign(host, { url: servers[0].url, otherUrl: servers[1].url, hub: `${servers[0].url}/hub` });
  }

  /** Serves `files` at the URL that it returns. */
  put(folder, files) {
    this.#plain.set(folder, files);
    return `${this.url}/${folder}/`;
  }

  /** Moves the repository's main to a new commit, which it returns. */
  publish(repository, files) {
    const commit = sha256(`${repository} ${this.#commits.size}`).slice(0, 40);
    this.#commits.set(commit, files);
    this.#heads.set(repository, commit);
    return commit;
  }

  /** The first reply to reach this byte of a file breaks off there, once `first` has run. */
  cutAt(offset, first = () => {}) {
    return this.#stopAt(offset, async (response) => {
      await first();
      response.destroy();
    });
  }

  /** The first reply to reach this byte of a file falls silent there, until `resume` is called. */
  stallAt(offset) {
    const stop = this.#stopAt(offset, () => new Promise((resume) => Object.assign(stop, { resume })));
    return stop;
  }

  /** The requests since the last call. */
  take() {
    return this.requests.splice(0);
  }

  requestsFor(name) {
    return this.requests.filter((request) => request.name === name);
  }

  sent(name) {
    return this.requestsFor(name).reduce((sum, { sent }) => sum + sent, 0);
  }

  #stopAt(offset, act) {
    const stop = { offset, act, reached: false };
    this.#stops.push(stop);
    this.#stops.sort((a, b) => a.offset - b.offset);
    return stop;
  }

  async #answer(request, response, path) {
    response.setHeader("access-control-allow-origin", "*");
    // Chromium repeats a request by itself if a reused socket breaks, and resumes from its own cache.
    response.setHeader("connection", "close");
    response.setHeader("cache-control", "no-store");
    if (request.method === "OPTIONS")
      return response.writeHead(204, { "access-control-allow-headers": "authorization,*" }).end();

    const { name, bytes, headers = {} } = this.#find(path);
    const [, start, last] = /^bytes=(\d+)-(\d*)$/.exec(request.headers.range ?? "") ?? [];
    const { authorization, referer } = request.headers;
    const record = { path, name, start: Number(start ?? 0), authorization, referer, at: performance.now(), sent: 0 };
    this.requests.push(record);

    const fault = this.fault(record) ?? {};
    if (fault.reset) return response.destroy();
    if (!fault.hides) response.setHeader("access-control-expose-headers", "*");
    for (const header of Object.entries({ ...headers, ...fault.headers })) response.setHeader(...header);
    if (fault.status) return response.writeHead(fault.status).end(fault.body);
    if (!bytes) return response.writeHead(headers.location ? 302 : 404).end();
    const range =
      start === undefined || fault.ignoresRange ? undefined : [record.start, last ? Number(last) + 1 : Infinity];
    await this.#send(response, record, frame(response, fault.bytes ?? bytes, range, fault));
  }

  #find(path) {
    const commitOf = (repository, revision = "main") => (revision === "main" ? this.#heads.get(repository) : revision);
    const listed = /^\/hub\/api\/models\/([^/]+\/[^/]+)(?:\/revision\/(\w+))?$/.exec(path);
    if (listed) {
      const sha = commitOf(listed[1], listed[2]);
      const files = this.listsAt.test(path) && this.#commits.get(sha);
      const listing = files && { sha, tags: this.tags, siblings: siblings(files) };
      return { name: "listing", bytes: listing && Buffer.from(JSON.stringify(listing)) };
    }
    const resolved = /^\/hub\/([^/]+\/[^/]+)\/resolve\/(\w+)\/(.+)$/.exec(path);
    if (resolved) {
      const [commit, name] = [commitOf(resolved[1], resolved[2]), resolved[3]];
      if (!this.#commits.has(commit)) return { name, headers: { "x-error-code": "RepoNotFound" } };
      const [bytes, headers] = [this.#commits.get(commit)[name], { "x-repo-commit": commit }];
      if (!bytes) return { name, headers: { ...headers, "x-error-code": "EntryNotFound" } };
      if (!isLfs(name)) return { name, bytes, headers: { ...headers, etag: `"${gitSha1(bytes)}"` } };
      Object.assign(headers, { "x-linked-etag": `"${digest(bytes)}"`, "x-linked-size": bytes.length });
      if (!this.redirects) return { name, bytes, headers };
      return { headers: { ...headers, location: `${this.otherUrl}/${commit}/${name}` } };
    }
    const [, folder, name] = /^\/([^/]+)\/(.+)$/.exec(path) ?? [];
    const bytes = (this.#plain.get(folder) ?? this.#commits.get(folder))?.[name];
    // It looks like the file's SHA-256 and is not, as on the hub's storage.
    return { name, bytes, headers: bytes && { etag: `"${sha256(digest(bytes))}"` } };
  }

  async #send(response, record, { body, from, to, origin }) {
    let due = performance.now();
    const closed = new Promise((resolve) => response.once("close", resolve));
    for (let at = from; at < to && !response.destroyed; ) {
      const limit = Math.min(to, at + PIECE_BYTES);
      const stop = this.#stops.find(
        ({ offset, reached }) => !reached && offset > origin + at && offset <= origin + limit,
      );
      const piece = body.subarray(at, stop ? stop.offset - origin : limit);
      await Promise.race([closed, new Promise((resolve) => response.write(piece, resolve))]);
      [at, record.sent] = [at + piece.length, record.sent + piece.length];
      if (stop && !response.destroyed) {
        stop.reached = true;
        await stop.act(response);
      }
      due = Math.max(due, performance.now() - 10) + piece.length / BYTES_PER_MS;
      if (due > performance.now() + 1) await sleep(due - performance.now());
    }
    response.end();
  }
}

const digests = new WeakMap();

/** A file of zeros that is never held in memory has no true digest. */
function digest(bytes) {
  if (!digests.has(bytes)) digests.set(bytes, sha256(Buffer.isBuffer(bytes) ? bytes : String(bytes.length)));
  return digests.get(bytes);
}

function siblings(files) {
  return Object.entries(files).map(([rfilename, bytes]) => ({
    rfilename,
    size: bytes.length,
    ...(isLfs(rfilename) && { lfs: { sha256: digest(bytes), size: bytes.length } }),
  }));
}

/** Writes the head of a file's reply, and says which bytes follow. `origin` is where `body` starts in the file. */
function frame(response, bytes, range, { cap = Infinity, shift = 0, gzip, length }) {
  const file = gzip === "file" ? gzipSync(bytes, { level: 1 }) : bytes;
  const from = range?.[0] ? Math.max(0, range[0] + shift) : 0;
  const to = range ? Math.min(file.length, range[1], from + cap) : file.length;
  if (range && from >= file.length) {
    response.writeHead(416, { "content-range": `bytes */${file.length}` });
    return { from: 0, to: 0 };
  }
  const packed = gzip === "range" && gzipSync(file.subarray(from, to), { level: 1 });
  if (length === "none") response.removeHeader("transfer-encoding");
  response.writeHead(range ? 206 : 200, {
    ...(range && { "content-range": `bytes ${from}-${to - 1}/${file.length}` }),
    ...(gzip && { "content-encoding": "gzip" }),
    ...(!length && { "content-length": packed ? packed.length : to - from }),
  });
  return packed ? { body: packed, from: 0, to: packed.length, origin: from } : { body: file, from, to, origin: 0 };
}
