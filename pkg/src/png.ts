/** Writes an `ImageData` as a PNG file. A canvas would round its transparent pixels, and some browsers add noise. */

export type Pixels = Pick<ImageData, "width" | "height"> & { data: Uint8ClampedArray | Uint8Array };

const SIGNATURE = [0x89, 0x50, 0x4e, 0x47, 0x0d, 0x0a, 0x1a, 0x0a];
/** 8 bits a channel, RGBA, and no interlacing. */
const FORMAT = [8, 6, 0, 0, 0];

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  return crc;
});

function bigEndian(word: number): number[] {
  return [word >>> 24, (word >>> 16) & 255, (word >>> 8) & 255, word & 255];
}

function chunk(type: string, data: ArrayLike<number>): Uint8Array<ArrayBuffer> {
  const bytes = new Uint8Array(data.length + 12);
  bytes.set([...bigEndian(data.length), ...new TextEncoder().encode(type)]);
  bytes.set(data, 8);
  const crc = bytes.subarray(4, -4).reduce((crc, byte) => (crc >>> 8) ^ (CRC_TABLE[(crc ^ byte) & 255] ?? 0), -1);
  bytes.set(bigEndian(~crc), data.length + 8);
  return bytes;
}

/** The pixels are copied at once, so a camera may fill them again. */
export async function pngOf({ width, height, data }: Pixels): Promise<Blob> {
  // Each row starts with a 0, which says that it is not filtered.
  const rows = new Uint8Array(height * (1 + 4 * width));
  for (let y = 0; y < height; y++) rows.set(data.subarray(4 * width * y, 4 * width * (y + 1)), (1 + 4 * width) * y + 1);
  const deflated = new Response(new Blob([rows]).stream().pipeThrough(new CompressionStream("deflate")));
  const chunks = [
    chunk("IHDR", [...bigEndian(width), ...bigEndian(height), ...FORMAT]),
    chunk("IDAT", new Uint8Array(await deflated.arrayBuffer())),
    chunk("IEND", []),
  ];
  return new Blob([Uint8Array.from(SIGNATURE), ...chunks], { type: "image/png" });
}
