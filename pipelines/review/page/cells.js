// Where a table's cells and lines are. A range has the shape of a cell: row, column and two spans.

export const ROWS = { lines: "ys", start: "row", span: "rowspan", along: 1, noun: "row" };
export const COLUMNS = { lines: "xs", start: "column", span: "colspan", along: 0, noun: "column" };
export const AXES = [ROWS, COLUMNS];

export const across = (axis) => (axis === ROWS ? COLUMNS : ROWS);
export const countOf = (table, axis) => table[axis.lines].length - 1;
export const endOf = (range, axis) => range[axis.start] + range[axis.span];
export const covers = (range, axis, place) => range[axis.start] <= place && place < endOf(range, axis);
export const slotOf = ({ row, column }) => ({ row, column });
export const inReadingOrder = (one, other) => one.row - other.row || one.column - other.column;

// Spelled out, since it runs for every cell at every key.
export function cellsIn(table, { row, column, rowspan = 1, colspan = 1 }) {
  const [bottom, right] = [row + rowspan, column + colspan];
  return table.cells.filter(
    (cell) => cell.row < bottom && row < cell.row + cell.rowspan && cell.column < right && column < cell.column + cell.colspan,
  );
}

export const cellAt = (table, slot) => cellsIn(table, slotOf(slot))[0];

// The smallest range of whole cells that holds these.
export function rangeAround(table, cells) {
  const range = {};
  for (const axis of AXES) {
    range[axis.start] = cells.reduce((least, cell) => Math.min(least, cell[axis.start]), Infinity);
    range[axis.span] = cells.reduce((most, cell) => Math.max(most, endOf(cell, axis)), 0) - range[axis.start];
  }
  const all = cellsIn(table, range);
  return all.length > new Set(cells).size ? rangeAround(table, all) : range;
}

export function letterOf(column) {
  const last = String.fromCharCode(65 + (column % 26));
  return column < 26 ? last : letterOf(Math.floor(column / 26) - 1) + last;
}

export const nameOf = (slot) => letterOf(slot.column) + (slot.row + 1);

// Boxes are [left, top, right, bottom], in the picture as it is turned for their table.
export const boxOf = ({ xs, ys }, range) =>
  range
    ? [xs[range.column], ys[range.row], xs[endOf(range, COLUMNS)], ys[endOf(range, ROWS)]]
    : [xs[0], ys[0], xs.at(-1), ys.at(-1)];

export const turnedSize = (size, quarters) => (quarters % 2 ? [size[1], size[0]] : size);

// From one turn of a picture to another. `size` is that of the picture as it is.
export function turnedBox(box, size, from, to) {
  for (let quarters = from; quarters % 4 !== to; quarters++) {
    const [width] = turnedSize(size, quarters);
    box = [box[1], width - box[2], box[3], width - box[0]];
  }
  return box;
}

export const liesIn = ([x, y], box) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3];
export const middleOf = (box) => [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2];
