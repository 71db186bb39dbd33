// Uploads, each with its progress and then its verdict.

import { ask, upload } from "./api.js";
import { verdict } from "./verdict.js";
import { button, fill, make, sentence } from "./dom.js";
import { keep, pickCorners } from "./object.js";

const REFRESH_MS = 1500;

export async function addAll(files, list, onChange, id) {
  const rows = files.map((file) => make("li", make("b", file.name), make("progress", { value: 0, "aria-label": file.name })));
  list.prepend(...rows);
  let refreshed = performance.now();
  for (const [place, file] of files.entries()) {
    const row = rows[place], [name, bar] = row.children;
    const show = (result) => fill(row, name, verdict(result), !id && button("", "Pick corners", async () => {
      const { pictures } = await ask("GET", "object", { id: result.id });
      await pickCorners(pictures.at(-1), (again) => { show(again); return onChange(); });
    }));
    try {
      const result = await upload("objects", { name: file.name, id }, file, (share) => (bar.value = share));
      keep(result.id); // it may have been removed a moment ago
      show(result);
    } catch (error) {
      fill(row, name, make("div", make("span.badge.poor", "not added"), " ", sentence(error.message)));
      list.prepend(row);
    }
    if (performance.now() - refreshed > REFRESH_MS) (refreshed = performance.now()), await onChange();
  }
  await onChange();
}
