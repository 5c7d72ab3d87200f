// The commands that change a page's tables, and those that change the view of it.

import { COLUMNS, ROWS, boxOf, cellsIn, endOf, turnedBox } from "./cells.js";
import { tell } from "./dom.js";
import * as edits from "./edits.js";
import * as grid from "./grid.js";
import { emptiestPlace } from "./ink.js";
import * as picture from "./picture.js";
import * as selections from "./selection.js";
import * as viewport from "./viewport.js";

const canEdit = (work) => work.canEdit;
const isWholePage = (work) => work.page.number > 0;
const chosen = (work) => cellsIn(work.table, work.range);
const isMerged = (cell) => cell.rowspan * cell.colspan > 1;

// Those between the selection's corners. A merged cell does not widen them.
function bands({ selection: { from, to } }, { start }) {
  return [Math.min(from[start], to[start]), Math.max(from[start], to[start]) + 1];
}

function forAxis(axis, [split, join, remove]) {
  const { noun } = axis;
  const editBands = (edit) => (work) => {
    const [first, end] = bands(work, axis);
    const { active } = work.selection;
    work.edit((table) => edit(table, first, end));
    work.select(selections.within(work.table, selections.at({ ...active, [axis.start]: first })));
  };
  return {
    [`split-${noun}`]: {
      help: `Split the ${noun} at its widest gap`,
      keys: split,
      can: canEdit,
      run(work) {
        const place = emptiestPlace(viewport.image(), work.page.sheet.size, work.table, axis, bands(work, axis)[0]);
        work.edit((table) => edits.addLine(table, axis, place));
      },
    },
    [`join-${noun}s`]: {
      help: `Join the selected ${noun}s, or this one with the next`,
      keys: join,
      can: canEdit,
      run: editBands((table, first, end) => edits.join(table, axis, first, Math.max(end, first + 2))),
    },
    [`delete-${noun}s`]: {
      help: `Delete the selected ${noun}s`,
      keys: remove,
      can: canEdit,
      run: editBands((table, first, end) => edits.remove(table, axis, first, end)),
    },
  };
}

// `wait` holds all input back until a promise is settled.
export const tableCommands = (wait) => ({
  undo: { help: "Undo", keys: "Ctrl+Z", can: (work) => work.done.length, run: (work) => work.undo(), repeats: true },
  redo: { help: "Redo", keys: "Ctrl+Y", also: "Ctrl+Shift+Z", can: (work) => work.undone.length, run: (work) => work.redo(), repeats: true },
  merge: {
    help: "Merge the selected cells",
    keys: "Alt+M",
    can: (work) => work.canEdit && chosen(work).length > 1,
    run: (work) => work.edit((table) => edits.merge(table, work.range)),
  },
  unmerge: {
    help: "Unmerge the selected cells",
    keys: "Alt+U",
    can: (work) => work.canEdit && chosen(work).some(isMerged),
    run: (work) => work.edit((table) => edits.unmerge(table, work.range)),
  },
  header: {
    help: "End the header with this row. Again, for no header",
    keys: "Alt+H",
    can: canEdit,
    run(work) {
      const rows = endOf(work.range, ROWS);
      work.edit((table) => (table.header_rows = rows === table.header_rows ? 0 : rows));
    },
  },
  "read-again": {
    help: "Read the selected cells from the page again",
    keys: "Alt+E",
    can: canEdit,
    run: (work) => work.edit((table) => cellsIn(table, work.range).forEach((cell) => (cell.stale = true))),
  },
  ...forAxis(ROWS, ["Alt+R", "Alt+J", "Alt+X"]),
  ...forAxis(COLUMNS, ["Alt+Shift+R", "Alt+Shift+J", "Alt+Shift+X"]),
  doubt: {
    help: "Go to the next doubtful cell",
    keys: "Alt+N",
    can: (work) => work.canEdit && work.table.cells.some((cell) => cell.doubt),
    run(work) {
      const { cells } = work.table;
      const place = cells.indexOf(work.cell) + 1;
      work.select(selections.at([...cells.slice(place), ...cells.slice(0, place)].find((cell) => cell.doubt)));
      grid.reveal(work.cell);
    },
  },
  draw: {
    help: "Draw a box around a table that was missed or cut wrongly",
    keys: "Alt+T",
    can: isWholePage,
    isOn: picture.isDrawing,
    run(work) {
      const read = (box) => {
        picture.drawBoxThen(null);
        wait(() => work.draw(box));
      };
      picture.drawBoxThen(picture.isDrawing() ? null : read);
      if (picture.isDrawing()) tell("Drag a box around the table. Escape goes back.");
    },
  },
  "find-grid": {
    help: "Find the rows and columns again, within the table's edges",
    keys: "Alt+G",
    can: (work) => work.canEdit && isWholePage(work),
    run: (work) => wait(() => work.draw(turnedBox(boxOf(work.table), work.page.sheet.size, work.table.quarters, 0))),
  },
  reject: {
    help: "This is no table. Again, to restore it",
    keys: "Alt+Q",
    can: (work) => work.table && isWholePage(work),
    run: (work) => work.edit((table) => (table.rejected = !table.rejected)),
  },
  "zoom-in": { help: "Zoom in", keys: "Alt+I", run: () => viewport.zoomBy(1.25), repeats: true },
  "zoom-out": { help: "Zoom out", keys: "Alt+O", run: () => viewport.zoomBy(0.8), repeats: true },
  "fit-page": { help: "Show the whole page", keys: "Alt+P", run: viewport.fitPage },
  "fit-table": { help: "Show the table", keys: "Alt+Shift+P", can: (work) => work.table, run: picture.fitTable },
});
