// Runs SQL on a trace in Perfetto's own trace processor, as built for the Perfetto UI's web worker.
// Usage: node query.js UI_FOLDER TRACE SQL...   Prints one JSON array with the rows of each query.
"use strict";
const fs = require("fs"), path = require("path"), vm = require("vm");
const [folder, trace, ...queries] = process.argv.slice(2);

const varint = (n) => (n < 128 ? [n] : [(n % 128) + 128, ...varint(Math.floor(n / 128))]);
const number = (field, n) => Buffer.from([...varint(field * 8), ...varint(n)]);
const nested = (field, bytes) => Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(bytes.length)]), bytes]);

class Reader {
  constructor(bytes = Buffer.alloc(0)) { this.bytes = bytes; this.at = 0; }
  get more() { return this.at < this.bytes.length; }
  take(length) { return this.bytes.subarray(this.at, (this.at += length)); }
  varint() {
    let value = 0n, shift = 0n, byte;
    do { byte = this.bytes[this.at++]; value |= BigInt(byte & 127) << shift; shift += 7n; } while (byte > 127);
    return Number(BigInt.asIntN(64, value));
  }
}

// Field number -> values.
function decode(bytes) {
  const reader = new Reader(bytes), fields = {};
  while (reader.more) {
    const tag = reader.varint(), type = tag & 7;
    const value = type === 0 ? reader.varint() : reader.take(type === 2 ? reader.varint() : type === 1 ? 8 : 4);
    (fields[tag >> 3] ??= []).push(value);
  }
  return fields;
}

function rowsOf(results) {
  const cells = [];
  for (const result of results) {
    if (result[2]?.[0].length) throw new Error(result[2][0].toString());
    for (const batch of (result[3] ?? []).map(decode)) {
      const [types, integers, floats] = [1, 2, 3].map((field) => new Reader(batch[field]?.[0]));
      const texts = (batch[5]?.[0] ?? "").toString().split("\0").values();
      const read = { 1: () => null, 2: () => integers.varint(), 3: () => floats.take(8).readDoubleLE(), 4: () => texts.next().value };
      while (types.more) cells.push(read[types.varint()]());
    }
  }
  const width = results[0][1]?.length ?? 1;
  return Array.from({ length: cells.length / width }, (_, row) => cells.slice(row * width, (row + 1) * width));
}

async function startWorker() {
  const self = { location: { href: "file:///" } };
  class XMLHttpRequest {
    open(_, name) { this.response = fs.readFileSync(path.join(folder, name)); }
    send() {}
  }
  const worker = { self, XMLHttpRequest, WorkerGlobalScope: {}, console: { log: console.error, warn: console.error, error: console.error } };
  Object.assign(worker, { Uint8Array, TextDecoder, URL, performance, setTimeout, crypto: require("crypto").webcrypto });
  vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);
  await new Promise(setImmediate);
  let replies = [];
  const port = { postMessage: (bytes) => replies.push(Buffer.from(bytes)) };
  self.onmessage({ data: port });
  return (method, body = Buffer.alloc(0)) => {
    replies = [];
    port.onmessage({ data: nested(1, Buffer.concat([number(2, method), body])) });
    return decode(Buffer.concat(replies))[1].map(decode);
  };
}

startWorker().then((call) => {
  const [APPEND, FINALIZE, QUERY] = [1, 2, 3];
  const bytes = fs.readFileSync(trace), piece = 1 << 24;
  for (let at = 0; at < bytes.length; at += piece) {
    const error = decode(call(APPEND, nested(101, bytes.subarray(at, at + piece)))[0][201]?.[0])[2];
    if (error) throw new Error(error.toString());
  }
  call(FINALIZE);
  const run = (sql) => rowsOf(call(QUERY, nested(103, nested(1, Buffer.from(sql)))).map((reply) => decode(reply[203][0])));
  console.log(JSON.stringify(queries.map(run)));
});
