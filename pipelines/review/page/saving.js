// Sends a page's changes to the server, one after another.
// Until the server has one it is also in the browser's storage, so it outlasts a crash of either.

import { Conflict, TAB, ask } from "./server.js";

const PAUSE = 250; // milliseconds after an edit
const RETRY = 1500;

let sequence = 0;
let prefix; // of the keys in storage. Another project may have had this port.

// Sends what closed or reloaded tabs had left. Gives the names of the pages that had changed meanwhile.
export async function sendLeftovers(folder) {
  prefix = `unsent ${folder} `;
  const overtaken = [];
  for (const key of Object.keys(localStorage).filter((own) => own.startsWith(prefix))) {
    const left = localStorage.getItem(key);
    if (!left) continue;
    const { id, change } = JSON.parse(left);
    await ask(`pages/${id}/draft`, change).catch((error) => {
      if (!(error instanceof Conflict)) throw error;
      overtaken.push(change.sheet.name);
    });
    if (localStorage.getItem(key) === left) localStorage.removeItem(key);
  }
  return overtaken;
}

export class Saver {
  // `page` is as the server gave it, and is kept up to date. `listener` hears of answers and errors.
  constructor(page, listener) {
    Object.assign(this, { page, listener, unsent: null, problem: null });
    this.key = `${prefix}${TAB} ${page.id}`;
    this.turn = Promise.resolve();
  }

  offer(sheet) {
    this.unsent = sheet;
    this.#sendIn(PAUSE);
  }

  // Synchronous, for a tab that closes.
  store() {
    if (!this.unsent) return null;
    const change = this.#change(this.unsent);
    try {
      localStorage.setItem(this.key, JSON.stringify({ id: this.page.id, change }));
      this.isStored = true;
    } catch {
      this.isStored = false; // it is full, so closing the tab asks first
    }
    return change;
  }

  flush() {
    return this.#inTurn(async () => {
      const change = this.store();
      if (change) await this.#send("draft", change);
    });
  }

  // `accept` or `withdraw`.
  commit(kind, sheet) {
    return this.#inTurn(() => this.#send(kind, this.#change(sheet)));
  }

  // After a conflict, of which the server has kept this tab's side.
  drop() {
    clearTimeout(this.timer);
    this.unsent = this.problem = null;
    localStorage.removeItem(this.key);
  }

  #change(sheet) {
    return { sheet, revision: this.page.revision, writer: TAB, sequence: ++sequence };
  }

  #inTurn(work) {
    const done = this.turn.then(work);
    this.turn = done.catch(() => {});
    return done;
  }

  #sendIn(milliseconds) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.flush().catch(() => {}), milliseconds);
  }

  async #send(kind, change) {
    if (this.problem instanceof Conflict) throw this.problem;
    try {
      Object.assign(this.page, await ask(`pages/${this.page.id}/${kind}`, change));
      this.problem = null;
      if (kind === "draft" && this.unsent === change.sheet) this.drop();
    } catch (error) {
      if (kind === "draft" || error instanceof Conflict) this.problem = error;
      if (kind === "draft" && !(error instanceof Conflict)) this.#sendIn(RETRY);
      throw error;
    } finally {
      this.listener();
    }
  }
}
