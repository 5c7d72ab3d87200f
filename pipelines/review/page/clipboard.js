// Cells on the clipboard: text with tabs, as spreadsheets trade it, and our own form beside that.

import { cellsIn } from "./cells.js";

const OWN = "application/x-trainwright-cells";
const FIELD = /(?:"((?:[^"]|"")*)"(?=[\t\n]|$)|([^\t\n]*))([\t\n]|$)/gy;

// No image shows a line break, or spaces around a value.
export const asOneLine = (text) => text.replace(/\s*[\t\r\n]\s*/g, " ").trim();

function field(text) {
  const wouldRun = /^\s*[=+\-@]/.test(text) && !/^[+-]?[\d\s.,%]*$/.test(text);
  const safe = wouldRun ? `'${text}` : text;
  return /^"|[\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

export function write(data, table, range) {
  const blank = { text: "", marks: [] };
  const block = Array.from({ length: range.rowspan }, () => Array(range.colspan).fill(blank));
  const cells = cellsIn(table, range);
  for (const { row, column, text, marks } of cells) block[row - range.row][column - range.column] = { text, marks };
  const rows = cells.length === 1 ? [[block[0][0]]] : block;
  data.setData("text/plain", rows.map((row) => row.map((cell) => field(cell.text)).join("\t")).join("\n"));
  data.setData(OWN, JSON.stringify(rows));
}

// Rows of `{text, marks}`, or null if it has no text.
export function read(data) {
  if (data.getData(OWN)) return JSON.parse(data.getData(OWN));
  if (!data.getData("text/plain")) return null;
  const rows = [[]];
  const text = data.getData("text/plain").replace(/\r\n?/g, "\n").replace(/\n$/, "");
  for (const [, quoted, plain, end] of text.matchAll(FIELD)) {
    // A spreadsheet quotes only what needs it, so other quotes are text.
    const needsQuotes = quoted !== undefined && /["\t\n]/.test(quoted);
    const own = needsQuotes ? quoted.replaceAll('""', '"') : (plain ?? `"${quoted}"`);
    rows.at(-1).push({ text: asOneLine(own), marks: [] });
    if (!end) break;
    if (end === "\n") rows.push([]);
  }
  return rows;
}
