// Devices: how they are, pairing and revoking.

import { ask } from "./api.js";
import { button, confirmed, dialog, field, fill, form, heading, make, nothing } from "./dom.js";

const REFRESH_MS = 2000, ONLINE_S = 30;
const COLUMNS = ["Device", "Last seen", "Health", "Requests a minute", "Latency", "Errors"];

export async function devicesPage(page) {
  const place = make("div.wide");

  async function load() {
    const devices = await ask("GET", "devices"), focused = place.querySelector(":focus")?.ariaLabel;
    fill(place, devices.length
      ? make("table", make("thead", make("tr", COLUMNS.map((name) => make("th", name)), make("td"))), make("tbody", devices.map(row)))
      : nothing("No devices yet", "Pair a Raspberry Pi, a robot or a kiosk, and it appears here."));
    [...place.querySelectorAll("button")].find((each) => each.ariaLabel === focused)?.focus();
  }

  function row(device) {
    const { name, role, version, last_seen, latency_ms, errors, last_error } = device;
    const ago = last_seen && Math.max((Date.now() - Date.parse(last_seen)) / 1000, 0);
    const revoke = () => confirmed(`Revoke ${name}?`, "It is cut off at once, and needs a new code to come back.", "Revoke",
      () => ask("DELETE", "devices", { name }).then(load));
    const cells = [
      [make("b", name), make("span.quiet", [role, version].filter(Boolean).join(" · "))],
      make(`span.badge${last_seen && ago < ONLINE_S ? ".good" : ""}`, last_seen ? since(ago) : "never"),
      health(device), Math.round(device.requests_per_minute), latency_ms === null ? "–" : `${Math.round(latency_ms)} ms`,
      [errors, last_error && make("span.quiet", `last: ${last_error}`)],
    ];
    return make("tr", cells.map((cell, column) => make("td", { "data-name": COLUMNS[column] }, make("div", cell))),
      make("td", role !== "local" && make("button.danger", { type: "button", "aria-label": `Revoke ${name}`, onclick: revoke }, "Revoke")));
  }

  function pair() {
    const asking = form(async ({ name, admin }) => {
      const { code } = await ask("POST", "devices", {}, { name, admin: Boolean(admin) });
      const shown = make("textarea.code", { readonly: true, rows: 3, "aria-label": "Pairing code" }, code);
      asking.replaceWith(make("p", "On the device, run ", make("code", "sightmark keys pair tcp://HOST:PORT"), " and paste this. Keep it secret; it is shown only once."), shown);
      shown.focus(), shown.select();
      await load();
    }, field("Name", make("input", { name: "name", required: true, autofocus: true, maxlength: 100 })),
    make("label.tick", make("input", { type: "checkbox", name: "admin" }), "It may add and remove objects"),
    make("div.actions", make("button.primary", "Make a code")));
    dialog("Pair a device", asking);
  }

  fill(page, heading("Devices", button(".primary", "Pair a device", pair)), place);
  await load();
  const timer = setInterval(() => (page.isConnected ? load().catch(() => {}) : clearInterval(timer)), REFRESH_MS);
}

function health({ camera, imu, frames_per_second: rate, temperature_c: heat, free_disk_bytes: free }) {
  const parts = [camera && `camera ${camera}`, imu && `IMU ${imu}`, rate !== null && `${Math.round(rate)} fps`,
    heat !== null && `${Math.round(heat)} °C`, free !== null && `${(free / 1e9).toFixed(1)} GB free`];
  return parts.filter(Boolean).join(" · ") || "–";
}

function since(seconds) {
  if (seconds < ONLINE_S) return "now";
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]].find(([, length]) => seconds >= length);
  return new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / length), unit);
}
