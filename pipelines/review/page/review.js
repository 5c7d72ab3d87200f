// The review page: which table is shown, what each key does, and what is kept across a reload.

import * as edits from "./edits.js";
import { COLUMNS, ROWS, endOf } from "./edits.js";
import * as views from "./views.js";

const element = (id) => document.getElementById(id);
const picture = element("picture");
const MOST_UNDONE = 200;
const MOST_UNDONE_AFTER_A_RELOAD = 10;
const SMALLEST_BOX = 10; // pixels

let queue, entry, size, image, draft;
let history = [];
let anchor, cursor;
let isDrawingBox = false;
let working = Promise.resolve();

const kept = {
  get: (key, otherwise) => JSON.parse(localStorage.getItem(key)) ?? otherwise,
  set: (key, value) => localStorage.setItem(key, JSON.stringify(value)),
};
const draftKey = () => `draft ${entry.id} ${size}`;
const selection = () => edits.rangeBetween(draft, anchor, cursor);
const current = () => edits.cellAt(draft, cursor);

function tell(text, isError = false) {
  element("message").textContent = text;
  element("message").className = isError ? "error" : "";
}

async function ask(path, method = "GET", body = undefined) {
  const options = { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server does not answer. Your edits are kept: start it again, and go on.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(`That did not work: ${answer.error}`);
  return answer;
}

// One after another, so that keys that are pressed while the server reads keep their order.
function run(action) {
  working = working.then(action).catch((error) => tell(error.message, true));
}

function render() {
  for (const slot of [anchor, cursor]) {
    slot.row = Math.min(Math.max(slot.row, 0), draft.ys.length - 2);
    slot.column = Math.min(Math.max(slot.column, 0), draft.xs.length - 2);
  }
  const selected = edits.cellsIn(draft, selection());
  views.frame(picture, draft, size, isDrawingBox);
  views.drawGrid(picture, draft, selected);
  views.drawTable(element("cells"), draft, selected);
  const { row, column } = current();
  for (const shown of document.querySelectorAll(`[data-row="${row}"][data-column="${column}"]`)) {
    shown.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  tell(isDrawingBox ? "Drag a box around the table. Escape goes back." : (current().doubt ?? draft.warnings.join(" ")));
}

function select(slot, extending = false) {
  cursor = { row: slot.row, column: slot.column };
  if (!extending) anchor = { ...cursor };
  render();
}

function keep() {
  kept.set(draftKey(), { draft, history: history.slice(-MOST_UNDONE_AFTER_A_RELOAD) });
}

// The draft changes only if all of the edit works.
async function change(edit) {
  let changed = structuredClone(draft);
  changed = (await edit(changed)) ?? changed;
  edits.sortCells(changed);
  if (changed.cells.some((cell) => cell.stale)) {
    const read = await ask(`tables/${entry.id}/text`, "POST", changed);
    changed.cells.forEach((cell, number) => cell.stale && Object.assign(cell, read[number], { stale: false }));
  }
  history = [...history.slice(-MOST_UNDONE), draft];
  draft = changed;
  render();
  keep();
}

async function show(wanted = undefined) {
  queue = await ask("tables");
  const skipped = kept.get("skipped", []);
  const waiting = queue.tables.filter((table) => !table.accepted && !skipped.includes(table.id));
  const accepted = queue.tables.filter((table) => table.accepted).length;
  const next = queue.tables.find((table) => table.id === wanted) ?? waiting[0];
  if (next) {
    const given = await ask(`tables/${next.id}`);
    const loaded = Object.assign(new Image(), { src: `tables/${next.id}/picture` });
    await loaded.decode();
    [entry, size, image] = [next, given.size, loaded];
    ({ draft, history } = kept.get(draftKey(), { draft: given.draft, history: [] }));
    views.showImage(picture, image.src, size);
  }
  entry = next;
  element("work").hidden = !entry;
  element("end").hidden = Boolean(entry);
  element("title").textContent = entry?.title ?? "No table is left";
  element("progress").textContent = `${accepted} accepted, ${waiting.length} to go`;
  element("about").textContent = `${queue.about} They are saved in ${queue.folder}.`;
  element("tally").textContent = `Tables saved: ${accepted}. The project's next run takes them in.`;
  isDrawingBox = false;
  if (entry) select({ row: 0, column: 0 });
  else tell("");
}

async function leave() {
  kept.set("left", [...kept.get("left", []).slice(-MOST_UNDONE), entry.id]);
  await show();
}

// Back to the table that was last accepted or skipped, as it was then.
async function takeBack() {
  const left = kept.get("left", []).filter((id) => queue.tables.some((table) => table.id === id));
  const id = left.pop();
  if (!id) throw new Error("There is nothing to undo.");
  await ask(`tables/${id}/label`, "DELETE");
  kept.set("left", left);
  kept.set("skipped", kept.get("skipped", []).filter((other) => other !== id));
  await show(id);
}

// Drafts of accepted tables serve only undo, and the browser has little room.
function forgetOldDrafts() {
  const recent = kept.get("accepted", []);
  recent.slice(0, -MOST_UNDONE_AFTER_A_RELOAD).forEach((key) => localStorage.removeItem(key));
  kept.set("accepted", [...recent.slice(-MOST_UNDONE_AFTER_A_RELOAD), draftKey()]);
}

function editText() {
  const cell = current();
  const input = Object.assign(document.createElement("input"), { value: cell.text, ariaLabel: "The cell's text" });
  // An input drops line breaks, so a text that nobody changed there stays as it was.
  const shown = input.value.trim();
  const withText = (text) => (own) => edits.setText(edits.cellAt(own, cell), text === shown ? cell.text : text);
  let isOpen = true;
  const close = (isKept) => {
    if (isOpen) run(isKept ? () => change(withText(input.value.trim())) : () => (render(), keep()));
    isOpen = false;
    input.blur();
  };
  input.onblur = () => close(true);
  input.onkeydown = (event) => {
    event.stopPropagation();
    if (!event.isComposing && ["Enter", "Escape"].includes(event.key)) close(event.key === "Enter");
  };
  // Even a text that is half typed outlasts a reload.
  input.oninput = () => {
    const typed = structuredClone(draft);
    withText(input.value)(typed);
    kept.set(draftKey(), { draft: typed, history: [draft] });
  };
  element("cells").querySelector(`[data-row="${cell.row}"][data-column="${cell.column}"]`).replaceChildren(input);
  input.focus();
  input.select();
}

const addLine = (axis) => change((own) => edits.addLine(own, axis, views.emptiestPlace(image, own, axis, cursor[axis.start])));
const removeLine = (axis) => change((own) => edits.removeLine(own, axis, endOf(current(), axis)));
const moveLine = (axis, line, place) => change((own) => edits.moveLine(own, axis, line, place, size[axis === ROWS ? 1 : 0]));
const findGrid = (within) => change(() => ask(`tables/${entry.id}/grid`, "POST", within));

const ACTIONS = {
  edit: editText,
  clear: () => change((own) => edits.cellsIn(own, selection()).forEach((cell) => edits.setText(cell, ""))),
  merge: () => change((own) => edits.merge(own, selection())),
  split: () => change((own) => edits.split(own, selection())),
  crop: () => change((own) => edits.crop(own, selection())),
  addRowLine: () => addLine(ROWS),
  addColumnLine: () => addLine(COLUMNS),
  removeRowLine: () => removeLine(ROWS),
  removeColumnLine: () => removeLine(COLUMNS),
  findGrid: () => findGrid(draft),
  header() {
    const rows = endOf(selection(), ROWS);
    return change((own) => edits.setHeader(own, rows === own.header_rows ? 0 : rows));
  },
  nextDoubt() {
    const place = draft.cells.indexOf(current()) + 1;
    const next = [...draft.cells.slice(place), ...draft.cells.slice(0, place)].find((cell) => cell.doubt);
    if (next) select(next);
    else tell("No cell is doubtful.");
  },
  box() {
    isDrawingBox = !isDrawingBox;
    render();
  },
  escape() {
    isDrawingBox = false;
    select(cursor);
  },
  async undo() {
    if (!entry || !history.length) return takeBack();
    draft = history.pop();
    render();
    keep();
  },
  async accept() {
    await ask(`tables/${entry.id}/label`, "PUT", draft);
    forgetOldDrafts();
    await leave();
  },
  async skip() {
    kept.set("skipped", [...kept.get("skipped", []), entry.id]);
    await leave();
  },
  async revisit() {
    kept.set("skipped", []);
    await show();
  },
};
const KEYS = {
  Enter: "edit", F2: "edit", Delete: "clear", Backspace: "clear", Escape: "escape",
  m: "merge", s: "split", x: "crop", h: "header", n: "nextDoubt", b: "box", f: "findGrid",
  r: "addRowLine", c: "addColumnLine", R: "removeRowLine", C: "removeColumnLine",
  z: "undo", a: "accept", k: "skip",
};
const ARROWS = { ArrowUp: [ROWS, -1], ArrowDown: [ROWS, 1], ArrowLeft: [COLUMNS, -1], ArrowRight: [COLUMNS, 1] };

function act(name) {
  run(() => (entry || name === "undo" || name === "revisit") && ACTIONS[name]());
}

function followArrow({ key, altKey, shiftKey }) {
  const [axis, way] = ARROWS[key];
  const cell = current();
  if (!altKey) {
    return select({ ...cursor, [axis.start]: way > 0 ? endOf(cell, axis) : cell[axis.start] - 1 }, shiftKey);
  }
  const line = shiftKey ? cell[axis.start] : endOf(cell, axis);
  const step = Math.max(1, (draft.ys.at(-1) - draft.ys[0]) / draft.ys.length / 8);
  return moveLine(axis, line, draft[axis.lines][line] + way * step);
}

document.addEventListener("keydown", (event) => {
  const isCommand = event.ctrlKey || event.metaKey;
  const letter = event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase();
  const name = KEYS[event.key.length === 1 ? letter : event.key];
  const pressesAButton = event.key === "Enter" && event.target.closest("button");
  if (event.key in ARROWS && !isCommand) run(() => entry && followArrow(event));
  else if (name && !pressesAButton && !event.altKey && (!isCommand || name === "undo")) act(name);
  else return;
  event.preventDefault();
});

for (const button of document.querySelectorAll("button")) {
  button.addEventListener("click", (event) => {
    if (event.detail) button.blur(); // after a click, Enter should edit and not press it again
    act(button.dataset.action);
  });
}

const slotOf = (target) => target.dataset.row && { row: Number(target.dataset.row), column: Number(target.dataset.column) };

function pointIn(event) {
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
  return [point.x, point.y].map((value, along) => Math.min(Math.max(value, 0), size[along]));
}

function drag(event, onMove, onEnd) {
  picture.setPointerCapture(event.pointerId);
  picture.onpointermove = (moved) => onMove(pointIn(moved));
  picture.onpointerup = (ended) => {
    picture.onpointermove = picture.onpointerup = null;
    run(() => onEnd(pointIn(ended)));
  };
}

function dragBox(event) {
  const [x0, y0] = pointIn(event);
  const boxTo = ([x, y]) => [Math.min(x0, x), Math.min(y0, y), Math.max(x0, x), Math.max(y0, y)];
  drag(event, (point) => views.drawBox(picture, boxTo(point)), (point) => {
    const [left, top, right, bottom] = boxTo(point);
    if (Math.min(right - left, bottom - top) < SMALLEST_BOX) return render();
    isDrawingBox = false;
    return findGrid({ xs: [left, right], ys: [top, bottom], header_rows: 0, cells: [] });
  });
}

function dragLine(event) {
  const axis = event.target.classList.contains("row") ? ROWS : COLUMNS;
  const [line, along] = [Number(event.target.dataset.line), axis === ROWS ? 1 : 0];
  const preview = (point) => {
    const moved = structuredClone(draft);
    edits.moveLine(moved, axis, line, point[along], size[along]);
    views.drawGrid(picture, moved, []);
  };
  drag(event, preview, (point) => moveLine(axis, line, point[along]));
}

element("work").addEventListener("pointerdown", (event) => {
  const slot = slotOf(event.target);
  if (isDrawingBox && picture.contains(event.target)) dragBox(event);
  else if (event.target.dataset.line) dragLine(event);
  else if (slot) {
    event.preventDefault();
    document.activeElement.blur();
    // The table is drawn anew for each click, so the browser would report no double click.
    const isOnlyOne = element("cells").querySelectorAll(".selected").length === 1;
    const isAgain = !event.shiftKey && isOnlyOne && event.target.matches("td.selected");
    run(() => (isAgain ? editText() : select(slot, event.shiftKey)));
  }
});

run(() => show());
