// The front page: browsing, searching and adding.

import { ask, pictureOf } from "./api.js";
import { addAll } from "./adding.js";
import { button, counted, dropZone, fill, heading, make, nothing } from "./dom.js";
import { isLeaving, leavingCount, openObject } from "./object.js";

export async function cataloguePage(page) {
  const count = make("span.quiet"), added = make("ul.added"), grid = make("div.grid"), end = make("div.end");
  const search = make("input", { type: "search", placeholder: "Search", "aria-label": "Search", maxlength: 200, oninput: () => load() });
  let latest = 0;

  async function load(before) {
    const number = ++latest, found = await ask("GET", "objects", { search: search.value, before });
    if (number !== latest) return;
    const cards = found.objects.filter((each) => !isLeaving(each.id)).map(card);
    if (before) grid.append(...cards), cards[0]?.focus();
    else fill(grid, cards);
    count.textContent = counted(found.total - leavingCount(), "object");
    const none = found.total
      ? nothing("Nothing has those words", "Titles, ids and descriptions are searched.")
      : nothing("Nothing is enrolled yet", "Add a picture of each cover, poster, painting or building that cameras should know.");
    fill(end, found.next ? button("", "Show more", () => load(found.next)) : !grid.children.length && (search.value || !found.total) && none);
  }

  const card = ({ id, title, pictures, kind }) =>
    make("button.card", { type: "button", "data-id": id, onclick: () => openObject(id, () => load()) }, [
      make("img", { src: pictures[0] && pictureOf(pictures[0].number), alt: "", loading: "lazy" }),
      make("b", title),
      make("span.quiet", [kind, counted(pictures.length, "picture")].filter(Boolean).join(" · ")),
    ]);

  const zone = dropZone("Drop pictures here to add them.", true, (files) => addAll(files, added, () => load()));
  fill(page, heading("Catalogue", count, search), zone, added, grid, end);
  await load();
}
