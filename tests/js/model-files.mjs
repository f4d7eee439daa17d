// The tiny models as maps from names to bytes, and larger ones that are made from them.

import { createCipheriv, createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/site.mjs";

export const MIB = 1 << 20;
export const WEIGHTS = "model.safetensors";
export const PAGE = Buffer.from("<!DOCTYPE html>\n<html><head><title>My app</title></head><body></body></html>\n");
export const LFS_POINTER = Buffer.from(
  `version https://git-lfs.github.com/spec/v1\noid sha256:${"5a".repeat(32)}\nsize 99200\n`,
);

export const fixture = (path) => readFileSync(join(ROOT, "tests/fixtures/models", path));

export function folder(model) {
  const names = readdirSync(join(ROOT, "tests/fixtures/models", model));
  return Object.fromEntries(names.map((name) => [name, fixture(`${model}/${name}`)]));
}

function seededBytes(seed, length) {
  const key = createHash("md5").update(String(seed)).digest();
  return createCipheriv("aes-128-ctr", key, Buffer.alloc(16)).update(Buffer.alloc(length));
}

/** Returns a function that draws whole numbers below its argument. */
export function seeded(seed) {
  let draws = 0;
  return (limit) => seededBytes(`${seed} ${draws++}`, 6).readUIntLE(0, 6) % limit;
}

export function flipped(bytes, offset) {
  const copy = Buffer.from(bytes);
  copy[offset] ^= 0x80;
  return copy;
}

/** A safetensors file's tensors by name, and the bytes that their offsets count from. */
export function parseSafetensors(bytes) {
  const end = 8 + Number(bytes.readBigUInt64LE());
  const { __metadata__, ...tensors } = JSON.parse(bytes.subarray(8, end));
  return { tensors, data: bytes.subarray(end) };
}

export function safetensors(header, ...data) {
  const bytes = Buffer.concat([Buffer.alloc(8), Buffer.from(header), ...data]);
  bytes.writeBigUInt64LE(BigInt(Buffer.byteLength(header)));
  return bytes;
}

/** Changes a dimension wherever it occurs. The tensors that have it move to the end, where `finish` supplies them. */
function resized(model, from, to, finish) {
  const files = folder(model);
  const { tensors, data } = parseSafetensors(files[WEIGHTS]);
  const all = Object.values(tensors);
  const [kept, grown] = [false, true].map((grows) => all.filter(({ shape }) => shape.includes(from) === grows));
  const pieces = kept.map((tensor) => data.subarray(...tensor.data_offsets));
  let end = 0;
  for (const tensor of [...kept, ...grown]) {
    tensor.shape = tensor.shape.map((size) => (size === from ? to : size));
    const start = end;
    end += tensor.shape.reduce((bytes, size) => bytes * size, 2);
    tensor.data_offsets = [start, end];
  }
  const config = JSON.stringify(JSON.parse(files["config.json"]), (_, value) => (value === from ? to : value));
  const weights = finish(safetensors(JSON.stringify(tensors), ...pieces), end - grown[0].data_offsets[0]);
  return { ...files, "config.json": Buffer.from(config), [WEIGHTS]: weights };
}

/** The tiny model with a feed-forward that fills this many MiB. Unlike a spare token's, each weight moves the answer. */
export function widened(mebibytes, seed) {
  return resized("tiny", 96, Math.ceil((mebibytes * MIB) / 768 / 32) * 32, (head, length) => {
    const bytes = seededBytes(seed, length);
    // Each BF16 value keeps its sign and its fraction, and gets the exponent -6.
    const pairs = new Uint32Array(bytes.buffer, bytes.byteOffset, length / 4);
    for (let index = 0; index < pairs.length; index++) pairs[index] = (pairs[index] & 0x807f807f) | 0x3c803c80;
    return Buffer.concat([head, bytes]);
  });
}

/** Weights of any size, which are zeros that are made as they are sent. */
export function hollow(model, from, to) {
  return resized(model, from, to, (head, zeros) => ({
    length: head.length + zeros,
    subarray: (start, end) => Buffer.concat([head.subarray(start, end)], end - start),
  }));
}
