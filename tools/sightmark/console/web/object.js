// One object: editing it, its pictures, and removing it with time to undo.

import { addAll } from "./adding.js";
import { ask, pictureOf } from "./api.js";
import { cornerPicker } from "./corners.js";
import { button, confirmed, dialog, field, fill, form, make, reporting, toast } from "./dom.js";

const UNDO_S = 8;
const KINDS = { "": "Not stated", flat: "Flat: a cover, poster or painting", solid: "Solid: a building, statue or product" };
const leaving = new Map(); // by id, what erases it and what keeps it
export const keep = (id) => leaving.get(id)?.keep();
export const leavingCount = () => leaving.size;
export const isLeaving = (id) => leaving.has(id);
addEventListener("pagehide", () => leaving.forEach(({ erase }) => erase()));

export async function openObject(id, onChange) {
  const about = await ask("GET", "object", { id });
  const input = (name, options) => make("input", { name, value: about[name], ...options });
  const strip = make("div.strip"), added = make("ul.added");
  const file = make("input", { type: "file", multiple: true, hidden: true, onchange: () => addAll([...file.files], added, refresh, id) });

  function showPictures({ pictures, is_mined }) {
    fill(strip, pictures.map((each) => make("figure",
      make("img", { src: pictureOf(each.number), alt: each.name, loading: "lazy" }),
      !is_mined && button(".plain", "Pick corners", () => pickCorners(each, refresh)),
      pictures.length > 1 && button(".plain", "Remove", () => confirmed("Remove this picture?", `${each.name} is erased for good.`, "Remove",
        () => ask("DELETE", "object", { id, image: each.name }).then(refresh))),
    )), button("", "Add a view", () => file.click()), file);
  }

  async function refresh() {
    showPictures(await ask("GET", "object", { id }));
    await onChange();
  }

  // Only what was changed is sent, so that mining keeps the rest up to date.
  async function save(typed) {
    const changed = Object.keys(typed).filter((name) => typed[name] !== first[name]);
    const changes = Object.fromEntries(changed.map((name) => [name, typed[name].trim() || null]));
    if (changes.position) changes.position = positionFrom(changes.position);
    await ask("PATCH", "object", { id }, changes);
    box.close();
    await onChange();
    focusOn(id);
  }

  const details = form(save,
    field("Title", input("title", { autofocus: true, maxlength: 1000 })),
    field("Description", make("textarea", { name: "description", rows: 3 }, about.description)),
    make("div.pair", field("Link", input("link", { type: "url" })), field("Credit", input("credit"))),
    make("div.pair",
      field("Kind", make("select", { name: "kind" },
        Object.entries(KINDS).map(([value, text]) => make("option", { value, selected: value === about.kind }, text)))),
      field("Width in metres", input("width_m", { type: "number", step: "any", min: 0 })),
      field("Latitude, longitude", input("position", { value: about.position?.join(", ") }))),
    make("div.actions", make("button.primary", "Save"), make("span.quiet", `id: ${id}`),
      button(".danger", "Remove", () => { box.close(); return removeSoon(about, onChange); })));
  const first = Object.fromEntries(new FormData(details));
  showPictures(about);
  const box = dialog(about.title, strip, added, details);
}

export async function pickCorners({ number }, onDone) {
  const corners = await ask("GET", "corners", { number });
  const picker = cornerPicker(pictureOf(number, true), corners ?? undefined);
  const box = dialog("Pick the object's corners", form(async () => {
    const result = await ask("PUT", "corners", { number }, picker.corners);
    box.close();
    await onDone(result);
  }, make("p.quiet", "Only what lies inside is enrolled, straightened. Drag each corner, or use the arrow keys; 1 is its top-left."),
  picker.node, make("div.actions", make("button.primary", "Use these corners"))));
}

/** Nothing is erased until the time to undo is over, or the page is left. */
export async function removeSoon({ id, title }, onChange) {
  const erase = reporting(async () => {
    clearTimeout(timer);
    await ask("DELETE", "object", { id }).finally(() => leaving.delete(id));
    await onChange();
  });
  const timer = setTimeout(erase, 1000 * UNDO_S);
  const keep = () => {
    clearTimeout(timer);
    leaving.delete(id);
    note.remove();
  };
  const undo = button(".plain", "Undo", async () => {
    keep();
    await onChange();
    focusOn(id);
  });
  const note = toast([make("span", `Removed ${title}.`), undo], UNDO_S);
  leaving.set(id, { erase, keep });
  await onChange();
  undo.focus();
}

function focusOn(id) {
  document.querySelector(`[data-id="${CSS.escape(id)}"]`)?.focus();
}

function positionFrom(text) {
  const parts = text.match(/^(-?\d+(?:[.,]\d+)?)(?:\s*;\s*|,?\s+)(-?\d+(?:[.,]\d+)?)$|^(-?\d+\.\d+),(-?\d+\.\d+)$/);
  if (!parts) throw new Error("write the position as two numbers, such as 51.7534, -1.2540");
  return parts.slice(1).filter(Boolean).map((part) => Number(part.replace(",", ".")));
}
