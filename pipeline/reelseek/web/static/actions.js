// What can be done with a moment, from its card or from the viewer.

import { ask } from "./api.js";
import { el, span, toast } from "./dom.js";
import { search } from "./route.js";

export const findSimilar = (video, seconds) => search({ like: video.id, at: Number(seconds.toFixed(3)) });

export async function download(video, { start_s, end_s }) {
  toast(`Preparing the clip ${span({ start_s, end_s })}…`, true);
  try {
    const response = await ask(`videos/${video.id}/clip`, { start_s, end_s });
    const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
    const href = URL.createObjectURL(await response.blob());
    el("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    toast(`Downloaded ${name}`);
  } catch (error) {
    toast(`No clip. ${error.message}`);
  }
}

/** Grounded moments below the threshold are left out; retrieval's have no confidence, and stay. */
export const momentsOf = (video, threshold) =>
  (video.moments ?? []).filter(({ confidence }) => confidence == null || confidence >= threshold);

export const momentButton = (moment, onclick) =>
  el(
    "button",
    { class: "moment", type: "button", onclick },
    span(moment),
    moment.confidence != null && el("b", { title: "Confidence" }, moment.confidence.toFixed(2)),
  );
