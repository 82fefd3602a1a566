// The view before any search.

import { get } from "./api.js";
import { Card, grid } from "./cards.js";
import { counted, el, put } from "./dom.js";
import { emptyIndex } from "./results.js";

const SAMPLE = 12;

export async function showHome(main, about, signal, onVideos) {
  const { total, videos } = await get("videos", { limit: SAMPLE }, signal);
  if (!total) return put(main, emptyIndex());
  const cards = videos.map((video) => new Card(video));
  const advice = about.model
    ? "Say what is on screen, such as “a dog catches a ball”, or paste or drop an image."
    : "This index has no model to read sentences with. Pick a video, and ask for more like it.";
  const hint = (keys, effect) => el("span", {}, keys.map((key) => el("kbd", {}, key)), effect);
  put(
    main,
    el(
      "section",
      { class: "welcome" },
      el("h1", {}, "Find the moment in ", el("em", {}, counted(total, "video"))),
      el("p", {}, advice),
      el("p", { class: "keys" }, hint(["/"], "search"), hint(["←", "↓", "→"], "choose"), hint(["Enter"], "play")),
    ),
    el("div", { class: "summary" }, "From the collection"),
    grid(cards),
  );
  cards.forEach((card) => card.illustrate(signal));
  onVideos(videos);
}
