// The page's picture, zoomed, panned and turned. Its points are the picture's pixels, as turned.

import { turnedBox, turnedSize } from "./cells.js";
import { byId, clamp, follow } from "./dom.js";

const ROOM = 34; // pixels of the screen around what is fitted
const LEAST_ZOOM = 0.03;
const MOST_ZOOM = 8;

const pane = byId("picture");
const view = { zoom: 1, offset: [0, 0], quarters: 0, size: [1, 1], fitted: null, listener() {} };

export const onMove = (listener) => (view.listener = listener);
export const zoom = () => view.zoom;
export const quarters = () => view.quarters;
export const size = () => turnedSize(view.size, view.quarters);
export const paneSize = () => [pane.clientWidth, pane.clientHeight];
export const image = () => pane.querySelector(".paper");

// For a point or a box.
export const onScreen = (places) => places.map((place, n) => view.offset[n % 2] + view.zoom * place);
export const inPicture = (places) => places.map((place, n) => (place - view.offset[n % 2]) / view.zoom);

export function pointerIn({ clientX, clientY }) {
  const { left, top } = pane.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

export function showImage(loaded, ownSize) {
  image().replaceWith(Object.assign(loaded, { className: "paper", alt: "The document's page", draggable: false }));
  view.size = ownSize;
}

export const turnTo = (own) => (view.quarters = own);

// `fitted` is what to fit again if the pane changes its size.
function moveTo(offset, fitted = null) {
  view.fitted = fitted;
  // Some of the page always stays in sight.
  view.offset = offset.map((own, n) => clamp(own, 2 * ROOM - view.zoom * size()[n], paneSize()[n] - 2 * ROOM));
  const [x, y] = onScreen(turnedBox([0, 0, 0, 0], view.size, 0, view.quarters));
  image().style.transform = `translate(${x}px, ${y}px) rotate(${-90 * view.quarters}deg) scale(${view.zoom})`;
  view.listener();
}

export function zoomBy(factor, around = paneSize().map((side) => side / 2)) {
  const fixed = inPicture(around);
  view.zoom = clamp(view.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
  moveTo(around.map((place, n) => place - view.zoom * fixed[n]));
}

// It is no smaller than `least`, even if only its top left shows then.
export function fit(box, least = 0, most = MOST_ZOOM) {
  const sides = [box[2] - box[0], box[3] - box[1]];
  const room = paneSize().map((side) => side - 2 * ROOM);
  view.zoom = clamp(Math.min(room[0] / sides[0], room[1] / sides[1], most), Math.max(least, LEAST_ZOOM), MOST_ZOOM);
  const spare = sides.map((side, n) => Math.max(0, room[n] - view.zoom * side));
  const corner = [ROOM + spare[0] / 2, ROOM + Math.min(spare[1] / 2, 2 * ROOM)];
  moveTo(corner.map((place, n) => place - view.zoom * box[n]), [box, least, most]);
}

export const fitPage = () => fit([0, 0, ...size()]);

export function reveal(box) {
  const shown = onScreen(box);
  const shift = paneSize().map((side, n) => Math.max(Math.min(0, side - ROOM / 2 - shown[n + 2]), ROOM - shown[n]));
  if (shift.some(Boolean)) moveTo(view.offset.map((own, n) => own + shift[n]));
}

export function pan(event, onClick = () => {}) {
  const [x, y] = view.offset;
  const move = (moved) => moveTo([x + moved.clientX - event.clientX, y + moved.clientY - event.clientY]);
  follow(event, move, (_, hasMoved) => hasMoved || onClick());
}

pane.addEventListener(
  "wheel",
  (event) => {
    event.preventDefault();
    const [x, y] = [event.deltaX, event.deltaY].map((delta) => delta * (event.deltaMode ? 30 : 1));
    if (event.ctrlKey || event.metaKey) zoomBy(Math.exp(-clamp(y, -40, 40) / 160), pointerIn(event));
    else moveTo(view.offset.map((own, n) => own - (event.shiftKey && !x ? [y, 0] : [x, y])[n]));
  },
  { passive: false },
);
new ResizeObserver(() => (view.fitted ? fit(...view.fitted) : moveTo(view.offset))).observe(pane);
