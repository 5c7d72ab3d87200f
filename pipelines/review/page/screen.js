// Brings the screen up to date with the open work.

import { COLUMNS, ROWS, countOf, nameOf } from "./cells.js";
import { byId, counted, element } from "./dom.js";
import * as grid from "./grid.js";
import * as picture from "./picture.js";
import { Away } from "./server.js";
import { USES } from "./sidebar.js";
import * as typing from "./typing.js";

const STATES = {
  new: "",
  draft: "Draft saved",
  skipped: "Skipped",
  accepted: "Accepted",
  changed: "Draft saved. The accepted version counts until you accept the changes.",
  withdrawn: "Withdrawn. It is no label until you accept it again.",
};

let drawnTabs = {};

export const titleOf = ({ sheet, number }) => (number ? `${sheet.name}, page ${number}` : sheet.name);

export const isSettled = (work) => work.page.status === "accepted" && !work.saver.unsent;

function acceptLabel(work) {
  if (isSettled(work)) return "Next page";
  if (work.unseen >= 0) return "Next table";
  if (["accepted", "changed"].includes(work.page.status)) return "Accept changes";
  return work.tables.some((table) => !table.rejected) ? "Accept page" : "Confirm: no table";
}

function drawTabs(work) {
  const facts = work.tables.map(({ rejected, cells }) => [rejected, cells.filter((cell) => cell.doubt).length]);
  const now = JSON.stringify([work.current, facts]);
  if (drawnTabs.work === work && drawnTabs.now === now) return;
  const tab = ([isRejected, doubts], number) => {
    const onclick = () => (typing.commit(), work.show(number));
    const properties = { role: "tab", ariaSelected: number === work.current, className: isRejected ? "rejected" : "", onclick };
    const badge = !isRejected && doubts > 0 && element("span", { className: "badge doubt", title: counted(doubts, "doubtful cell") }, doubts);
    return element("button", properties, `Table ${number + 1}`, badge);
  };
  byId("tabs").replaceChildren(...facts.map(tab));
  drawnTabs = { work, now };
}

function drawSheet(work) {
  const { table, canEdit, page } = work;
  byId("cells").hidden = byId("active").hidden = byId("range").hidden = !canEdit;
  byId("no-table").hidden = Boolean(table);
  byId("rejected").hidden = !table?.rejected;
  byId("place").textContent = canEdit ? nameOf(work.cell) : "";
  byId("size").textContent = canEdit ? `${counted(countOf(table, ROWS), "row")} × ${counted(countOf(table, COLUMNS), "column")}` : "";
  const earlier = page.singles ? `Accepted already has ${counted(page.singles, "single table")} from this page.` : "";
  byId("doubt").textContent = canEdit ? (work.cell.doubt ?? [...table.warnings, earlier].join(" ").trim()) : "";
  if (!canEdit) return;
  grid.drawTable(table);
  drawSelection(work);
}

export function drawSelection(work) {
  grid.drawSelection(work.range, work.cell);
  typing.place();
}

export function drawWork(work) {
  const { page, saver } = work;
  document.title = `${titleOf(page)} · Review`;
  byId("title").textContent = page.sheet.name;
  byId("number").textContent = page.number ? `Page ${page.number}${page.pages ? ` of ${page.pages}` : ""}` : "Single table";
  Object.assign(byId("use"), { textContent: USES[page.use], className: `badge ${page.use}` });
  byId("accept-label").textContent = acceptLabel(work);
  byId("skip").hidden = ["accepted", "changed"].includes(page.status);
  byId("withdraw").hidden = !byId("skip").hidden;
  const problem = saver.problem && (saver.problem instanceof Away ? "" : "Not saved. ") + saver.problem.message;
  const state = problem ?? (saver.unsent ? "Saving…" : STATES[page.status]);
  Object.assign(byId("state"), { textContent: state, className: problem ? "error" : "" });
  drawTabs(work);
  drawSheet(work);
  picture.render();
}

// In place of a page.
export function drawNotice(title, text = "", isTheEnd = false) {
  document.body.classList.toggle("idle", Boolean(title));
  byId("notice-title").textContent = title;
  byId("notice-text").textContent = text;
  byId("last-advice").hidden = !isTheEnd;
  if (title) [document.title, byId("title").textContent, byId("state").textContent] = ["Review", "Review", ""];
}
