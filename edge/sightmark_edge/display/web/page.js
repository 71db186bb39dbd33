import { drawScene } from "./overlay.js";

const canvas = document.querySelector("canvas");
const spoken = document.querySelector("p");
let latest = { number: 0, size: [640, 480], rotation: 0, flip: false };

canvas.onclick = () =>
  document.fullscreenElement ? document.exitFullscreen() : document.body.requestFullscreen();

function show(scene, picture) {
  const [width, height] = scene.size;
  const room = scene.rotation % 180 ? [innerHeight, innerWidth] : [innerWidth, innerHeight];
  const scale = Math.min(room[0] / width, room[1] / height);
  const pixels = scene.size.map((side) => Math.round(side * scale * Math.min(devicePixelRatio, 2)));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  canvas.style.width = `${width * scale}px`;
  canvas.style.transform = `translate(-50%, -50%) rotate(${scene.rotation}deg) scaleX(${scene.flip ? -1 : 1})`;

  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(pixels[0] / width, 0, 0, pixels[1] / height, 0, 0);
  context.fillStyle = "#000";
  if (picture) context.drawImage(picture, 0, 0, width, height);
  else context.fillRect(0, 0, width, height);
  drawScene(context, scene);

  const words = [...scene.notices, ...scene.marks.map((mark) => mark.title), scene.card?.description];
  const text = words.filter(Boolean).join(". ");
  if (spoken.textContent !== text) spoken.textContent = text;
}

async function showNext() {
  const response = await fetch(`next?${latest.number}`, { signal: AbortSignal.timeout(4000) });
  if (!response.ok) throw new Error(response.statusText);
  const data = await response.arrayBuffer();
  if (!data.byteLength) return;
  const end = 4 + new DataView(data).getUint32(0);
  latest = JSON.parse(new TextDecoder().decode(data.slice(4, end)));
  const jpeg = new Blob([data.slice(end)], { type: "image/jpeg" });
  const picture = jpeg.size ? await createImageBitmap(jpeg).catch(() => null) : null;
  show(latest, picture);
  picture?.close();
}

for (;;) {
  try {
    await showNext();
  } catch {
    latest = { ...latest, number: 0, marks: [], card: null, notices: ["the tracker is not running"] };
    show(latest, null);
    await new Promise((resolve) => setTimeout(resolve, 500));
  }
}
