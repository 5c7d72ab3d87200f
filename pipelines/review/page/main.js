// The review page: which page is open, and the commands that leave it. Its id is in the address.

import { install } from "./commands.js";
import { answerTo, restoreVersion } from "./dialogs.js";
import { byId, complain, counted, element, tell } from "./dom.js";
import * as grid from "./grid.js";
import * as picture from "./picture.js";
import { sendLeftovers } from "./saving.js";
import * as screen from "./screen.js";
import { Away, Conflict, TAB, ask, request } from "./server.js";
import * as sidebar from "./sidebar.js";
import { tableCommands } from "./table-commands.js";
import * as typing from "./typing.js";
import { Work } from "./work.js";

const GLANCE = 700; // milliseconds for which a table must have shown before it is accepted or skipped
const POLL = 3000;
const WIDE = 1600; // pixels of a window with room for the sidebar

let work = null;
let isWaiting = false;
let shownAt = 0;
let shown = "";
let turn = Promise.resolve();

function render() {
  updateButtons();
  if (!work) return;
  screen.drawWork(work);
  if (!shown.endsWith(` ${work.current}`)) byId("scroller").scrollTo(0, 0);
  if (shown !== `${work.page.id} ${work.current}`) [shown, shownAt] = [`${work.page.id} ${work.current}`, performance.now()];
  if (work.saver.problem instanceof Conflict && !byId("conflict").open && !isWaiting) wait(settleConflict);
}

// No input is taken until it is done, so nothing lands on a page that is about to go.
function wait(action) {
  const hold = (holds) => {
    isWaiting = byId("work").inert = holds;
    document.body.ariaBusy = holds;
    render();
  };
  turn = turn.then(async () => {
    hold(true);
    await Promise.resolve().then(action).catch((error) => error instanceof Conflict || complain(error));
    hold(false);
    typing.focus();
  });
  return turn;
}

function setWork(page, image) {
  work?.close();
  work = page && new Work(page, render);
  typing.attach(work);
  picture.attach(work, image);
  if (work) screen.drawNotice("");
  byId("scroller").scrollTo(0, 0);
  sidebar.refreshQuietly(page?.id ?? "");
  render();
}

async function open(id) {
  typing.commit();
  await work?.saver.flush();
  const image = Object.assign(new Image(), { src: `pages/${id}/picture` });
  const isLoaded = image.decode().then(() => true, () => false);
  const page = await ask(`pages/${id}`);
  if (!(await isLoaded)) {
    await request(image.src); // which says why
    throw new Error("The page's picture cannot be shown.");
  }
  if (location.hash !== `#${id}`) history[work ? "pushState" : "replaceState"](null, "", `#${id}`);
  setWork(page, image);
}

// While pages are still being read, it asks again by itself.
async function openNext() {
  const after = work?.page.id ?? "";
  const { id, is_reading } = await ask(`next?${new URLSearchParams({ tab: TAB, after })}`);
  if (id) return open(id);
  await work?.saver.flush();
  if (location.hash) history.pushState(null, "", location.pathname);
  setWork(null);
  if (is_reading) {
    screen.drawNotice("Looking for tables…", "The first one shows as soon as it is found.");
    setTimeout(() => wait(() => work || openNext()), 100);
  } else {
    screen.drawNotice("No page is waiting", "Accepted and skipped pages can be opened again from the list.", true);
    sidebar.toggle(true);
  }
}

async function openAddress() {
  const id = location.hash.slice(1);
  if (id && id === work?.page.id) return;
  try {
    await (id ? open(id) : openNext());
  } catch (error) {
    if (work) history.replaceState(null, "", `#${work.page.id}`);
    else if (id && !(error instanceof Away)) await openNext();
    throw error;
  }
}

async function settleConflict() {
  if (!(work?.saver.problem instanceof Conflict)) return;
  typing.commit();
  const { tables, current, selection } = work;
  const keepsOwn = (await answerTo("conflict")) === "own";
  const page = await ask(`pages/${work.page.id}`);
  work.saver.drop();
  setWork(page, document.querySelector(".paper"));
  // Either way, undo leads to the other.
  work.replace(tables, current, selection);
  if (!keepsOwn) {
    work.undo();
    work.saver.drop();
  }
}

// A second press that comes too soon would be meant for what was there before.
const hasBeenSeen = () => performance.now() - shownAt > GLANCE;

function leave(own, words) {
  tell(`${words} ${screen.titleOf(own.page)}`, { action: ["Reopen", () => (location.hash = own.page.id)] });
  return openNext();
}

async function accept(own) {
  if (screen.isSettled(own)) return openNext();
  await own.accept();
  await leave(own, `Saved for ${own.page.use === "test" ? "testing" : "training"}:`);
}

async function skip(own) {
  await own.saver.flush();
  await ask(`pages/${own.page.id}/skip`, {});
  await leave(own, "Skipped:");
}

async function download({ page, saver }) {
  await saver.flush();
  tell("Putting the workbook together…");
  const response = await request(`pages/${page.id}/workbook`);
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: `${page.sheet.name.replace(/\.\w+$/, "")}.xlsx` }).click();
  const lacking = Number(response.headers.get("Lacking-Pages"));
  if (lacking) tell(`The workbook lacks ${counted(lacking, "page")} that could not be read.`, { isError: true });
  else tell("The workbook is downloaded.");
}

const turning = (by, help, keys) => ({
  help,
  keys,
  can: ({ page }) => page.number + by >= 1 && page.number + by <= page.pages,
  run: ({ page }) => wait(() => open(page.id.replace(/\d+$/, page.number + by))),
});
const isALabel = ({ page }) => ["accepted", "changed"].includes(page.status);

const COMMANDS = {
  accept: {
    help: "Go to the page's next table, and after the last accept the page",
    keys: "Alt+A",
    leaves: true,
    run(own) {
      if (!hasBeenSeen()) return;
      return own.unseen >= 0 && !screen.isSettled(own) ? own.show(own.unseen) : wait(() => accept(own));
    },
  },
  skip: { help: "Skip the page for now", keys: "Alt+K", leaves: true, can: (own) => !isALabel(own), run: (own) => hasBeenSeen() && wait(() => skip(own)) },
  withdraw: {
    help: "Take the page out of the labels. It can be accepted again",
    keys: "Alt+Shift+K",
    leaves: true,
    can: isALabel,
    run: (own) => wait(() => own.saver.commit("withdraw", own.sheet).then(() => sidebar.refresh())),
  },
  ...tableCommands(wait),
  previous: turning(-1, "The document's previous page", "Alt+PageUp"),
  following: turning(1, "The document's next page", "Alt+PageDown"),
  versions: { help: "Go back to an earlier version of the page", keys: "Alt+V", run: restoreVersion },
  workbook: { help: "Download the document's workbook, with your corrections", keys: "Alt+W", leaves: true, run: download },
  sidebar: { help: "Show or hide the pages and the labels", keys: "Alt+L", isAnytime: true, run: () => sidebar.toggle() },
  help: { help: "Show these keys", keys: "Alt+Y", isAnytime: true, run: () => answerTo("help") },
};
const updateButtons = install(COMMANDS, () => (isWaiting ? null : work), () => (render(), typing.focus()));

// The keyboard stays with the cells, wherever a person clicks.
document.addEventListener("mousedown", (event) => {
  if (event.target.closest("input, textarea, dialog, code, #problem-list, #folder")) return;
  event.preventDefault();
  typing.focus();
});
document.addEventListener("keydown", (event) => {
  const isControl = event.ctrlKey || event.metaKey;
  if (event.key === "Escape" && picture.isDrawing()) picture.drawBoxThen(null), render();
  if (isControl && event.key === "s") event.preventDefault(), tell("Drafts are saved as you go.");
  if (event.target === document.body && !isControl) typing.focus();
});
window.addEventListener("hashchange", () => wait(openAddress));
grid.onScroll(() => work?.canEdit && screen.drawSelection(work));
window.addEventListener("pagehide", () => (typing.commit(), work?.store()));
window.addEventListener("beforeunload", (event) => {
  typing.commit();
  if (work?.saver.store() && !work.saver.isStored) event.preventDefault();
});

byId("sidebar").hidden = innerWidth < WIDE;
setInterval(() => sidebar.refreshQuietly(), POLL);
wait(async () => {
  const { folder } = await sidebar.refresh(location.hash.slice(1));
  const [overtaken] = await sendLeftovers(folder).catch((error) => (complain(error), []));
  if (overtaken) tell(`${overtaken} was changed elsewhere meanwhile. Your last edits are under Versions.`, { isError: true });
  await openAddress();
});
