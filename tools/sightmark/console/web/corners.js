// Four corners on a picture, moved by pointer or by arrow keys.

import { make } from "./dom.js";

const NAMES = ["Top-left", "Top-right", "Bottom-right", "Bottom-left"];
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const INSET = [[0.1, 0.1], [0.9, 0.1], [0.9, 0.9], [0.1, 0.9]];

/** `corners` are shares of the picture's width and height. */
export function cornerPicker(source, start = INSET) {
  const corners = start.map((corner) => [...corner]);
  const picture = make("img", { src: source, alt: "", draggable: "false" }), outline = make("polygon");

  function move(number, place) {
    const [x, y] = (corners[number] = place.map((share) => Math.min(Math.max(share, 0), 1)));
    Object.assign(handles[number].style, { left: `${100 * x}%`, top: `${100 * y}%` });
    outline.setAttribute("points", corners.join(" "));
  }

  const handles = NAMES.map((name, number) => make("button.handle", {
    type: "button",
    "aria-label": `${name} corner; arrow keys move it`,
    onpointerdown: (event) => event.target.setPointerCapture(event.pointerId),
    onpointermove(event) {
      if (!event.target.hasPointerCapture(event.pointerId)) return;
      const { left, top, width, height } = picture.getBoundingClientRect();
      move(number, [(event.clientX - left) / width, (event.clientY - top) / height]);
    },
    onkeydown(event) {
      if (!KEYS[event.key]) return;
      event.preventDefault();
      move(number, corners[number].map((share, axis) => share + KEYS[event.key][axis] * (event.shiftKey ? 0.04 : 0.004)));
    },
  }, number + 1));
  corners.forEach((corner, number) => move(number, corner));
  const node = make("div.picker", make("div.framed", picture, make("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, outline), handles));
  return { node, corners };
}
