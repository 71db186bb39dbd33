// Trying a photo: what was found and by which matches, or why nothing was.

import { pictureOf, upload } from "./api.js";
import { dropZone, fill, heading, make } from "./dom.js";

const HEIGHT = 600, GAP = 40;

export function tryPage(page) {
  const result = make("div", { "aria-live": "polite" });
  fill(page, heading("Try a photo"), dropZone("Drop a photo here. It is not kept.", false, async ([file]) => {
    fill(result, make("progress", { "aria-label": "Looking" }));
    const answer = await upload("explain", {}, file).finally(() => fill(result));
    await show(answer, result);
  }), result);
}

async function show({ photo, reason, candidates }, result) {
  const stage = make("div.stage"), source = `data:image/jpeg;base64,${photo}`;
  const cards = candidates.map((each) => make("button.candidate", { type: "button", onclick: () => choose(each) },
    make("img", { src: pictureOf(each.picture), alt: "" }),
    make("span", make("b", each.title), " ",
      make(`span.badge${each.is_accepted ? ".good" : ""}`, each.is_accepted ? `${(100 * each.confidence).toFixed(1)}% sure` : "not accepted"),
      make("span.quiet", each.reason))));

  async function choose(chosen) {
    cards.forEach((card, place) => (card.ariaPressed = candidates[place] === chosen));
    fill(stage, await drawing(source, chosen, candidates));
  }

  const title = reason ? "Unknown" : `Recognised: ${candidates.map((each) => each.title).join(", ")}`;
  fill(result, make("h2", title), reason && make("p", reason),
    make("div.columns", stage, make("div.list", reason && cards.length > 0 && make("h3", "The nearest"), cards)));
  await choose(candidates[0]);
}

async function drawing(source, chosen, candidates) {
  const left = await widthOf(source), right = chosen ? await widthOf(pictureOf(chosen.picture)) : 0;
  const scale = Math.min(0.7, (0.6 * left) / right), top = (HEIGHT * (1 - scale)) / 2;
  const inPhoto = ([x, y]) => [x * left, y * HEIGHT];
  const outlined = candidates.filter((each) => each.outline && (each.is_accepted || each === chosen));
  return make("svg", { viewBox: `0 0 ${left + (right && GAP + scale * right)} ${HEIGHT}`, role: "img", "aria-label": "The photo, and lines to the matching details" },
    make("svg", { width: left, height: HEIGHT }, make("image", { href: source, width: left, height: HEIGHT }),
      outlined.map((each) => make(`polygon${each.is_accepted ? "" : ".doubted"}`, { points: each.outline.map(inPhoto).join(" ") }))),
    chosen && make("image", { href: pictureOf(chosen.picture), x: left + GAP, y: top, width: scale * right, height: scale * HEIGHT }),
    (chosen?.matches ?? []).map(([x, y, u, v]) =>
      make("line", { x1: x * left, y1: y * HEIGHT, x2: left + GAP + u * scale * right, y2: top + v * scale * HEIGHT })));
}

async function widthOf(src) {
  const picture = make("img", { src });
  await picture.decode();
  return (HEIGHT * picture.naturalWidth) / picture.naturalHeight;
}
