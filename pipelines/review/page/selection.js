// A selection has two corners, `from` and `to`, and the `active` cell that typing goes to.
// Each function gives a new one, as Excel would.

import { AXES, COLUMNS, ROWS, across, cellAt, cellsIn, countOf, endOf, rangeAround, slotOf } from "./cells.js";
import { clamp } from "./dom.js";

export const at = (slot) => ({ from: slotOf(slot), to: slotOf(slot), active: slotOf(slot) });
export const FIRST = at({ row: 0, column: 0 });

export const rangeOf = (table, { from, to }) => rangeAround(table, [cellAt(table, from), cellAt(table, to)]);
export const lastOf = (table) => ({ row: countOf(table, ROWS) - 1, column: countOf(table, COLUMNS) - 1 });
export const moved = (selection, slot, extending) => (extending ? { ...selection, to: slotOf(slot), firstColumn: null } : at(slot));

export function of(range) {
  return { ...at(range), to: { row: endOf(range, ROWS) - 1, column: endOf(range, COLUMNS) - 1 } };
}

const slotWithin = (table, slot) =>
  Object.fromEntries(AXES.map((axis) => [axis.start, clamp(slot[axis.start], 0, countOf(table, axis) - 1)]));

export function within(table, { from, to, active, ...rest }) {
  return { ...rest, from: slotWithin(table, from), to: slotWithin(table, to), active: slotWithin(table, active) };
}

// Its whole rows, or its whole columns.
export function widened(table, { from, to, active }, axis) {
  const { start } = across(axis);
  return { from: { ...from, [start]: 0 }, to: { ...to, [start]: lastOf(table)[start] }, active };
}

export function beside(table, slot, axis, way) {
  const cell = cellAt(table, slot);
  return slotWithin(table, { ...slot, [axis.start]: way > 0 ? endOf(cell, axis) - 1 + way : cell[axis.start] + way });
}

// The end of this run of filled cells, or the start of the next.
export function farBeside(table, slot, axis, way) {
  const isFilled = (own) => Boolean(cellAt(table, own).text);
  const isInARun = isFilled(slot) && isFilled(beside(table, slot, axis, way));
  for (;;) {
    const next = beside(table, slot, axis, way);
    if (next[axis.start] === slot[axis.start] || (isInARun && !isFilled(next))) return slot;
    if (!isInARun && isFilled(next)) return next;
    slot = next;
  }
}

// For Enter and Tab. They go round in a range, and Enter after Tabs returns to their first column.
export function advanced(table, selection, axis, way) {
  const cells = cellsIn(table, rangeOf(table, selection));
  if (cells.length > 1) {
    if (axis === ROWS) cells.sort((one, other) => one.column - other.column || one.row - other.row);
    const place = cells.indexOf(cellAt(table, selection.active));
    return { ...selection, active: slotOf(cells.at((place + way) % cells.length)) };
  }
  const next = beside(table, selection.active, axis, way);
  if (axis === COLUMNS) return { ...at(next), firstColumn: selection.firstColumn ?? selection.active.column };
  return at({ ...next, column: (way > 0 ? selection.firstColumn : null) ?? next.column });
}
