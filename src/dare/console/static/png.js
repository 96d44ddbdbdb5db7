// Adding text to a PNG file, which a canvas cannot do.

const END_OF_HEADER = 33;

function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

function bigEndian(number) {
  return Uint8Array.of(number >>> 24, number >>> 16, number >>> 8, number);
}

/** A copy of the blob `png` with an iTXt chunk: uncompressed, and in no named language. */
export function withText(png, keyword, text) {
  const chunk = new TextEncoder().encode(`iTXt${keyword}\0\0\0\0\0${text}`);
  const added = [bigEndian(chunk.length - 4), chunk, bigEndian(crc32(chunk))];
  return new Blob([png.slice(0, END_OF_HEADER), ...added, png.slice(END_OF_HEADER)], { type: "image/png" });
}
