// Elements, made from values. Text goes in only as text.

export const byId = (id) => document.getElementById(id);

export function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export function shape(name, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

export const icon = (name) => shape("svg", { class: "icon" }, shape("use", { href: `icons.svg#${name}` }));

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

let fading;

// A message that goes by itself. `action` is a button's label and what it does.
export function tell(text, { isError = false, action = null } = {}) {
  const toast = byId("toast");
  const button = action && element("button", { onclick: action[1] }, action[0]);
  toast.replaceChildren(element("span", {}, text), ...(button ? [button] : []));
  toast.className = isError ? "error" : "";
  toast.hidden = false;
  clearTimeout(fading);
  fading = setTimeout(() => (toast.hidden = true), isError ? 10_000 : 5_000);
}

export const complain = (error) => tell(error.message, { isError: true });

// Follows the pointer until it is let go. `onEnd` hears whether it was more than a click.
export function follow(event, onMove, onEnd = () => {}) {
  const stop = new AbortController();
  let hasMoved = false;
  const listen = (name, listener) => window.addEventListener(name, listener, { signal: stop.signal });
  listen("pointermove", (moved) => {
    hasMoved ||= Math.hypot(moved.clientX - event.clientX, moved.clientY - event.clientY) > 3;
    if (hasMoved) onMove(moved);
  });
  listen("pointerup", (ended) => (stop.abort(), onEnd(ended, hasMoved)));
  listen("pointercancel", () => (stop.abort(), onEnd(event, false)));
}
