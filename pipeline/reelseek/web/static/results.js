// The view of a search.

import { get } from "./api.js";
import { Card, grid, skeletons } from "./cards.js";
import { announce, banner, counted, el, notice, put } from "./dom.js";
import { FILTERS, QUERY, current, go, note, only, without } from "./route.js";
import { extent } from "./timeline.js";

const STEP = 24;
const TIMELINES_AT_ONCE = 96;

/** Draws retrieval's answer at once, and the grounded one when it comes. `onVideos` is given what is on show. */
export async function showResults(main, about, signal, onVideos) {
  const state = current();
  const parameters = { ...only([...QUERY, ...FILTERS], state), top_k: state.top_k ?? STEP };
  const canGround = about.grounding && Boolean(state.q);
  const grounding = canGround && Boolean(state.ground);
  const show = (answer, remark) => draw(main, answer, { about, canGround, grounding, remark, signal, onVideos });
  if (!state.top_k || !main.querySelector(".card")) put(main, el("div", { class: "summary" }, "Searching…"), skeletons());
  const plain = await get("search", parameters, signal);
  await show(plain, grounding && banner("The grounding model is watching the best videos…", "loading"));
  if (!grounding || !plain.results.length) return;
  await get("search", { ...parameters, ground: true }, signal).then(
    (grounded) => show(grounded),
    (error) => signal.aborted || show(plain, banner(`These results are not grounded. ${error.message}`, "bad")),
  );
}

async function draw(main, { results, notes }, { about, canGround, grounding, remark, signal, onVideos }) {
  if (!results.length) return put(main, nothing());
  const cards = results.map((video) => new Card(video));
  const redraw = () => cards.forEach((card) => card.draw(Number(current().threshold ?? 0)));
  const grounded = results.some((video) => video.grounding === "grounded");
  const wanted = Number(current().top_k ?? STEP);
  const more = () => go({ ...current(), top_k: Math.min(wanted + STEP, about.top_k) }, { replace: true });
  const summary = `${counted(results.length, "video")}, best first`;
  const hadFocus = main.contains(document.activeElement) && document.activeElement.id;
  put(
    main,
    el("div", { class: "summary" }, el("span", {}, summary), grounded && slider(redraw), canGround && toggle(grounding)),
    remark,
    notes.map((text) => banner(`Note: ${text}.`)),
    !grounded && results.every((video) => video.weak) && banner("Nothing matches well. These are the nearest."),
    grid(cards),
    results.length === wanted && wanted < about.top_k && el("button", { id: "more", onclick: more }, "Show more"),
  );
  if (hadFocus === "more") cards[wanted - STEP]?.node.querySelector(".poster").focus();
  announce(summary);
  redraw();
  onVideos(results, { complete: false });
  await addCurves(results, signal).catch(() => signal.throwIfAborted()); // the results stand without them
  cards.forEach((card) => card.illustrate(signal));
  onVideos(results);
}

/** All share one scale, so that a poor match looks low beside a good one. */
async function addCurves(videos, signal) {
  const curves = {};
  for (let at = 0; at < videos.length; at += TIMELINES_AT_ONCE) {
    const video = videos.slice(at, at + TIMELINES_AT_ONCE).map(({ id }) => id);
    Object.assign(curves, await get("timelines", { ...only(QUERY), video }, signal));
  }
  const range = extent(Object.values(curves).map((curve) => curve.values));
  for (const video of videos) Object.assign(video, { curve: curves[video.id], range });
}

function nothing() {
  announce("No videos");
  if (!Object.keys(only(FILTERS)).length) return emptyIndex();
  const clear = el("button", { onclick: () => go(without(FILTERS)) }, "Clear the filters");
  return notice("filter", "No video passes the filters", "Loosen one of them, or search all videos.", clear);
}

export const emptyIndex = () =>
  notice("collection", "The index holds no videos", ["Add some with ", el("code", {}, "reelseek index VIDEOS"), "."]);

function slider(redraw) {
  const value = Number(current().threshold ?? 0);
  const shown = el("output", {}, value.toFixed(2));
  const oninput = ({ target }) => {
    put(shown, target.valueAsNumber.toFixed(2));
    note({ ...current(), threshold: target.valueAsNumber || null });
    redraw();
  };
  const input = el("input", { id: "threshold", type: "range", min: 0, max: 1, step: 0.01, value, oninput });
  return el("label", {}, "Least confidence", input, shown);
}

function toggle(checked) {
  const onchange = () => go({ ...without(["threshold"]), ground: checked ? null : 1 });
  return el("label", {}, el("input", { id: "ground", type: "checkbox", checked, onchange }), "Ground the best videos");
}
