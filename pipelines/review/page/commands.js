// Ties each command to its buttons and its shortcut. A button names one in `data-command`.
// A command has `help`, `keys` and `run`, and may have `can` and `isOn`. Each is given the open work.

import { byId, complain, element, icon } from "./dom.js";
import * as typing from "./typing.js";

const IS_MAC = /Mac/.test(navigator.platform);

// On a Mac, Option with a letter types a character. So does AltGr, which Windows reports as Ctrl+Alt.
const shown = (keys) => (IS_MAC ? keys.replace("Ctrl", "⌘").replace("Alt", "Control+Option") : keys);

function keysOf(event) {
  const isAlt = event.altKey && event.ctrlKey === IS_MAC;
  const isCtrl = !event.altKey && (IS_MAC ? event.metaKey : event.ctrlKey);
  if (!isAlt && !isCtrl) return null;
  const isLatin = /^[a-z]$/i.test(event.key);
  const key = isLatin ? event.key.toUpperCase() : event.code.replace("Key", "");
  return `${isAlt ? "Alt" : "Ctrl"}+${event.shiftKey ? "Shift+" : ""}${key}`;
}

// `openWork` gives the work that commands act on, if any. Gives what brings the buttons up to date.
export function install(commands, openWork, afterwards) {
  const can = ({ can = () => true, isAnytime }) => isAnytime || Boolean(openWork() && can(openWork()));
  const buttons = [...document.querySelectorAll("[data-command]")];

  async function run(command) {
    try {
      typing.commit();
      if (can(command)) await command.run(openWork());
    } catch (error) {
      complain(error);
    }
    afterwards();
  }

  for (const button of buttons) {
    const command = commands[button.dataset.command];
    button.title = `${command.help} (${shown(command.keys)})`;
    button.ariaKeyShortcuts = command.keys.replace("Ctrl", "Control");
    if (button.dataset.icon) button.prepend(icon(button.dataset.icon));
    if (!button.textContent.trim()) button.ariaLabel ??= command.help;
    button.onclick = (event) => (event.detail > 1 && command.leaves) || run(command);
  }

  document.addEventListener("keydown", (event) => {
    const keys = keysOf(event);
    const command = keys && Object.values(commands).find((own) => own.keys === keys || own.also === keys);
    const isInAField = typing.isTyping() || event.target.matches("input");
    if (!command || document.querySelector("dialog[open]") || (isInAField && /^Ctrl.*[YZ]$/.test(keys))) return;
    event.preventDefault();
    if (!event.repeat || command.repeats) run(command);
  });

  const row = ({ help, keys }) => element("div", {}, element("dt", {}, help), element("dd", {}, element("kbd", {}, shown(keys))));
  byId("shortcuts").append(...Object.values(commands).map(row));

  return () => {
    for (const button of buttons) {
      const command = commands[button.dataset.command];
      button.disabled = !can(command);
      if (command.isOn) button.ariaPressed = command.isOn();
    }
  };
}
