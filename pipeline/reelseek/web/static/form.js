// The search box, the filters, and images that are chosen, pasted or dropped.

import { ask, imageOf, thumbnail } from "./api.js";
import { byId, clock, el, iconButton, put, toast } from "./dom.js";
import { FILTERS, QUERY, current, go, only, search, without } from "./route.js";

const [form, box, filters, example] = ["search", "q", "filters", "example"].map(byId);
let upload = {}; // the latest image, and the code that stands for it
let limitBytes = Infinity;

export function prepareForm(about) {
  limitBytes = about.upload_bytes;
  box.maxLength = about.query_characters;
  put(form.elements.column, el("option", { value: "" }, "Any"), about.columns.map((name) => new Option(name, name)));
  for (const label of filters.querySelectorAll(".own")) label.hidden = !about.columns.length;
}

export function fillForm(signal) {
  const state = current();
  box.value = state.q ?? "";
  for (const name of FILTERS) form.elements[name].value = state[name] ?? "";
  const count = Object.keys(without(["value"], only(FILTERS))).length;
  put(byId("filter-count"), String(count)).hidden = !count;
  example.hidden = !(state.image || state.like);
  if (example.hidden) return;
  const picture = el("span");
  const drop = iconButton("close", "Remove the example", () => go(only(FILTERS)));
  put(example, picture, state.like ? `Frame at ${clock(Number(state.at) || 0)}` : "Image", drop);
  const blob = state.like ? thumbnail(encodeURIComponent(state.like), state.at, signal) : upload.code === state.image && upload.file;
  Promise.resolve(blob).then(
    (content) => content && put(picture, imageOf(content)).firstChild.addEventListener("error", () => put(picture)),
    () => {}, // the results tell why
  );
}

function chosenFilters() {
  const chosen = Object.fromEntries(FILTERS.map((name) => [name, form.elements[name].value]));
  return chosen.column && chosen.value ? chosen : without(["column", "value"], chosen);
}

async function searchByImage(file) {
  if (file.size > limitBytes) return toast(`The image is larger than the limit of ${limitBytes >> 20} MiB.`);
  toast("Reading the image…", true);
  try {
    const { image } = await (await ask("search", { top_k: 1 }, { method: "POST", body: file })).json();
    upload = { code: image, file };
    byId("toast").togglePopover(false);
    search({ image });
  } catch (error) {
    toast(error.message);
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const q = box.value.trim();
  const query = q ? { q, ...only(["ground", "threshold"]) } : without(["q"], only(QUERY));
  go({ ...query, ...chosenFilters() }, { afresh: true });
  if (matchMedia("(pointer: coarse)").matches) box.blur(); // the keyboard would cover the results
});

byId("show-filters").addEventListener("click", ({ currentTarget }) => {
  filters.hidden = !filters.hidden;
  currentTarget.setAttribute("aria-expanded", !filters.hidden);
});

byId("clear-filters").addEventListener("click", () => {
  for (const name of FILTERS) form.elements[name].value = "";
  go(without(FILTERS));
});

byId("pick").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  if (target.files.length) searchByImage(target.files[0]);
  target.value = "";
});

for (const name of ["paste", "drop"]) {
  addEventListener(name, (event) => {
    const [file] = (event.clipboardData ?? event.dataTransfer).files;
    if (!file) return;
    event.preventDefault();
    searchByImage(file);
  });
}
addEventListener("dragover", (event) => event.preventDefault());

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input, select") && !byId("viewer").open) {
    event.preventDefault();
    box.select();
    box.focus();
  } else if (event.key === "ArrowDown" && event.target === box) {
    event.preventDefault();
    document.querySelector(".poster")?.focus();
  }
});
