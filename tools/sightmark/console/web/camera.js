// The phone's page. A frame is shown together with its labels, so they never slip.

import { address, ask, session, upload } from "./api.js";
import { cornerPicker } from "./corners.js";
import { button, dialog, field, fill, form, link, make, reporting, sentence, toast } from "./dom.js";
import { drawScene } from "./overlay.js";
import { Stream } from "./stream.js";
import { verdict } from "./verdict.js";

const [video, canvas, seen, rate, record, add] = ["video", "canvas", "#seen", "#rate", "#record", "#add"].map((each) => document.querySelector(each));
const TAP_PIXELS = 40;
let stream, latest = null, listed = "", times = [];

document.querySelector("#start").onclick = reporting(async () => {
  if (!navigator.mediaDevices) throw new Error("this browser gives the camera only to https pages");
  await window.DeviceMotionEvent?.requestPermission?.().catch(() => {}); // vision goes on without it
  video.srcObject = await navigator.mediaDevices
    .getUserMedia({ video: { facingMode: "environment", width: { ideal: 1280 }, height: { ideal: 960 }, frameRate: { ideal: 30 } } })
    .catch((error) => { throw new Error(`the camera cannot be used: ${error.message}`); });
  await video.play();
  navigator.wakeLock?.request("screen").catch(() => {});
  stream = new Stream(video, show, showTrouble);
  document.querySelector("#welcome").remove();
  document.querySelector("#controls").hidden = false;
  add.hidden = !session.may_add;
});

function show(scene, frame, delay) {
  if (scene.error) {
    if (stream.isRecording) toast(sentence(scene.error)).classList.add("bad");
    return showTrouble(scene.error);
  }
  const scale = Math.min(Math.max((Math.min(devicePixelRatio, 2) * innerWidth) / frame.width, 1), 1.5);
  const [width, height] = scene.size.map((side) => Math.round(side * scale));
  if (canvas.width !== width || canvas.height !== height) [canvas.width, canvas.height] = [width, height];
  const context = canvas.getContext("2d", { alpha: false });
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.drawImage(frame, 0, 0);
  drawScene(context, scene);
  [latest, canvas.hidden, video.style.opacity, add.disabled, record.disabled] = [scene, false, 0, false, false];

  times = [...times, performance.now()].filter((time) => performance.now() - time < 1000);
  rate.textContent = `${times.length} fps · ${Math.round(delay)} ms · ${scene.imu === "ok" ? "gyro" : "no gyro"}`;
  const names = new Map(scene.marks.map((mark) => [scene.ids[mark.track], mark.title]));
  if (listed !== (listed = JSON.stringify([...names]))) fill(seen, [...names].map(([id, title]) => button("", title, () => showDetails(id))));
  if (scene.saved) toast(["The trace is saved.", make("a", { href: address("trace", { name: scene.saved }) }, "Download")], 15);
}

function showTrouble(reason) {
  [latest, canvas.hidden, video.style.opacity, rate.textContent, listed] = [null, true, 1, reason, ""];
  fill(seen);
  add.disabled = record.disabled = true;
  setRecording(false);
}

function setRecording(isOn) {
  stream.isRecording = isOn;
  [record.ariaPressed, record.textContent] = [isOn, isOn ? "Stop recording" : "Record a trace"];
}

async function showDetails(id) {
  const about = await ask("GET", "details", { id });
  dialog(about.title, about.thumbnail && make("img.thumbnail", { src: `data:image/jpeg;base64,${about.thumbnail}`, alt: "" }),
    about.description && make("p", about.description), about.link && make("p", link(about.link)), about.credit && make("p.quiet", about.credit));
}

record.onclick = () => setRecording(!stream.isRecording);

canvas.onclick = reporting((event) => {
  const [width, height] = latest.size, scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
  const x = (event.offsetX - canvas.clientWidth / 2) / scale + width / 2, y = (event.offsetY - canvas.clientHeight / 2) / scale + height / 2;
  const side = ([u, v], [s, t]) => (s - u) * (y - v) - (t - v) * (x - u);
  const isHit = ({ shape, label }) =>
    Math.hypot(label[0] - x, label[1] - y) < TAP_PIXELS || shape.every((corner, place) => side(corner, shape[(place + 1) % shape.length]) >= 0);
  const mark = latest.marks.find(isHit);
  return mark && showDetails(latest.ids[mark.track]);
});

add.onclick = reporting(async () => {
  const still = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  still.getContext("2d").drawImage(video, 0, 0);
  const photo = await still.convertToBlob({ type: "image/jpeg", quality: 0.93 }), picker = cornerPicker(URL.createObjectURL(photo));
  const asking = form(async ({ title }) => {
    const corners = picker.corners.flatMap(([x, y]) => [x * still.width - 0.5, y * still.height - 0.5]);
    const result = await upload("objects", { name: `${title.replace(/[\\/]/g, " ")}.jpg`, title, corners }, photo);
    asking.replaceWith(make("p", `Added ${title}.`), verdict(result));
  }, make("p.quiet", "Drag the corners onto the object; 1 is its top-left."), picker.node,
  field("Title", make("input", { name: "title", required: true, maxlength: 200 })), make("div.actions", make("button.primary", "Add")));
  dialog("Add an object", asking);
});
