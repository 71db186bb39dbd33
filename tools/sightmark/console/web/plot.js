// Objects by position. There is no map beneath, since tiles would come from another site.

import { make, nothing } from "./dom.js";

const WIDTH = 640, HEIGHT = 340, MARGIN = 56, METRES_A_DEGREE = 111_200;

export function plot(objects, chosen, onChoose) {
  const placed = objects.filter((each) => each.latitude !== null);
  if (!placed.length) return nothing("No positions", "These photos had no geotags.");
  const [{ latitude, longitude }] = placed;
  const east = placed.map((each) => (((each.longitude - longitude + 540) % 360) - 180) * Math.cos((latitude * Math.PI) / 180) * METRES_A_DEGREE);
  const south = placed.map((each) => -each.latitude * METRES_A_DEGREE);
  const [across, down] = [east, south].map((values) => [Math.min(...values), Math.max(...values)]);
  const scale = Math.min((WIDTH - 2 * MARGIN) / Math.max(across[1] - across[0], 100), (HEIGHT - 2 * MARGIN) / Math.max(down[1] - down[0], 100));
  const bar = 10 ** Math.floor(Math.log10(200 / scale)), labelled = [];

  const spots = placed.map((each, place) => ({
    ...each,
    x: WIDTH / 2 + (east[place] - (across[0] + across[1]) / 2) * scale,
    y: HEIGHT / 2 + (south[place] - (down[0] + down[1]) / 2) * scale,
  })).sort((a, b) => (b.id === chosen) - (a.id === chosen));
  const marks = spots.map(({ id, title, photos, x, y }) => {
    const radius = Math.min(4 + Math.sqrt(photos), 16), hasRoom = labelled.every(([u, v]) => Math.abs(u - x) > 110 || Math.abs(v - y) > 24);
    if (hasRoom) labelled.push([x, y]);
    return make(`g${id === chosen ? ".chosen" : ""}`, { onclick: () => onChoose(id) },
      make("circle", { cx: x, cy: y, r: radius }), hasRoom && make("text", { x, y: y - radius - 6 }, title.length > 20 ? `${title.slice(0, 19)}…` : title));
  });
  return make("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "The objects by position, with north at the top" },
    marks.reverse(), make("line", { x1: 16, x2: 16 + bar * scale, y1: HEIGHT - 14, y2: HEIGHT - 14 }),
    make("text.scale", { x: 16, y: HEIGHT - 22 }, `${bar < 1000 ? `${bar} m` : `${bar / 1000} km`} · north is up`));
}
