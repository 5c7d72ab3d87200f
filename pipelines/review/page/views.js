// Draws a draft twice: over its image, and as a table. Text goes in only as text.

import { COLUMNS, ROWS, endOf } from "./edits.js";

const SURROUNDINGS = 0.06; // of the table's longer side

function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
  return element;
}

function classesOf(cell, draft, selected) {
  const classes = { header: cell.row < draft.header_rows, doubt: cell.doubt, selected: selected.includes(cell) };
  return Object.keys(classes).filter((name) => classes[name]).join(" ");
}

const boxShape = ([x0, y0, x1, y1], kind) => shape("rect", { x: x0, y: y0, width: x1 - x0, height: y1 - y0, class: kind });

export function showImage(svg, url, [width, height]) {
  svg.replaceChildren(shape("image", { href: url, width, height }), shape("g", {}));
}

export function frame(svg, { xs, ys }, size, isWhole) {
  const [width, height] = [xs.at(-1) - xs[0], ys.at(-1) - ys[0]];
  const around = SURROUNDINGS * Math.max(width, height);
  const near = [xs[0] - around / 2, ys[0] - around, width + around, height + 2 * around];
  svg.setAttribute("viewBox", (isWhole ? [0, 0, ...size] : near).join(" "));
  svg.classList.toggle("whole", isWhole);
}

export function drawBox(svg, box) {
  svg.lastChild.replaceChildren(boxShape(box, "drawn"));
}

export function drawGrid(svg, draft, selected) {
  const { xs, ys } = draft;
  const layer = shape("g", {});
  for (const cell of draft.cells) {
    const box = [xs[cell.column], ys[cell.row], xs[endOf(cell, COLUMNS)], ys[endOf(cell, ROWS)]];
    const element = layer.appendChild(boxShape(box, classesOf(cell, draft, selected)));
    Object.assign(element.dataset, { row: cell.row, column: cell.column });
  }
  ys.forEach((y, line) => layer.append(shape("line", { x1: xs[0], x2: xs.at(-1), y1: y, y2: y, class: "row", "data-line": line })));
  xs.forEach((x, line) => layer.append(shape("line", { x1: x, x2: x, y1: ys[0], y2: ys.at(-1), class: "column", "data-line": line })));
  svg.lastChild.replaceWith(layer);
}

export function drawTable(table, draft, selected) {
  table.replaceChildren();
  const rows = draft.ys.slice(1).map(() => table.insertRow());
  for (const cell of draft.cells) {
    const element = rows[cell.row].insertCell();
    element.textContent = cell.text;
    element.rowSpan = cell.rowspan;
    element.colSpan = cell.colspan;
    element.className = classesOf(cell, draft, selected);
    element.title = cell.doubt ?? "";
    element.ariaSelected = selected.includes(cell);
    Object.assign(element.dataset, { row: cell.row, column: cell.column });
  }
}

// The middle of the widest inner gap in the ink of a band of the table, or else the band's middle.
export function emptiestPlace(image, draft, axis, band) {
  const [from, to] = draft[axis.lines].slice(band, band + 2).map(Math.round);
  const other = draft[axis === ROWS ? "xs" : "ys"];
  const [first, breadth] = [Math.round(other[0]), Math.ceil(other.at(-1) - other[0])];
  const length = Math.max(1, to - from);
  const [x, y, width, height] = axis === ROWS ? [first, from, breadth, length] : [from, first, length, breadth];
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.drawImage(image, -x, -y);
  const pixels = pen.getImageData(0, 0, width, height).data;
  const grey = (along, aside) => pixels[4 * (axis === ROWS ? along * width + aside : aside * width + along) + 1];
  // Only changes along the axis count as ink, which leaves out the rules that run that way.
  const isInked = [];
  for (let along = 1; along < length; along++) {
    let changes = 0;
    for (let aside = 0; aside < breadth; aside++) changes += Math.abs(grey(along, aside) - grey(along - 1, aside)) > 40;
    isInked.push(changes > 0);
  }
  let best = { size: 0, middle: length / 2 };
  let lastInked = null;
  isInked.forEach((inked, along) => {
    if (!inked) return;
    const isInner = lastInked !== null && lastInked > 4 && along < length - 6;
    if (isInner && along - lastInked - 1 > best.size) best = { size: along - lastInked - 1, middle: (along + lastInked) / 2 + 1 };
    lastInked = along;
  });
  return from + best.middle;
}
