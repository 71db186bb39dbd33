import { session } from "./api.js";
import { cataloguePage } from "./catalogue.js";
import { devicesPage } from "./devices.js";
import { fill, make, reporting } from "./dom.js";
import { minedPage } from "./mined.js";
import { phonePage } from "./phone-link.js";
import { referencePage } from "./reference.js";
import { tryPage } from "./try.js";

const PAGES = { catalogue: cataloguePage, try: tryPage, mined: minedPage, devices: devicesPage, phone: phonePage, api: referencePage };
const main = document.querySelector("main");

const show = reporting(async () => {
  const asked = location.hash.slice(1) || (location.pathname === "/docs" ? "api" : "");
  const name = Object.hasOwn(PAGES, asked) ? asked : "catalogue";
  for (const each of document.querySelectorAll("nav a")) {
    each.ariaCurrent = each.hash === `#${name}` ? "page" : null;
    if (each.ariaCurrent) document.title = `${each.textContent} · ${session.catalogue}`;
  }
  for (const open of document.querySelectorAll("dialog")) open.close();
  for (const old of document.querySelectorAll(".toast.bad")) old.remove();
  const page = make("div");
  fill(main, page);
  await PAGES[name](page);
});

document.querySelector("#name").textContent = session.catalogue;
addEventListener("hashchange", () => { show(); main.focus({ preventScroll: true }); });
show();
