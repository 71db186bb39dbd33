// Mined objects, and correcting them.

import { address, ask, pictureOf } from "./api.js";
import { button, counted, dialog, field, fill, form, heading, link, make, nothing, toast } from "./dom.js";
import { isLeaving, openObject, removeSoon } from "./object.js";
import { plot } from "./plot.js";

export async function minedPage(page) {
  let chosen = null;

  async function load(id = chosen) {
    const found = await ask("GET", "mined"), objects = found.objects.filter((each) => !isLeaving(each.id));
    if (!objects.length) {
      return fill(page, heading("Mined objects"), nothing("Nothing has been mined", make("code", "sightmark mine PHOTOS CATALOGUE"), " finds and names the landmarks in a folder of photos."));
    }
    const detail = make("section"), map = make("div.map");
    const rows = objects.map((each) => make("button.candidate", { type: "button", "data-id": each.id, onclick: () => choose(each.id) }, [
      make("img", { src: each.picture && pictureOf(each.picture), alt: "", loading: "lazy" }),
      make("span", make("b", each.title), make("span.quiet", counted(each.photos, "photo"))),
    ]));

    async function choose(id) {
      chosen = id;
      rows.forEach((row, place) => (row.ariaPressed = objects[place].id === id));
      fill(map, plot(objects, id, choose));
      const parts = await described(id, objects, load);
      if (chosen === id) fill(detail, parts);
    }

    const count = counted(found.total, "object") + (found.total > found.objects.length ? `; the first ${found.objects.length} are shown` : "");
    fill(page, heading("Mined objects", make("span.quiet", count)), make("div.columns", map, make("div.list.scrolling", rows)), detail);
    await choose((objects.find((each) => each.id === id) ?? objects[0]).id);
  }

  await load();
}

async function described(id, objects, load) {
  const [about, photos] = await Promise.all([ask("GET", "object", { id }), ask("GET", "mined/photos", { id })]);
  const { labels, tags, article } = about.fields;
  const ticks = photos.map((each) => make("input", { type: "checkbox", value: each.number, "aria-label": `Choose ${each.name}` }));
  const chips = (words) => [words ?? []].flat().map((word) => make("span.badge", String(word)));

  async function split() {
    const made = await ask("POST", "mined/split", { id }, { photos: ticks.filter((each) => each.checked).map((each) => Number(each.value)) });
    toast("The chosen photos are now an object of their own.");
    await load(made.id);
  }

  function merge() {
    const others = objects.filter((each) => each.id !== id);
    const box = dialog(`Merge into ${about.title}`, form(async ({ other }) => {
      await ask("POST", "mined/merge", { id }, { other });
      box.close();
      await load();
    }, field("The same thing as", make("select", { name: "other", autofocus: true },
      others.map((each) => make("option", { value: each.id }, `${each.title} (${counted(each.photos, "photo")})`)))),
    make("p.quiet", "Its photos move here. Its own title and id go."), make("div.actions", make("button.primary", "Merge"))));
  }

  return [
    make("div.heading", make("h2", about.title), make("div.tools",
      button("", "Rename", () => openObject(id, () => load())),
      objects.length > 1 && button("", "Merge…", merge),
      photos.length > 1 && button("", "Split off the chosen photos", split),
      button(".danger", "Reject", () => removeSoon(about, () => load())))),
    about.description && make("p", about.description),
    make("dl", [["Labels", chips(labels)], ["Tags", chips(tags)], ["Article", article?.link ? [link(article.link, article.title)] : []], ["Credit", about.credit ? [about.credit] : []]]
      .filter(([, parts]) => parts.length).map(([name, parts]) => [make("dt", name), make("dd", parts)])),
    make("div.grid", photos.map((each, place) => photo(each, ticks[place]))),
  ];
}

function photo({ number, name, box: [left, top, right, bottom], author, uploader, licence, licence_link, link: source }, tick) {
  return make("figure.photo",
    make("label.framed", make("img", { src: address("mined/photo", { number }), alt: name, loading: "lazy" }),
      make("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, make("rect", { x: left, y: top, width: right - left, height: bottom - top })), tick),
    make("figcaption.quiet", link(source, author ?? uploader ?? name), licence && [", ", link(licence_link, licence)]));
}
