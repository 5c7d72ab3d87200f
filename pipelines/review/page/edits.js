// Edits of a table, in place. Each leaves it valid, and only deleting or typing loses any text.
// One that moves ink between cells marks them `stale`, to be read again, unless they were `typed`.

import { AXES, COLUMNS, ROWS, across, cellAt, cellsIn, countOf, covers, endOf, inReadingOrder, rangeAround } from "./cells.js";

const LEAST_GAP = 2; // pixels between two lines
const LONGEST_TEXT = 10_000;

const rounded = (place) => Math.round(place * 10) / 10;
const unread = (place) => ({ ...place, text: "", marks: [], confidence: null, doubt: null, typed: false, stale: true, is_bold: false });

// A copy with that edit.
export function edited(table, edit) {
  const copy = { ...table, xs: [...table.xs], ys: [...table.ys], cells: table.cells.map((cell) => ({ ...cell })) };
  edit(copy);
  copy.cells.sort(inReadingOrder);
  if (copy.cells.some((cell) => cell.text.length > LONGEST_TEXT)) {
    throw new Error(`A cell holds at most ${LONGEST_TEXT.toLocaleString("en")} characters.`);
  }
  // No cell may lie half in the header.
  while (copy.cells.some((cell) => cell.row < copy.header_rows && copy.header_rows < endOf(cell, ROWS))) {
    copy.header_rows += 1;
  }
  return copy;
}

export function setText(cell, text, marks = []) {
  Object.assign(cell, { text: text.toWellFormed(), marks, confidence: null, doubt: null, typed: true, stale: false });
}

// The styles of a text that was edited, if the edit left their ends alone.
export function marksAfter(cell, text) {
  const [old, now] = [[...cell.text], [...text]];
  const most = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < most && old[head] === now[head]) head++;
  while (head + tail < most && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  if (!text || cell.marks.some(([at]) => head < at && at < old.length - tail)) return [];
  return cell.marks.map(([at, tag]) => [at <= head ? at : at + now.length - old.length, tag]);
}

function append(cell, other) {
  cell.stale ||= other.stale;
  if (other.text) {
    const before = cell.text ? `${cell.text} ` : "";
    cell.marks = [...cell.marks, ...other.marks.map(([at, tag]) => [at + [...before].length, tag])];
    cell.text = before + other.text;
    cell.doubt ||= other.doubt;
    cell.typed ||= other.typed;
  }
  cell.stale &&= !cell.typed;
}

export function merge(table, range) {
  const [first, ...rest] = cellsIn(table, range).sort(inReadingOrder);
  rest.forEach((cell) => append(first, cell));
  Object.assign(first, range);
  rest.forEach((cell) => (cell.rowspan = 0));
  table.cells = table.cells.filter((cell) => cell.rowspan);
}

// The first piece keeps a typed text, until `fill` can tell which part of it is whose.
function splitInto(table, first, others) {
  const family = first.typed && first.text ? { family: crypto.randomUUID() } : {};
  const doubt = "This cell was split, and has kept all its text.";
  Object.assign(first, family, family.family ? { doubt } : { stale: true });
  table.cells.push(...others.map((place) => Object.assign(unread(place), family)));
}

// Gives stale cells their text. `readingOf` gives what was read in a cell's place, if that is known yet.
export function fill(table, readingOf) {
  for (const cell of table.cells.filter((own) => own.stale && readingOf(own))) {
    const { text, marks, confidence, doubt } = readingOf(cell);
    Object.assign(cell, { text, marks, confidence, doubt, typed: false, stale: false });
  }
  for (const pieces of Map.groupBy(table.cells.filter((cell) => cell.family), (cell) => cell.family).values()) {
    if (!pieces.every(readingOf)) continue;
    const [first, ...others] = pieces;
    const head = `${readingOf(first).text} `;
    const tail = others.map((cell) => cell.text && ` ${cell.text}`).join("");
    const cut = (text) => setText(first, text.trim(), marksAfter(first, text.trim()));
    if (` ${first.text}`.endsWith(tail)) {
      cut(first.text.slice(0, Math.max(0, first.text.length - tail.length)));
    } else if (others.length === 1 && !others[0].typed && first.text.startsWith(head)) {
      setText(others[0], first.text.slice(head.length));
      cut(head);
    }
    pieces.forEach((cell) => delete cell.family);
  }
}

export function unmerge(table, range) {
  for (const cell of cellsIn(table, range).filter((own) => own.rowspan * own.colspan > 1)) {
    const [first, ...others] = Array.from({ length: cell.rowspan * cell.colspan }, (_, slot) => ({
      row: cell.row + Math.floor(slot / cell.colspan),
      column: cell.column + (slot % cell.colspan),
      rowspan: 1,
      colspan: 1,
    }));
    splitInto(table, Object.assign(cell, first), others);
  }
}

export function addLine(table, axis, place) {
  const lines = table[axis.lines];
  const band = lines.findLastIndex((line) => line < place);
  if (!(place - lines[band] >= LEAST_GAP && lines[band + 1] - place >= LEAST_GAP)) {
    throw new Error(`There is no room for another ${axis.noun} here.`);
  }
  lines.splice(band + 1, 0, rounded(place));
  for (const cell of [...table.cells]) {
    if (cell[axis.start] > band) {
      cell[axis.start] += 1;
    } else if (covers(cell, axis, band) && cell[axis.span] > 1) {
      cell[axis.span] += 1;
    } else if (covers(cell, axis, band)) {
      splitInto(table, cell, [{ ...cell, [axis.start]: band + 1 }]);
    }
  }
  if (axis === ROWS && band < table.header_rows) table.header_rows += 1;
}

// The rows or columns from `first` up to `end` become one. Cells that would then overlap are merged.
export function join(table, axis, first, end) {
  if (end > countOf(table, axis)) throw new Error(`There is no next ${axis.noun} to join it with.`);
  const other = across(axis);
  for (let place = 0; place < countOf(table, other); place++) {
    const strip = { [axis.start]: first, [axis.span]: end - first, [other.start]: place, [other.span]: 1 };
    merge(table, rangeAround(table, cellsIn(table, strip)));
  }
  takeOut(table, axis, first + 1, end);
}

// Its room goes to the one before it. At the table's edge, it is cut off.
export function remove(table, axis, first, end) {
  if (end - first === countOf(table, axis)) throw new Error(`That would leave no ${axis.noun}. Reject the table instead.`);
  const isAtTheEnd = end === countOf(table, axis);
  const edge = table[axis.lines][first];
  takeOut(table, axis, first, end);
  if (isAtTheEnd) table[axis.lines][first] = edge;
}

function takeOut(table, axis, first, end) {
  const moved = (line) => line - Math.max(0, Math.min(line, end) - first);
  for (const cell of table.cells) {
    const [start, stop] = [moved(cell[axis.start]), moved(endOf(cell, axis))];
    Object.assign(cell, { [axis.start]: start, [axis.span]: stop - start });
  }
  table.cells = table.cells.filter((cell) => cell[axis.span]);
  table[axis.lines].splice(first, end - first);
  if (axis === ROWS) table.header_rows = moved(table.header_rows);
}

// Where a line may go that is dragged to `place`. `length` is the picture's.
export function reachOf(table, axis, line, place, length) {
  const lines = table[axis.lines];
  const lowest = line === 0 ? 0 : lines[line - 1] + LEAST_GAP;
  const highest = line === lines.length - 1 ? length : lines[line + 1] - LEAST_GAP;
  return lowest > highest ? lines[line] : Math.min(Math.max(place, lowest), highest);
}

export function moveLine(table, axis, line, place) {
  table[axis.lines][line] = rounded(place);
  for (const cell of table.cells) {
    cell.stale ||= !cell.typed && (cell[axis.start] === line || endOf(cell, axis) === line);
  }
}

// Rows of `{text, marks}` go in from the range's corner, and are repeated if they tile it.
export function paste(table, range, block) {
  const size = { rowspan: block.length, colspan: block.reduce((most, row) => Math.max(most, row.length), 0) };
  const tiles = AXES.every((axis) => range[axis.span] % size[axis.span] === 0);
  const target = tiles ? range : { ...range, ...size };
  if (AXES.some((axis) => endOf(target, axis) > countOf(table, axis))) {
    throw new Error(`${size.rowspan} × ${size.colspan} cells do not fit here. Nothing was pasted.`);
  }
  const written = new Set();
  const part = { ...table, cells: cellsIn(table, target) };
  for (let row = target.row; row < endOf(target, ROWS); row++) {
    const inRow = { ...table, cells: part.cells.filter((cell) => covers(cell, ROWS, row)) };
    for (let column = target.column; column < endOf(target, COLUMNS); column++) {
      const given = block[(row - target.row) % size.rowspan][(column - target.column) % size.colspan];
      const { text = "", marks = [] } = given ?? {};
      const cell = cellAt(inRow, { row, column });
      if (!written.has(cell)) setText(cell, text, marks);
      else if (size.rowspan * size.colspan > 1) append(cell, { text, marks });
      written.add(cell);
    }
  }
  return target;
}
