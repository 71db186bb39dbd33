// Building pages. Text is only ever set as text, so nothing that users wrote can become markup.

const SVG = new Set(["svg", "g", "circle", "line", "polygon", "rect", "text", "image"]);

/** `make("a.button", {href}, "text")`. Children that are null, false or "" are left out. */
export function make(kind, ...parts) {
  const [tag, ...classes] = kind.split(".");
  const node = SVG.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  if (classes.length) node.classList.add(...classes);
  const attributes = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), reporting(value));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return fill(node, ...parts);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(3).filter((child) => child || child === 0));
  return node;
}

/** A failure becomes a message, and not silence. */
export const reporting = (action) => async (...values) => {
  try {
    return await action(...values);
  } catch (error) {
    const place = document.querySelector("dialog[open]:last-of-type .problem");
    if (place) place.textContent = sentence(error.message);
    else toast(sentence(error.message)).classList.add("bad");
  }
};

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${text.endsWith(".") ? "" : "."}`;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const button = (kind, text, onclick) => make(`button${kind}`, { type: "button", onclick }, text);
export const field = (label, input) => make("label", make("span", label), input);
export const heading = (title, ...tools) => make("div.heading", make("h1", title), ...tools);
export const nothing = (title, ...text) => make("div.nothing", make("h2", title), make("p", ...text));

export function link(address, text = address) {
  const isWeb = typeof address === "string" && /^https?:\/\//i.test(address);
  return isWeb ? make("a", { href: address, target: "_blank", rel: "noreferrer" }, String(text)) : String(text ?? "");
}

export function toast(content, seconds = 7) {
  const node = make("div.toast", content);
  document.querySelector("#toasts").append(node);
  setTimeout(() => node.remove(), 1000 * seconds);
  return node;
}

export function dialog(title, ...children) {
  const node = make("dialog", { "aria-label": title, onclose: () => node.remove() });
  const close = make("button.plain", { type: "button", "aria-label": "Close", onclick: () => node.close() }, "×");
  fill(node, make("div.heading", make("h2", title), close), ...children, make("p.problem", { role: "alert" }));
  document.body.append(node);
  node.showModal();
  return node;
}

/** Its button rests while `onSubmit` runs, so nothing is sent twice. */
export function form(onSubmit, ...children) {
  async function onsubmit(event) {
    event.preventDefault();
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await onSubmit(Object.fromEntries(new FormData(node)));
    } finally {
      node.ariaBusy = null;
    }
  }
  const node = make("form", { onsubmit }, ...children);
  return node;
}

export function confirmed(title, text, verb, action) {
  const box = dialog(title, form(async () => { await action(); box.close(); },
    make("p", text), make("div.actions", make("button.danger", verb))));
}

export function dropZone(text, isMany, onFiles) {
  const input = make("input", {
    type: "file", multiple: isMany, accept: "image/*,.heic,.heif,.tif,.tiff", hidden: true,
    onchange: () => { const files = [...input.files]; input.value = ""; return files.length && onFiles(files); },
  });
  const zone = make("div.drop", text, button(".primary", isMany ? "Choose pictures" : "Choose a photo", () => input.click()), input);
  // The whole window takes a drop, since a miss would make the browser leave the page.
  window.ondragover = (event) => { event.preventDefault(); zone.classList.add("over"); };
  window.ondragleave = () => zone.classList.remove("over");
  window.ondrop = reporting((event) => {
    event.preventDefault();
    zone.classList.remove("over");
    return zone.isConnected && event.dataTransfer.files.length && onFiles([...event.dataTransfer.files]);
  });
  return zone;
}
