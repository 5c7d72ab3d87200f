// The page that is open: its tables, the selection, and the history. Tables are never changed in place.

import { boxOf, cellAt, liesIn, middleOf, turnedBox } from "./cells.js";
import { edited, fill } from "./edits.js";
import { Saver } from "./saving.js";
import * as selections from "./selection.js";
import { Away, ask } from "./server.js";

const MOST_UNDONE = 200;
const MOST_UNDONE_AFTER_A_RELOAD = 20;
const MOST_HISTORIES = 20;
const RETRY = 1500; // milliseconds

const histories = new Map(JSON.parse(sessionStorage.getItem("histories")) ?? []);

export class Work {
  // `listener` hears of every change.
  constructor(page, listener) {
    Object.assign(this, { page, listener, tables: page.sheet.tables, selection: selections.FIRST });
    this.current = Math.max(0, this.tables.findIndex((table) => !table.rejected));
    this.seen = new Set([this.current]);
    this.saver = new Saver(page, listener);
    const history = histories.get(page.id);
    // Its last change may have reached the server only after the tab was reloaded.
    const goesOn = history?.revision === page.revision || JSON.stringify(history?.tables) === JSON.stringify(this.tables);
    [this.undone, this.done] = goesOn ? [history.undone, history.done] : [[], []];
    this.#readStale();
  }

  get sheet() {
    return { ...this.page.sheet, tables: this.tables };
  }

  get table() {
    return this.tables[this.current];
  }

  get canEdit() {
    return Boolean(this.table) && !this.table.rejected;
  }

  get range() {
    return selections.rangeOf(this.table, this.selection);
  }

  get cell() {
    return cellAt(this.table, this.selection.active);
  }

  // The first table that has not been on the screen yet, or -1.
  get unseen() {
    return this.tables.findIndex((table, number) => !table.rejected && !this.seen.has(number));
  }

  select(selection) {
    this.selection = selection;
    this.listener();
  }

  show(number) {
    this.#set({ tables: this.tables, current: number, selection: selections.FIRST });
  }

  // `edit` changes a copy of the table, and may give the range to select. If it throws, nothing changes.
  edit(edit) {
    let range;
    const table = edited(this.table, (own) => (range = edit(own)));
    const selection = range?.rowspan ? selections.of(range) : this.selection;
    this.replace(this.tables.with(this.current, table), this.current, selection);
  }

  replace(tables, current = 0, selection = selections.FIRST) {
    this.done = [...this.done.slice(1 - MOST_UNDONE), this.#state()];
    this.undone = [];
    this.#set({ tables, current, selection });
  }

  undo() {
    this.undone.push(this.#state());
    this.#set(this.done.pop());
  }

  redo() {
    this.done.push(this.#state());
    this.#set(this.undone.pop());
  }

  // Reads a box of the picture as a table. Those that it covers are rejected, and so can be restored.
  async draw(box) {
    const { size } = this.page.sheet;
    const drawn = await ask(`pages/${this.page.id}/table`, { sheet: { ...this.sheet, tables: [] }, box });
    const isCovered = (table) => {
      const own = turnedBox(boxOf(table), size, table.quarters, 0);
      return liesIn(middleOf(own), box) || liesIn(middleOf(box), own);
    };
    const others = this.tables.map((table) => (isCovered(table) ? { ...table, rejected: true } : table));
    this.replace([...others, drawn], others.length);
  }

  async accept() {
    await this.#readStale();
    await this.saver.flush();
    await this.saver.commit("accept", this.sheet);
  }

  // It remembers its history for when the page is opened again.
  close() {
    this.isClosed = true;
    const { tables, done, undone } = this;
    histories.delete(this.page.id);
    histories.set(this.page.id, { revision: this.page.revision, tables, done, undone });
    if (histories.size > MOST_HISTORIES) histories.delete(histories.keys().next().value);
  }

  // For a tab that closes or reloads.
  store() {
    this.saver.store();
    const [done, undone] = [this.done, this.undone].map((own) => own.slice(-MOST_UNDONE_AFTER_A_RELOAD));
    try {
      sessionStorage.setItem("histories", JSON.stringify([[this.page.id, { tables: this.tables, done, undone }]]));
    } catch {
      sessionStorage.removeItem("histories"); // it is too large. The server has the earlier versions.
    }
  }

  #state() {
    return { tables: this.tables, current: this.current, selection: this.selection };
  }

  #set({ tables, current, selection }) {
    const isChanged = tables !== this.tables;
    Object.assign(this, { tables, current });
    this.selection = this.table ? selections.within(this.table, selection) : selections.FIRST;
    this.seen.add(current);
    if (isChanged) this.saver.offer(this.sheet);
    this.listener();
    if (!isChanged) return;
    this.#reconsider();
    this.#readStale();
  }

  // A correction can settle other cells' doubts, as of a sum that now adds up.
  async #reconsider() {
    const { table } = this;
    const isInDoubt = (cell) => cell.doubt && !cell.typed;
    if (!table?.cells.some(isInDoubt)) return;
    const doubts = await ask("doubts", table).catch(() => null); // the status line says if the server is away
    if (!doubts || !table.cells.some((cell, n) => isInDoubt(cell) && cell.doubt !== doubts[n])) return;
    const update = (own) => own.cells.forEach((cell, n) => isInDoubt(cell) && (cell.doubt = doubts[n]));
    if (this.tables.includes(table)) this.#amend((own) => (own === table ? edited(own, update) : own));
  }

  // With what the server has worked out. That is no step in the history.
  #amend(amended) {
    if (this.isClosed) return;
    this.tables = this.tables.map(amended);
    this.saver.offer(this.sheet);
    this.listener();
  }

  // An edit shows at once, and the text of its stale cells follows.
  #readStale() {
    this.reading = (this.reading ?? Promise.resolve()).then(() => this.#read());
    return this.reading;
  }

  async #read() {
    const isStale = (table) => table.cells.some((cell) => cell.stale);
    const asked = this.tables.filter(isStale);
    if (!asked.length || this.isClosed) return;
    let answers;
    try {
      answers = await ask(`pages/${this.page.id}/cells`, { ...this.sheet, tables: asked });
    } catch (error) {
      if (error instanceof Away) return void setTimeout(() => this.#readStale(), RETRY);
      const doubt = `It could not be read again. ${error.message}`;
      answers = asked.map((table) => table.cells.map((cell) => ({ ...cell, doubt })));
    }
    const keyOf = (table, cell) => `${table.quarters} ${boxOf(table, cell)}`;
    const read = new Map(asked.flatMap((table, n) => answers[n].map((cell) => [keyOf(table, cell), cell])));
    const filled = (table) => edited(table, (own) => fill(own, (cell) => read.get(keyOf(own, cell))));
    this.#amend((table) => (isStale(table) ? filled(table) : table));
  }
}
