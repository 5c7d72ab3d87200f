// Draws a table as a spreadsheet. Only the cells that differ are touched, and only those near sight.

import { COLUMNS, ROWS, cellsIn, countOf, covers, endOf, letterOf } from "./cells.js";
import { byId, element } from "./dom.js";

const NUMBER = /^([\s(+\-−–$€£¥]*\d[\d\s.,]{0,20}[)%\s€]*|[-−–—†‡*])$/;
const LONG = 20; // characters
const AT_ONCE = 500; // cells
const MARGIN = 120; // pixels
const STYLES = ["b", "i", "sup", "sub"];

const scroller = byId("scroller");
const grid = byId("cells");
const letters = grid.createTHead().insertRow();
const body = grid.createTBody();
letters.append(element("th", { className: "corner", ariaLabel: "All cells" }));

const cellsOf = new WeakMap(); // by their elements
let drawn;
let rows; // its cells, by their first rows

function resize(parent, count, make) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) parent.append(make(parent.children.length));
}

function styled({ text, marks }) {
  const characters = [...text];
  const open = [document.createDocumentFragment()];
  let from = 0;
  for (const [at, tag] of [...marks, [characters.length, ""]]) {
    open.at(-1).append(characters.slice(from, at).join(""));
    from = at;
    const name = tag.replace(/\W/g, "");
    if (tag[1] === "/") open.pop();
    else if (tag) open.push(open.at(-1).appendChild(element(STYLES.includes(name) ? name : "span")));
  }
  return open[0];
}

function drawCell(own, cell, isHeader) {
  const before = cellsOf.get(own);
  if (before?.text !== cell.text || String(before.marks) !== String(cell.marks)) {
    if (cell.marks.length) own.replaceChildren(styled(cell));
    else own.textContent = cell.text;
  }
  const kinds = {
    header: isHeader,
    number: !isHeader && NUMBER.test(cell.text),
    long: !isHeader && cell.text.length > LONG,
    doubt: cell.doubt,
    stale: cell.stale,
  };
  const className = Object.keys(kinds).filter((name) => kinds[name]).join(" ");
  for (const [name, value] of Object.entries({ className, rowSpan: cell.rowspan, colSpan: cell.colspan })) {
    if (own[name] !== value) own[name] = value;
  }
  cellsOf.set(own, cell);
}

// In a large table, a row far from sight is only its number and its height.
function drawRows() {
  const [top, bottom] = [scroller.scrollTop - MARGIN, scroller.scrollTop + scroller.clientHeight + MARGIN];
  const places = [...body.rows].map((row) => [row.offsetTop, row.offsetHeight]);
  [...body.rows].forEach((row, number) => {
    const [start, height] = places[number];
    const all = rows.get(number) ?? [];
    const isFar = drawn.cells.length > AT_ONCE && (start > bottom || start + height < top);
    const cells = isFar && !all.some((cell) => cell.rowspan > 1) ? [] : all;
    row.style.height = isFar ? `${height}px` : "";
    resize(row, cells.length + 1, () => element("td"));
    cells.forEach((cell, place) => drawCell(row.children[place + 1], cell, number < drawn.header_rows));
  });
}

export function drawTable(table) {
  if (table === drawn) return;
  if (table.xs.length !== drawn?.xs.length) [...letters.children].forEach((own) => (own.style.minWidth = ""));
  [drawn, rows] = [table, Map.groupBy(table.cells, (cell) => cell.row)];
  grid.style.setProperty("--columns", countOf(table, COLUMNS));
  resize(letters, countOf(table, COLUMNS) + 1, (place) => element("th", {}, letterOf(place - 1)));
  resize(body, countOf(table, ROWS), (place) => element("tr", {}, element("th", {}, place + 1)));
  drawRows();
}

// `listener` hears when cells may have moved.
export function onScroll(listener) {
  const redraw = () => {
    if (drawn?.cells.length > AT_ONCE && !grid.hidden) {
      // A column stays as wide as the rows that have passed needed.
      const widths = [...letters.children].map((own) => own.offsetWidth);
      widths.forEach((width, place) => (letters.children[place].style.minWidth = `${width}px`));
      drawRows();
    }
    listener();
  };
  scroller.addEventListener("scroll", redraw);
  new ResizeObserver(redraw).observe(scroller);
}

const headingOf = (axis, place) => (axis === ROWS ? body.rows[place].firstChild : letters.children[place + 1]);

// Puts an element over a range.
export function cover(own, range) {
  const [top, bottom] = [range.row, endOf(range, ROWS) - 1].map((row) => body.rows[row]);
  const [left, right] = [range.column, endOf(range, COLUMNS) - 1].map((column) => headingOf(COLUMNS, column));
  const box = {
    left: left.offsetLeft - 1,
    top: top.offsetTop - 1,
    width: right.offsetLeft + right.offsetWidth - left.offsetLeft + 1,
    height: bottom.offsetTop + bottom.offsetHeight - top.offsetTop + 1,
  };
  for (const [name, value] of Object.entries(box)) own.style[name] = `${value}px`;
}

export function drawSelection(range, active) {
  cover(byId("range"), range);
  cover(byId("active"), active);
  byId("range").hidden = cellsIn(drawn, range).length === 1;
  for (const axis of [ROWS, COLUMNS]) {
    for (let place = 0; place < countOf(drawn, axis); place++) {
      headingOf(axis, place).classList.toggle("chosen", covers(range, axis, place));
    }
  }
}

export function reveal(cell) {
  const mark = scroller.appendChild(element("div", { className: "mark" }));
  cover(mark, cell);
  mark.scrollIntoView({ block: "nearest", inline: "nearest" });
  mark.remove();
}

export const rowsInView = () => Math.max(1, Math.floor(scroller.clientHeight / body.rows[0].offsetHeight) - 2);

// The slot nearest to the pointer.
export function slotAt({ clientX, clientY }) {
  const last = (all, isPast) => Math.max(0, [...all].findLastIndex(isPast));
  return {
    row: last(body.rows, (row) => row.getBoundingClientRect().top <= clientY),
    column: last([...letters.children].slice(1), (own) => own.getBoundingClientRect().left <= clientX),
  };
}

// The axes along which a click on this element takes all cells: none for a cell, both for the corner.
export function takenWhole(target) {
  if (!target.matches("th")) return [];
  if (target.matches(".corner")) return [ROWS, COLUMNS];
  return [letters.contains(target) ? COLUMNS : ROWS];
}
