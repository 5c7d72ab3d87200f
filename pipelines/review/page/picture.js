// What the pointer does on the page's picture. A click never moves anything: only a drag does.

import { AXES, across, boxOf, cellAt, countOf, covers, liesIn, turnedBox } from "./cells.js";
import { byId, clamp, complain, follow } from "./dom.js";
import * as edits from "./edits.js";
import { drawMap, drawOverlay, placeOf, railOf } from "./overlay.js";
import * as typing from "./typing.js";
import * as viewport from "./viewport.js";

// In pixels of the screen.
const GRIP = 3; // how near a line it can be taken
const ROOMY = 24; // the least size of a cell in which a line can be taken, and not only by its handle
const SMALLEST_BOX = 10;
const LEGIBLE_ROW = 15;
const LARGEST_ROW = 44;

const pane = byId("picture");
let work = null;
let dragged = null;
let shown = {}; // what the view was last fitted to
let onDrawn = null; // set while a box is to be drawn

export const isDrawing = () => Boolean(onDrawn);

export function drawBoxThen(listener) {
  onDrawn = listener;
  pane.classList.toggle("drawing", isDrawing());
  pane.style.cursor = "";
  if (onDrawn) viewport.fitPage();
}

export function attach(own, image) {
  [work, shown] = [own, {}];
  drawBoxThen(null);
  if (!own) return;
  viewport.showImage(image, own.page.sheet.size);
  drawMap(image, own.page.sheet.size);
}

export function fitTable() {
  const [, top, , bottom] = boxOf(work.table);
  const row = (bottom - top) / countOf(work.table, AXES[0]);
  viewport.fit(boxOf(work.table), LEGIBLE_ROW / row, Math.max(LARGEST_ROW / row, 0.5));
}

export function render() {
  const { table, current, selection } = work;
  const now = { current, quarters: table?.quarters ?? 0, hasTable: Boolean(table) };
  if (Object.keys(now).some((name) => now[name] !== shown[name])) {
    viewport.turnTo(now.quarters);
    if (table) fitTable();
    else viewport.fitPage();
  } else if (work.canEdit && selection !== shown.selection && !pane.matches(":active")) {
    const isOneCell = selection.from.row === selection.to.row && selection.from.column === selection.to.column;
    if (isOneCell) viewport.reveal(boxOf(table, work.cell));
  }
  shown = { ...now, selection };
  drawOverlay(work, dragged);
}

const pointOf = (event) => viewport.inPicture(viewport.pointerIn(event));
const onPage = (event) => pointOf(event).map((place, n) => clamp(place, 0, viewport.size()[n]));

function slotAt(event) {
  const band = (axis) => work.table[axis.lines].findLastIndex((line) => line <= pointOf(event)[axis.along]);
  return Object.fromEntries(AXES.map((axis) => [axis.start, clamp(band(axis), 0, countOf(work.table, axis) - 1)]));
}

const railAt = (event) => AXES.find((axis) => liesIn(viewport.pointerIn(event), railOf(work.table, axis)));

// The line that a drag from here would move, as its axis and its number.
function lineAt(event) {
  const { table } = work;
  const [point, rail, zoom] = [pointOf(event), railAt(event), viewport.zoom()];
  const around = boxOf(table).map((edge, n) => edge + (n < 2 ? -GRIP : GRIP) / zoom);
  for (const axis of rail ? [rail] : liesIn(point, around) ? AXES : []) {
    const lines = table[axis.lines];
    const distances = lines.map((line) => Math.abs(line - point[axis.along]) * zoom);
    const line = distances.indexOf(Math.min(...distances));
    if (rail) return distances[line] <= 2 * GRIP + 1 ? [axis, line] : null;
    const gaps = [lines[line] - lines[line - 1], lines[line + 1] - lines[line]];
    const cell = cellAt(table, slotAt(event));
    const isInsideACell = covers(cell, axis, line) && covers(cell, axis, line - 1);
    if (distances[line] <= GRIP && !isInsideACell && !gaps.some((gap) => gap * zoom < ROOMY)) return [axis, line];
  }
  return null;
}

function drag(event, preview, onDrop, onClick = () => {}) {
  const own = work;
  const move = (moved) => work === own && drawOverlay(work, (dragged = preview(moved)));
  follow(event, move, (ended, hasMoved) => {
    dragged = null;
    if (work !== own) return;
    if (hasMoved) onDrop(preview(ended));
    else onClick();
    drawOverlay(work, null);
  });
}

function dragLine(event, axis, line) {
  const { table } = work;
  const length = viewport.size()[axis.along];
  const place = (moved) => edits.reachOf(table, axis, line, pointOf(moved)[axis.along], length);
  const preview = (moved) => ({ ...table, [axis.lines]: table[axis.lines].with(line, place(moved)) });
  const drop = (moved) => work.edit((own) => edits.moveLine(own, axis, line, moved[axis.lines][line]));
  drag(event, preview, drop, () => railAt(event) || typing.choose(slotAt(event), event.shiftKey));
}

function dragBox(event) {
  const [x0, y0] = onPage(event);
  const boxTo = ([x, y]) => [Math.min(x0, x), Math.min(y0, y), Math.max(x0, x), Math.max(y0, y)];
  drag(event, (moved) => boxTo(onPage(moved)), (box) => {
    if (Math.min(box[2] - box[0], box[3] - box[1]) * viewport.zoom() < SMALLEST_BOX) return;
    onDrawn?.(turnedBox(box, work.page.sheet.size, viewport.quarters(), 0));
  });
}

const isOnTable = (event) => work.canEdit && liesIn(pointOf(event), boxOf(work.table));
const otherAt = (event) => work.tables.findIndex((own) => !own.rejected && liesIn(pointOf(event), placeOf(work, own)));

function listen(name, listener) {
  byId("overlay").addEventListener(name, (event) => {
    try {
      if (work) listener(event);
    } catch (error) {
      complain(error);
    }
  });
}

listen("pointerdown", (event) => {
  if (event.button === 2) return;
  typing.commit();
  const line = work.canEdit && lineAt(event);
  if (event.button === 1) viewport.pan(event);
  else if (onDrawn) dragBox(event);
  else if (line) dragLine(event, ...line);
  else if (work.canEdit && railAt(event)) typing.point(event, slotAt, [railAt(event)]);
  else if (isOnTable(event)) typing.point(event, slotAt);
  else viewport.pan(event, () => otherAt(event) >= 0 && work.show(otherAt(event)));
});

listen("dblclick", (event) => {
  const axis = work.canEdit && railAt(event);
  if (axis) work.edit((table) => edits.addLine(table, axis, pointOf(event)[axis.along]));
  else if (isOnTable(event)) typing.amend();
});

listen("pointermove", (event) => {
  if (event.buttons || onDrawn) return;
  const line = work.canEdit && lineAt(event);
  if (line) pane.style.cursor = across(line[0]).along ? "col-resize" : "row-resize";
  else if (work.canEdit && railAt(event)) pane.style.cursor = "default";
  else if (isOnTable(event)) pane.style.cursor = "cell";
  else pane.style.cursor = otherAt(event) >= 0 ? "pointer" : "";
});

viewport.onMove(() => work && drawOverlay(work, dragged));
