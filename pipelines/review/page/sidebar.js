// How many labels there are, what to run next, what could not be read, and the lists of pages.

import { byId, counted, element } from "./dom.js";
import { TAB, ask } from "./server.js";

const STATUSES = { draft: "Draft", changed: "Changed", skipped: "Skipped", withdrawn: "Withdrawn" };
export const USES = { train: "Training", test: "Test" };

let list = "waiting";
let openId = "";
let newest = 0;
const drawn = new Map();

// Untouched while it says the same, so that a click or a selection in it is not lost.
function draw(id, values, make) {
  if (drawn.get(id) !== JSON.stringify(values)) byId(id).replaceChildren(...make(values));
  drawn.set(id, JSON.stringify(values));
}

function advice({ labels, use, least_tested, review, run }) {
  const lacking = least_tested - labels.test.tables;
  if (lacking > 0) {
    const words = `A new model is judged on at least ${counted(least_tested, "test table")}. Label ${lacking} more`;
    return use === "test" ? [`${words} here.`] : [`${words}:`, `${review} --test`];
  }
  if (!labels.train.tables) {
    return use === "test" ? ["Now label the pages that teach the most:", review] : ["Accept some pages to train on."];
  }
  return ["Train on them, and see if the new model wins:", run];
}

function pageRow({ id, name, number, tables, status, use }) {
  const facts = [number ? `Page ${number}` : "Single table"];
  if (number && tables !== null) facts.push(tables ? counted(tables, "table") : "no table");
  const badge = status === "accepted" ? USES[use] : STATUSES[status];
  const link = element("a", { href: `#${id}`, title: name }, element("b", {}, name), element("small", {}, facts.join(" · ")));
  if (badge) link.append(element("span", { className: `badge ${status === "accepted" ? use : status}` }, badge));
  if (id === openId) link.ariaCurrent = "page";
  return element("li", {}, link);
}

function drawProgress(progress) {
  for (const [use, { tables, pages }] of Object.entries(progress.labels)) {
    draw(`count-${use}`, [tables, pages], () => [
      element("b", {}, tables.toLocaleString("en")),
      element("span", {}, `${tables === 1 ? "table" : "tables"} for ${use === "test" ? "testing" : "training"}`),
      element("small", {}, counted(pages, "whole page")),
    ]);
  }
  byId("tally").textContent = `${progress.labels.train.tables} training · ${progress.labels.test.tables} test`;
  for (const id of ["advice", "last-advice"]) {
    draw(id, advice(progress), ([words, command]) => [element("p", {}, words), ...(command ? [element("code", {}, command)] : [])]);
  }
  for (const [name, count] of Object.entries(progress.lists)) byId(`list-${name}`).lastChild.textContent = count;
  byId("problems").hidden = byId("problem-count").hidden = !progress.problems.length;
  byId("problem-count").textContent = progress.problems.length;
  byId("problems").firstElementChild.textContent = `${counted(progress.problems.length, "input")} left out`;
  draw("problem-list", progress.problems, (problems) => problems.map((own) => element("li", {}, own)));
  const isReading = progress.is_reading && progress.unread;
  byId("reading").textContent = isReading ? `Reading: ${counted(progress.unread, "page")} to go` : "";
  byId("project").textContent = progress.project;
  byId("model").textContent = `Read by ${progress.model}`;
  byId("folder").textContent = `Saved in ${progress.folder}`;
  const other = `${counted(progress.reserved, "document")} with labels for ${progress.use === "test" ? "training" : "testing"}`;
  byId("reserved").textContent = progress.reserved ? `Left out: ${other}. A document is all for one or the other.` : "";
  byId("finder").hidden = progress.trains_finder;
}

// It also tells the server which page this tab shows, so that no other is given the same.
export async function refresh(pageId = openId) {
  const turn = ++newest;
  openId = pageId;
  const progress = await ask(`progress?${new URLSearchParams({ tab: TAB, page: openId })}`);
  const search = new URLSearchParams({ search: byId("search").value });
  const listed = byId("sidebar").hidden ? null : await ask(`lists/${list}?${search}`);
  if (turn !== newest) return progress;
  drawProgress(progress);
  if (listed) {
    draw("pages", { ...listed, openId }, ({ pages, more }) => {
      const note = more ? `${counted(more, "more page")}. Search for a file's name.` : pages.length ? "" : "None";
      return [...pages.map(pageRow), element("li", { className: "note" }, note)];
    });
  }
  return progress;
}

export const refreshQuietly = (pageId) => refresh(pageId).catch(() => {}); // the status line says if the server is away

export function toggle(isOpen = byId("sidebar").hidden) {
  byId("sidebar").hidden = !isOpen;
  refreshQuietly();
}

for (const tab of byId("lists").children) {
  tab.onclick = () => {
    list = tab.id.replace("list-", "");
    for (const own of byId("lists").children) own.ariaSelected = own === tab;
    refreshQuietly();
  };
}
byId("search").oninput = () => refreshQuietly();
