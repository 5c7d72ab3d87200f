// The questions that stop the work: which version to go back to, and whose to keep after a conflict.

import { byId, counted, element } from "./dom.js";
import { ask } from "./server.js";

const KINDS = {
  accepted: "Accepted",
  draft: "Draft",
  conflict: "Overtaken by another tab",
  model: "As the model reads it now",
};

// Gives the value of the button that closed it, or "" for Escape.
export function answerTo(id) {
  const dialog = Object.assign(byId(id), { returnValue: "" });
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

function versionRow({ kind, time, sheet }, number) {
  const tables = sheet.tables.filter((table) => !table.rejected);
  const facts = [time && new Date(1000 * time).toLocaleString(), counted(tables.length, "table")];
  const words = element("span", {}, element("b", {}, KINDS[kind]), element("small", {}, facts.filter(Boolean).join(" · ")));
  return element("li", {}, words, element("button", { value: number }, "Restore"));
}

// As an edit, which can be undone.
export async function restoreVersion(work) {
  await work.saver.flush();
  const all = await ask(`pages/${work.page.id}/versions`);
  const versions = all.filter(({ sheet }) => String(sheet.size) === String(work.page.sheet.size));
  byId("version-list").replaceChildren(...versions.map(versionRow));
  const answer = await answerTo("versions");
  if (!answer) return;
  work.seen.clear();
  work.replace(versions[answer].sheet.tables);
}
