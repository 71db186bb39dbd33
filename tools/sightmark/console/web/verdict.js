// What enrolment said of a picture.

import { make, sentence } from "./dom.js";

export function verdict({ status, recognition, tracking, duplicates, look_alikes }) {
  if (status !== "added") return make("div", make("span.badge", "already there"));
  const rating = (job, { grade }) => make(`span.badge.${grade}`, `${job}: ${grade}`);
  const reasons = new Set([recognition, tracking].filter((each) => each.grade !== "good").map((each) => sentence(each.reason)));
  return make("div", rating("recognition", recognition), " ", rating("tracking", tracking),
    [...reasons].map((reason) => make("p.quiet", reason)),
    duplicates.length > 0 && make("p.warning", `The same picture as ${duplicates.join(", ")}. They cannot be told apart.`),
    look_alikes.length > 0 && make("p.warning", `It looks like ${look_alikes.join(", ")}.`));
}
