// Draws the tables over the page's picture, and the small map of the whole page.

import { AXES, boxOf, turnedBox } from "./cells.js";
import { byId, shape } from "./dom.js";
import * as viewport from "./viewport.js";

const RAIL = 14; // pixels: the width of the strips that hold the lines' handles

const outline = ([x0, y0, x1, y1]) => `M${x0} ${y0}H${x1}V${y1}H${x0}Z`;
const path = (name, boxes) => shape("path", { class: name, d: boxes.map(outline).join("") });
const meet = (one, other) => one[0] < other[2] && other[0] < one[2] && one[1] < other[3] && other[1] < one[3];

// In the picture as it is shown.
export const placeOf = (work, table) => turnedBox(boxOf(table), work.page.sheet.size, table.quarters, viewport.quarters());

// On the screen: above the table for its columns, and beside it for its rows. It stays in sight.
export function railOf(table, { along }) {
  const box = viewport.onScreen(boxOf(table));
  const start = Math.min(Math.max(0, box[1 - along] - RAIL - 4), box[3 - along]);
  return along ? [start, box[1] - 5, start + RAIL, box[3] + 5] : [box[0] - 5, start, box[2] + 5, start + RAIL];
}

function rail(table, axis) {
  const box = railOf(table, axis);
  const handles = table[axis.lines].map((line) => {
    const place = viewport.onScreen([line, line])[axis.along];
    return axis.along ? `M${box[0] + 3} ${place}h${RAIL - 6}` : `M${place} ${box[1] + 3}v${RAIL - 6}`;
  });
  return [path("rail", [box]), shape("path", { class: "handles", d: handles.join("") })];
}

function cellsOf(work, table) {
  const inSight = viewport.inPicture([0, 0, ...viewport.paneSize()]);
  const cells = table.cells.filter((cell) => meet(boxOf(table, cell), inSight));
  const layer = (name, own) => path(name, own.map((cell) => viewport.onScreen(boxOf(table, cell))));
  return [
    layer("header", cells.filter((cell) => cell.row < table.header_rows)),
    layer("doubt", cells.filter((cell) => cell.doubt)),
    layer("cells", cells),
    layer("range", [work.range]),
    layer("active", [work.cell]),
    ...AXES.flatMap((axis) => rail(table, axis)),
  ];
}

function tagged(work, table, number) {
  const box = viewport.onScreen(placeOf(work, table));
  const name = table.rejected ? "rejected" : "other";
  const words = table.rejected ? "No table" : `Table ${number + 1}`;
  return [path(name, [box]), shape("text", { class: name, x: box[2], y: box[1] - 5 }, words)];
}

// `dragged` is a table whose line is being moved, or a box that is being drawn.
export function drawOverlay(work, dragged) {
  const isShown = (table, number) => number === work.current || !table.rejected;
  const layers = work.tables.flatMap((table, number) => {
    if (number === work.current && work.canEdit) return cellsOf(work, dragged?.cells ? dragged : table);
    return isShown(table, number) ? tagged(work, table, number) : [];
  });
  if (Array.isArray(dragged)) layers.push(path("drawn", [viewport.onScreen(dragged)]));
  byId("overlay").replaceChildren(...layers);
  const { size } = work.page.sheet;
  const inSight = turnedBox(viewport.inPicture([0, 0, ...viewport.paneSize()]), size, viewport.quarters(), 0);
  const boxes = work.tables.filter((own) => !own.rejected).map((own) => turnedBox(boxOf(own), size, own.quarters, 0));
  byId("map-marks").replaceChildren(path("other", boxes), path("sight", [inSight]));
}

export function drawMap(image, [width, height]) {
  const canvas = byId("map-picture");
  const scale = 300 / Math.max(width, height);
  Object.assign(canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" });
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  byId("map-marks").setAttribute("viewBox", `0 0 ${width} ${height}`);
}
