// The dialog that plays a video, and explains its match.

import { download, findSimilar, momentButton, momentsOf } from "./actions.js";
import { get } from "./api.js";
import { banner, byId, clock, el, icon, iconButton, notice, put, span } from "./dom.js";
import { explanationView } from "./explain.js";
import { play } from "./player.js";
import { QUERY, VIEWING, current, go, hasQuery, note, only, without } from "./route.js";
import { timeline } from "./timeline.js";

const LOOSE_CLIP_S = 10; // outside any moment, a clip starts at the playhead and lasts this long

const dialog = byId("viewer");
let viewing = new AbortController();
let shownId = null;

function leave() {
  if (!shownId) return;
  if (history.state === "opened here") history.back();
  else go(without(VIEWING), { replace: true });
  shownId = null;
  viewing.abort();
}

dialog.addEventListener("close", () => dialog.open || leave());
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

/** Opens, changes or closes the dialog, as the address says. `listed` are the videos on the page. */
export async function syncViewer(listed) {
  const id = current().play ?? null;
  if (id === shownId) return;
  viewing.abort();
  shownId = id;
  if (!id) return dialog.close();
  const { signal } = (viewing = new AbortController());
  try {
    const video = listed.find((one) => one.id === id) ?? (await get(`videos/${encodeURIComponent(id)}`, {}, signal));
    open(video, listed, signal);
  } catch (error) {
    if (signal.aborted) return;
    put(dialog, el("div", {}, heading("Video"), notice("offline", "This video cannot be shown", error.message)));
    dialog.showModal();
  }
}

const heading = (title, ...buttons) =>
  el(
    "div",
    { class: "heading" },
    el("h2", { id: "viewer-title", dir: "auto" }, title),
    buttons,
    iconButton("close", "Close", () => dialog.close()),
  );

function open(video, listed, signal) {
  const state = current();
  const start_s = Math.min(Math.max(Number(state.t) || 0, 0), video.duration_s);
  const moments = momentsOf(video, Number(state.threshold ?? 0));
  const player = el("video", { controls: true, playsinline: true });
  const stage = el("div", { class: "stage" }, player);
  let position_s = start_s;

  const seek = (seconds) => {
    note({ ...current(), t: seconds });
    player.currentTime = seconds;
    player.play().catch(() => {});
    follow(seconds);
  };
  const strip = timeline(video, moments, seek);
  const playhead = strip.appendChild(el("i", { class: "playhead" }));
  const buttons = moments.map((moment) => momentButton(moment, () => seek(moment.start_s)));
  const clipLabel = el("span");
  let chosen = moments.find((moment) => moment.start_s === start_s);
  const clip = () => {
    const from_s = Math.max(Math.min(Math.floor(position_s), video.duration_s - 1), 0);
    return chosen ?? { start_s: from_s, end_s: Math.min(from_s + LOOSE_CLIP_S, video.duration_s) };
  };
  function follow(seconds, jumped = true) {
    position_s = seconds;
    const within = moments.find((moment) => moment.start_s <= seconds + 0.01 && seconds < moment.end_s);
    chosen = within ?? (jumped ? null : chosen);
    playhead.style.left = `${(100 * seconds) / video.duration_s}%`;
    buttons.forEach((button, n) => button.setAttribute("aria-current", moments[n] === chosen));
    put(clipLabel, `Download ${span(clip())}`);
  }
  player.addEventListener("timeupdate", () => player.readyState && follow(player.currentTime, false));
  player.addEventListener("seeking", () => follow(player.currentTime));
  follow(start_s);

  const neighbour = (name, label, step) => {
    const to = listed[listed.indexOf(video) + step];
    const state = () => ({ ...current(), play: to.id, t: to.moments?.[0]?.start_s ?? 0 });
    const onclick = () => go(state(), { replace: true, mark: history.state });
    return listed.includes(video) && iconButton(name, label, onclick, { disabled: !to });
  };
  const facts = [
    video.uri,
    clock(video.duration_s),
    video.width && `${video.width}×${video.height}`,
    video.recorded_at?.slice(0, 10),
    ...Object.entries(video.metadata).map(([name, value]) => `${name}: ${value}`),
  ];
  const [explainButton, explanation] = hasQuery() ? explainer(video, signal) : [];
  put(
    dialog,
    el(
      "div",
      {},
      heading(video.video_id, neighbour("previous", "Previous video", -1), neighbour("next", "Next video", 1)),
      stage,
      strip,
      el(
        "div",
        { class: "tools" },
        el("div", { class: "moments" }, buttons),
        el("button", { onclick: () => findSimilar(video, position_s) }, icon("similar"), "More like this frame"),
        el("button", { onclick: () => download(video, clip()) }, icon("download"), clipLabel),
        explainButton,
      ),
      video.grounding_error && banner(`Grounding failed: ${video.grounding_error}.`, "bad"),
      el("ul", { class: "facts" }, facts.filter(Boolean).map((fact) => el("li", { dir: "auto" }, fact))),
      explanation,
    ),
  );
  dialog.showModal();
  player.focus({ preventScroll: true });
  play(player, video, start_s, signal).catch((error) => {
    if (signal.aborted) return;
    player.pause();
    const title = /offline/.test(error.message) ? "This video is offline" : "This video cannot be played";
    put(stage, notice("offline", title, `${error.message} It can still be searched and explained.`));
  });
}

function explainer(video, signal) {
  const panel = el("div", { class: "explanation", hidden: true });
  const button = el("button", { "aria-expanded": "false", onclick: toggle }, icon("explain"), "Explain");
  async function toggle() {
    panel.hidden = !panel.hidden;
    button.setAttribute("aria-expanded", !panel.hidden);
    note({ ...current(), explain: panel.hidden ? null : 1 });
    if (panel.hidden || panel.querySelector(".step")) return;
    put(panel, banner("Working out the steps…", "loading"));
    const steps = get(`videos/${video.id}/explain`, only(QUERY), signal).then(explanationView);
    put(panel, await steps.catch((error) => banner(error.message, "bad")));
  }
  if (current().explain) toggle();
  return [button, panel];
}
