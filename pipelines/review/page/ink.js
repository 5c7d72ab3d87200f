// Where to split a row or a column.

import { across, turnedBox } from "./cells.js";

const CONTRAST = 40;

// The middle of the widest inner gap in the ink of a band of the table, or else the band's middle.
export function emptiestPlace(image, size, table, axis, band) {
  const [from, to] = table[axis.lines].slice(band, band + 2).map(Math.round);
  const other = table[across(axis).lines];
  const [first, breadth] = [Math.round(other[0]), Math.ceil(other.at(-1) - other[0])];
  const length = Math.max(1, to - from);
  const [x, y, width, height] = axis.along ? [first, from, breadth, length] : [from, first, length, breadth];
  const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  const corner = turnedBox([0, 0, 0, 0], size, 0, table.quarters);
  pen.translate(corner[0] - x, corner[1] - y);
  pen.rotate((-Math.PI / 2) * table.quarters);
  pen.drawImage(image, 0, 0);
  const pixels = pen.getImageData(0, 0, width, height).data;
  const grey = (along, aside) => pixels[4 * (axis.along ? along * width + aside : aside * width + along) + 1];
  // Only changes along the axis count as ink, which leaves out the rules that run that way.
  const isInked = (along) => {
    for (let aside = 0; aside < breadth; aside++) {
      if (Math.abs(grey(along, aside) - grey(along - 1, aside)) > CONTRAST) return true;
    }
    return false;
  };
  let best = { size: 0, middle: length / 2 };
  let lastInked = null;
  for (let along = 5; along < length - 5; along++) {
    if (!isInked(along)) continue;
    const gap = along - (lastInked ?? along) - 1;
    if (gap > best.size) best = { size: gap, middle: (along + lastInked) / 2 };
    lastInked = along;
  }
  return from + best.middle;
}
