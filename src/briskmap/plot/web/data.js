// The columns that the page carries: unpacking them, and their text, colors and CSV.
"use strict";

async function inflate(base64) {
  const text = atob(base64),
    bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// The bytes come in planes: every value's first, then every value's second.
async function unpack({ kind, bytes }) {
  const Type = { Int32: Int32Array, Float32: Float32Array, Float64: Float64Array }[kind];
  const planes = await inflate(bytes),
    size = Type.BYTES_PER_ELEMENT,
    n = planes.length / size;
  const out = new Uint8Array(planes.length);
  for (let plane = 0; plane < size; plane++) {
    for (let at = 0; at < n; at++) out[at * size + plane] = planes[plane * n + at];
  }
  return new Type(out.buffer);
}

async function loadData(element) {
  const data = JSON.parse(element.textContent);
  element.remove();
  for (const name of ["x", "y", "rows", "neighbors"]) data[name] &&= await unpack(data[name]);
  for (const column of data.columns) {
    column.values = await unpack(column.values);
    column.names &&= JSON.parse(new TextDecoder().decode(await inflate(column.names)));
  }
  return data;
}

// A number in the fewest digits that give it back.
function numberText(values, row) {
  const value = values[row];
  if (Number.isNaN(value)) return "";
  for (let digits = 6; values instanceof Float32Array && digits < 10; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

function cellText({ names, values }, row) {
  return names ? (names[values[row]] ?? "") : numberText(values, row);
}

// A spreadsheet would run text that starts like a formula, unless an apostrophe leads it.
function csvField(text) {
  if (/^\s*[=+\-@]|^[\t\r]/.test(text) && !/^[+-]?\d+\.?\d*(e[+-]?\d+)?$/i.test(text))
    text = `'${text}`;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csvOf(data, rows) {
  const own = [
    ["row", data.rows],
    ["umap1", data.x],
    ["umap2", data.y],
  ];
  const columns = [...own.map(([name, values]) => ({ name, values })), ...data.columns];
  const line = (cell) => `${columns.map((column) => csvField(cell(column))).join(",")}\n`;
  const lines = Array.from(rows, (row) => line((column) => cellText(column, row)));
  return new Blob(["\ufeff", line((column) => column.name), lines.join("")], { type: "text/csv" });
}

// One RGBA word for each row.
function colorsOf(data, column) {
  const { ramp, plain, gray } = data.colors,
    out = new Uint32Array(data.x.length);
  const parts = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
  const word = ([red, green, blue]) => red | (green << 8) | (blue << 16) | (255 << 24);
  if (!column) return out.fill(word(parts(plain)));
  const { names, values, range, palette } = column,
    none = word(parts(gray));
  if (names) {
    const words = palette.map(parts).map(word);
    return out.map((_, row) => words[values[row]] ?? none);
  }
  const words = Array.from({ length: 256 }, (_, step) => {
    const place = (step / 256) * (ramp.length - 1),
      at = Math.floor(place),
      to = parts(ramp[at + 1]);
    return word(parts(ramp[at]).map((part, i) => part + (to[i] - part) * (place - at)));
  });
  const scale = 255 / (range[1] - range[0] || 1);
  return out.map(
    (_, row) =>
      words[Math.round(Math.max(0, Math.min(255, (values[row] - range[0]) * scale)))] ?? none,
  );
}

function rowsWhere(n, test) {
  const rows = new Uint32Array(n);
  let count = 0;
  for (let row = 0; row < n; row++) if (test(row)) rows[count++] = row;
  return rows.slice(0, count);
}

// Rows with the query in one of the user's labels, or as their number after a "#".
function search(data, query) {
  const n = data.x.length,
    wanted = query.toLowerCase().normalize();
  if (/^#\d+$/.test(query)) return rowsWhere(n, (row) => data.rows[row] === Number(query.slice(1)));
  const found = new Uint8Array(n);
  for (const { names, values } of data.columns.slice(0, data.given)) {
    const hits = names?.map((name) => name.toLowerCase().normalize().includes(wanted));
    const number = values instanceof Float32Array ? Math.fround(query) : Number(query);
    for (let row = 0; row < n; row++)
      found[row] |= hits ? hits[values[row]] : values[row] === number;
  }
  return rowsWhere(n, (row) => found[row]);
}
