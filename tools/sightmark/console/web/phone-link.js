// The QR code that makes a phone the camera, and the traces that phones have recorded.

import { address, ask } from "./api.js";
import { button, confirmed, fill, heading, make, toast } from "./dom.js";

export async function phonePage(page) {
  const code = make("img.qr", { alt: "The link as a QR code" }), opening = make("a", { target: "_blank" }, "Open it in this browser");
  const mayAdd = make("input", { type: "checkbox", onchange: showLink }), advice = make("p"), traces = make("section");

  async function showLink() {
    const made = await ask("GET", "phone-link", { may_add: mayAdd.checked });
    [code.src, opening.href] = [made.code, made.link];
    advice.className = made.is_local ? "warning" : "quiet";
    fill(advice, made.is_local
      ? ["Only this computer can reach the console. For phones, start it with ", make("code", "--console 0.0.0.0:8443"), "."]
      : "Unless you gave the console a certificate, the phone warns once that it does not know it.");
  }

  async function showTraces() {
    const files = await ask("GET", "traces");
    fill(traces, files.length > 0 && [make("h2", "Recorded traces"), make("ul.added", files.map(({ name, bytes }) => make("li",
      make("a", { href: address("trace", { name }) }, name), make("div.quiet", `${(bytes / 1e6).toFixed(1)} MB`),
      button(".danger", "Delete", () => confirmed("Delete this trace?", name, "Delete", () => ask("DELETE", "trace", { name }).then(showTraces))))))]);
  }

  const end = () => ask("DELETE", "phone-link").then(showLink).then(() => toast("Earlier links no longer work."));
  fill(page, heading("Phone"), make("div.invitation", code, make("div",
    make("h2", "Scan it, and the phone becomes the camera"),
    make("p", "It needs no app, only the same network. ", opening, "."), advice,
    make("label.tick", mayAdd, "This link may also add objects"), button("", "End all phones' links", end))), traces);
  await Promise.all([showLink(), showTraces()]);
}
