// Edits of a draft, in place. One that moves ink between cells marks them `stale`, to be read again.

export const ROWS = { lines: "ys", start: "row", span: "rowspan" };
export const COLUMNS = { lines: "xs", start: "column", span: "colspan" };

const LEAST_GAP = 2; // pixels between two lines

export const endOf = (cell, axis) => cell[axis.start] + cell[axis.span];
const across = (axis) => (axis === ROWS ? COLUMNS : ROWS);
const covers = (cell, axis, place) => cell[axis.start] <= place && place < endOf(cell, axis);
const blank = (place) => ({ ...place, text: "", marks: [], doubt: null, typed: false, stale: true });

export function cellAt(draft, { row, column }) {
  return draft.cells.find((cell) => covers(cell, ROWS, row) && covers(cell, COLUMNS, column));
}

export function sortCells(draft) {
  draft.cells.sort((one, other) => one.row - other.row || one.column - other.column);
}

export function cellsIn(draft, range) {
  const meets = (cell, axis) => cell[axis.start] < endOf(range, axis) && range[axis.start] < endOf(cell, axis);
  return draft.cells.filter((cell) => meets(cell, ROWS) && meets(cell, COLUMNS));
}

// The smallest rectangle of whole cells that holds both slots.
export function rangeBetween(draft, one, other) {
  let cells = [cellAt(draft, one), cellAt(draft, other)];
  let range = null;
  let count = 0;
  while (cells.length !== count || !range) {
    count = range ? cells.length : -1;
    range = {};
    for (const axis of [ROWS, COLUMNS]) {
      range[axis.start] = Math.min(...cells.map((cell) => cell[axis.start]));
      range[axis.span] = Math.max(...cells.map((cell) => endOf(cell, axis))) - range[axis.start];
    }
    cells = cellsIn(draft, range);
  }
  return range;
}

export function setText(cell, text) {
  if (text !== cell.text) Object.assign(cell, { text, marks: [] });
  Object.assign(cell, { doubt: null, typed: true, stale: false });
}

function append(cell, other) {
  if (!other.text) return;
  const before = cell.text ? `${cell.text} ` : "";
  const shift = [...before].length;
  cell.marks = [...cell.marks, ...other.marks.map(([offset, tag]) => [offset + shift, tag])];
  cell.text = before + other.text;
  cell.doubt ||= other.doubt;
  cell.typed ||= other.typed;
}

export function merge(draft, range) {
  const [first, ...rest] = cellsIn(draft, range);
  rest.forEach((cell) => append(first, cell));
  Object.assign(first, range);
  draft.cells = draft.cells.filter((cell) => !rest.includes(cell));
  setHeader(draft, draft.header_rows);
}

export function split(draft, range) {
  for (const cell of cellsIn(draft, range)) {
    if (cell.rowspan * cell.colspan === 1) continue;
    draft.cells.splice(draft.cells.indexOf(cell), 1);
    for (let row = cell.row; row < endOf(cell, ROWS); row++) {
      for (let column = cell.column; column < endOf(cell, COLUMNS); column++) {
        draft.cells.push(blank({ row, column, rowspan: 1, colspan: 1 }));
      }
    }
  }
}

export function addLine(draft, axis, place) {
  const lines = draft[axis.lines];
  const band = lines.findLastIndex((line) => line < place);
  if (!(place - lines[band] >= LEAST_GAP && lines[band + 1] - place >= LEAST_GAP)) {
    throw new Error("There is no room for another line here.");
  }
  lines.splice(band + 1, 0, place);
  for (const cell of [...draft.cells]) {
    if (cell[axis.start] > band) {
      cell[axis.start] += 1;
    } else if (covers(cell, axis, band) && cell[axis.span] > 1) {
      cell[axis.span] += 1;
    } else if (covers(cell, axis, band)) {
      Object.assign(cell, blank(cell));
      draft.cells.push(blank({ ...cell, [axis.start]: band + 1 }));
    }
  }
  if (axis === ROWS && band < draft.header_rows) draft.header_rows += 1;
}

// The row or column after the line joins the one before it.
export function removeLine(draft, axis, line) {
  if (line === draft[axis.lines].length - 1) {
    throw new Error("That is the table's edge. To cut something off, select the rest and press X.");
  }
  const other = across(axis);
  const gone = draft.cells.filter((cell) => cell[axis.start] === line && cell[axis.span] === 1);
  for (const cell of gone) {
    append(cellAt(draft, { [axis.start]: line - 1, [other.start]: cell[other.start] }), cell);
  }
  draft.cells = draft.cells.filter((cell) => !gone.includes(cell));
  // A cell that starts at the line and spans on takes the joined band, if nothing else needs it.
  for (const cell of draft.cells.filter((own) => own[axis.start] === line)) {
    const before = { ...cell, [axis.start]: line - 1, [axis.span]: 1 };
    const neighbours = cellsIn(draft, before);
    const fits = (own) => own[axis.span] === 1 && own[other.start] >= cell[other.start] && endOf(own, other) <= endOf(cell, other);
    if (neighbours.every(fits)) {
      merge(draft, { ...before, [axis.span]: cell[axis.span] + 1 });
    }
  }
  for (const cell of draft.cells) {
    if (covers(cell, axis, line)) cell[axis.span] -= 1;
    else if (cell[axis.start] > line) cell[axis.start] -= 1;
  }
  draft[axis.lines].splice(line, 1);
  if (axis === ROWS && line < draft.header_rows) draft.header_rows -= 1;
}

export function moveLine(draft, axis, line, place, length) {
  const lines = draft[axis.lines];
  const lowest = line === 0 ? 0 : lines[line - 1] + LEAST_GAP;
  const highest = line === lines.length - 1 ? length : lines[line + 1] - LEAST_GAP;
  if (lowest > highest) return;
  lines[line] = Math.min(Math.max(place, lowest), highest);
  for (const cell of draft.cells) {
    const isBeside = cell[axis.start] === line || endOf(cell, axis) === line;
    cell.stale ||= isBeside && !cell.typed;
  }
}

// No cell may lie half in the header.
export function setHeader(draft, rows) {
  const isCut = (cell) => cell.row < rows && rows < endOf(cell, ROWS);
  while (draft.cells.some(isCut)) rows += 1;
  draft.header_rows = rows;
}

export function crop(draft, range) {
  draft.cells = cellsIn(draft, range);
  for (const axis of [ROWS, COLUMNS]) {
    draft[axis.lines] = draft[axis.lines].slice(range[axis.start], endOf(range, axis) + 1);
    draft.cells.forEach((cell) => (cell[axis.start] -= range[axis.start]));
  }
  draft.header_rows = Math.min(Math.max(0, draft.header_rows - range.row), range.rowspan);
}
