// Building blocks. Strings always become text nodes, so nothing from an index or an address can turn into markup.

export const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return put(node, children);
}

/** Replaces a node's children. Lists are flattened, and false and null are left out. */
export function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return node;
}

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const icon = (name) =>
  svg("svg", { class: "icon", "aria-hidden": "true" }, svg("use", { href: `icons.svg#${name}` }));

export const iconButton = (name, label, onclick, more = {}) =>
  el("button", { class: "plain", type: "button", "aria-label": label, title: label, onclick, ...more }, icon(name));

export const notice = (picture, title, text, ...actions) =>
  el("section", { class: "notice" }, icon(picture), el("h2", {}, title), el("p", {}, text), actions);

export const banner = (text, kind = "") => el("p", { class: `banner ${kind}` }, text);

export function clock(seconds, digits = 0) {
  const rounded = digits ? Number(seconds.toFixed(digits)) : Math.floor(seconds);
  const minutes = Math.floor(rounded / 60);
  const lead = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}`;
  return `${lead}:${(rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0")}`;
}

export function span({ start_s, end_s }) {
  const digits = Math.floor(start_s) === Math.floor(end_s) ? 1 : 0;
  return `${clock(start_s, digits)}–${clock(end_s, digits)}`;
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const announce = (text) => put(byId("spoken"), text);

let toastTimer;

export function toast(text, lasting = false) {
  const node = put(byId("toast"), text);
  node.togglePopover(false); // showing it again puts it above an open dialog
  node.togglePopover(true);
  clearTimeout(toastTimer);
  if (!lasting) toastTimer = setTimeout(() => node.togglePopover(false), 5000);
}
