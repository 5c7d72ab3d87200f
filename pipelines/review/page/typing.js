// A spreadsheet's habits, for the keyboard, the mouse and the clipboard.
// An empty text field always lies on the active cell and has the focus, so that dead keys and input
// methods start an edit as any letter does. No key without a modifier is a command.

import { COLUMNS, ROWS, cellAt, cellsIn } from "./cells.js";
import * as clipboard from "./clipboard.js";
import { byId, complain, follow } from "./dom.js";
import * as edits from "./edits.js";
import * as grid from "./grid.js";
import * as selections from "./selection.js";

const ARROWS = { ArrowUp: [ROWS, -1], ArrowDown: [ROWS, 1], ArrowLeft: [COLUMNS, -1], ArrowRight: [COLUMNS, 1] };

const editor = byId("editor");
let work = null;
// "replace" after typing on a cell, where arrows leave it. "amend" after F2, where they move the caret.
let mode = null;

export const isTyping = () => Boolean(mode);

export function attach(own) {
  work = own;
  cancel();
}

export function focus() {
  if (!document.querySelector("dialog[open]")) editor.focus({ preventScroll: true });
}

export function place() {
  grid.cover(editor, work.cell);
  if (mode) editor.style.height = `${Math.max(editor.offsetHeight, editor.scrollHeight + 4)}px`;
}

function begin(how, text = editor.value) {
  mode = how;
  if (editor.value !== text) editor.value = text;
  editor.className = "open";
  grid.reveal(work.cell);
  place();
}

export function amend() {
  if (work.canEdit && !mode) begin("amend", work.cell.text);
}

function cancel() {
  [mode, editor.value, editor.className] = [null, "", ""];
}

// Into the active cell, or into all that are selected. If the text is refused, it stays in the field.
export function commit(toAll = false) {
  if (!mode) return;
  const { cell, range } = work;
  const text = editor.value === cell.text ? cell.text : clipboard.asOneLine(editor.value);
  const marks = mode === "amend" ? edits.marksAfter(cell, text) : [];
  work.edit((table) => cellsIn(table, toAll ? range : cell).forEach((own) => edits.setText(own, text, marks)));
  cancel();
}

function clear() {
  work.edit((table) => cellsIn(table, work.range).forEach((cell) => edits.setText(cell, "")));
}

function go(selection, slot = selection.to) {
  work.select(selection);
  grid.reveal(cellAt(work.table, slot));
}

// Where a key that moves leads from this slot, if it is one.
function destination({ key, ctrlKey, metaKey }, slot) {
  const [{ table }, isFar] = [work, ctrlKey || metaKey];
  const last = selections.lastOf(table);
  if (key in ARROWS) return (isFar ? selections.farBeside : selections.beside)(table, slot, ...ARROWS[key]);
  if (key === "Home") return { row: isFar ? 0 : slot.row, column: 0 };
  if (key === "End") return { row: isFar ? last.row : slot.row, column: last.column };
  const way = { PageUp: -1, PageDown: 1 }[key];
  return way && !isFar && selections.beside(table, slot, ROWS, way * grid.rowsInView());
}

// Whether it took the key.
function press(event) {
  const { key, shiftKey } = event;
  const isControl = event.ctrlKey || event.metaKey;
  if (key === "Enter" && isControl) {
    commit(true);
  } else if (key === "Enter" || (key === "Tab" && !isControl)) {
    commit();
    const next = selections.advanced(work.table, work.selection, key === "Tab" ? COLUMNS : ROWS, shiftKey ? -1 : 1);
    go(next, next.active);
  } else if (key === "Escape") {
    cancel();
  } else if (key === "F2") {
    if (mode) mode = mode === "amend" ? "replace" : "amend";
    amend();
  } else if (mode && !(mode === "replace" && key in ARROWS)) {
    return false;
  } else if (key === "Delete") {
    clear();
  } else if (key === "Backspace") {
    begin("replace", "");
  } else if (key === " " && (isControl || shiftKey)) {
    work.select(selections.widened(work.table, work.selection, isControl ? COLUMNS : ROWS));
  } else if (key.toLowerCase() === "a" && isControl) {
    work.select({ ...work.selection, from: selections.FIRST.from, to: selections.lastOf(work.table) });
  } else {
    const slot = destination(event, shiftKey ? work.selection.to : work.selection.active);
    if (!slot) return false;
    commit();
    go(selections.moved(work.selection, slot, shiftKey));
  }
  return true;
}

export const choose = (slot, extending) => go(selections.moved(work.selection, slot, extending));

// A click, or a drag over a range. `slotAt` says which slot the pointer is over.
export function point(event, slotAt, whole = []) {
  commit();
  const reach = (own, extending) => {
    const selection = selections.moved(work.selection, slotAt(own), extending);
    const all = whole.reduce((chosen, axis) => selections.widened(work.table, chosen, axis), selection);
    if (whole.length) work.select(extending ? all : { ...all, active: all.from });
    else go(all);
  };
  reach(event, event.shiftKey);
  follow(event, (moved) => work?.canEdit && reach(moved, true));
}

function listen(target, name, listener) {
  target.addEventListener(name, (event) => {
    try {
      if (work?.canEdit) listener(event);
    } catch (error) {
      event.preventDefault();
      complain(error);
    }
  });
}

function copy(event) {
  if (mode) return false;
  event.preventDefault();
  clipboard.write(event.clipboardData, work.table, work.range);
  return true;
}

editor.addEventListener("beforeinput", (event) => {
  if (!work?.canEdit || (!mode && event.inputType.startsWith("history"))) event.preventDefault();
});
listen(editor, "input", () => (mode ? place() : begin("replace")));
listen(editor, "keydown", (event) => {
  if (event.altKey && event.key === "Enter") {
    event.preventDefault(); // a cell has one line
    if (mode) document.execCommand("insertText", false, " ");
  } else if (!event.isComposing && !event.altKey && press(event)) event.preventDefault();
});
listen(editor, "copy", copy);
listen(editor, "cut", (event) => copy(event) && clear());
listen(editor, "paste", (event) => {
  if (mode) return;
  event.preventDefault();
  const block = clipboard.read(event.clipboardData);
  if (block) work.edit((table) => edits.paste(table, work.range, block));
});
listen(editor, "pointerdown", () => (mode &&= "amend"));
listen(byId("cells"), "pointerdown", (event) => event.button || point(event, grid.slotAt, grid.takenWhole(event.target)));
listen(byId("cells"), "dblclick", (event) => event.target.closest("td") && amend());
