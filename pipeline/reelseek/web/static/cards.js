// The grid of videos, with or without moments.

import { download, findSimilar, momentButton, momentsOf } from "./actions.js";
import { imageOf, thumbnail } from "./api.js";
import { clock, el, icon, iconButton, put, span } from "./dom.js";
import { watch } from "./route.js";
import { peak, timeline } from "./timeline.js";

const VERDICTS = { failed: "Grounding failed", rejected: "Not found by the model", skipped: "Not grounded" };

export class Card {
  #picture = el("span", { class: "picture loading" });
  #labels = el("span", { class: "labels" });
  #details = el("div", { class: "details" });
  #strip = el("div");
  #threshold = 0;

  constructor(video) {
    this.video = video;
    const onclick = () => watch(video.id, this.#best?.start_s ?? 0);
    const button = { class: "poster", type: "button", "aria-label": `Play ${video.video_id}`, onclick };
    const poster = el("button", button, this.#picture, el("span", { class: "go" }, icon("play")), this.#labels);
    this.node = el("article", { class: "card" }, poster, this.#details);
    this.draw();
  }

  get #best() {
    return momentsOf(this.video, this.#threshold)[0] ?? this.video.moments?.[0];
  }

  get #shownAt() {
    return peak(this.video, this.#best ?? { start_s: 0, end_s: this.video.duration_s });
  }

  draw(threshold = this.#threshold) {
    this.#threshold = threshold;
    const { video } = this;
    const moments = momentsOf(video, threshold);
    const below = video.grounding === "grounded" && !moments.length;
    const weak = video.weak && video.grounding !== "grounded";
    const verdict = below ? "Below the threshold" : (VERDICTS[video.grounding] ?? (weak ? "Weak match" : null));
    this.node.classList.toggle("faded", below || video.grounding === "rejected");
    put(
      this.#labels,
      verdict && el("span", { class: "verdict", title: video.grounding_error }, verdict),
      el("span", { class: "length" }, clock(Math.max(video.duration_s, 1))),
    );
    const best = this.#best;
    put(
      this.#details,
      best && this.#drawStrip(),
      el(
        "div",
        { class: "title" },
        el("h3", { title: video.uri, dir: "auto" }, video.video_id),
        iconButton("similar", "More like this", () => findSimilar(video, this.#shownAt)),
        best && iconButton("download", `Download the clip ${span(best)}`, () => download(video, best)),
        best && iconButton("explain", "Explain this match", () => watch(video.id, best.start_s, 1)),
      ),
      best &&
        el(
          "div",
          { class: "moments" },
          moments.map((moment) => momentButton(moment, () => watch(video.id, moment.start_s))),
          el("span", { class: "score", title: "Score" }, video.score.toFixed(3)),
        ),
    );
  }

  #drawStrip() {
    const { video } = this;
    return put(this.#strip, timeline(video, momentsOf(video, this.#threshold), (seconds) => watch(video.id, seconds)));
  }

  /** Adds the curve, and asks for the picture once the card is near the screen. */
  illustrate(signal) {
    this.#drawStrip();
    const watcher = new IntersectionObserver(
      async (entries) => {
        if (!entries.some((entry) => entry.isIntersecting)) return;
        watcher.disconnect();
        try {
          put(this.#picture, imageOf(await thumbnail(this.video.id, this.#shownAt, signal)));
        } catch (error) {
          const why = this.video.width ? (/offline/.test(error.message) ? "Video offline" : "No picture") : "Features only";
          put(this.#picture, el("span", { class: "missing", title: error.message }, icon("offline"), why));
        }
        this.#picture.classList.remove("loading");
      },
      { rootMargin: "400px" },
    );
    watcher.observe(this.node);
    signal.addEventListener("abort", () => watcher.disconnect());
  }
}

export const grid = (cards) => el("div", { class: "grid", onkeydown: moveFocus }, cards.map((card) => card.node));

export const skeletons = () =>
  el(
    "div",
    { class: "grid", "aria-busy": "true" },
    Array.from({ length: 8 }, () => el("div", { class: "skeleton" }, el("i", { class: "loading" }), el("i"), el("i"))),
  );

function moveFocus(event) {
  const across = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const cards = [...event.currentTarget.children];
  const to = cards.indexOf(event.target.closest(".card")) + step;
  (to < 0 ? document.getElementById("q") : cards[to]?.querySelector(".poster"))?.focus();
}
