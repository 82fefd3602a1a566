// A video's length as a strip: a curve of how well it matches, and its moments.

import { el, svg } from "./dom.js";

const WIDTH = 1000;
const HEIGHT = 100;

export function extent(lists) {
  const values = lists.flat();
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

export const share = (value, [low, high]) => (high > low ? (value - low) / (high - low) : 0.5);

export function chart({ times_s, values }, duration_s, range = extent([values])) {
  const heights = values.map((value) => (HEIGHT * (0.94 - 0.88 * share(value, range))).toFixed(1));
  const points = times_s.map((time_s, n) => `${((WIDTH * time_s) / duration_s).toFixed(1)},${heights[n]}`);
  const line = `M0,${heights[0]} L${points.join(" ")} H${WIDTH}`;
  return svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
    svg("path", { class: "area", d: `${line} V${HEIGHT} H0 Z` }),
    svg("path", { class: "line", d: line }),
  );
}

export const marks = (moments, duration_s) =>
  moments.map(({ start_s, end_s }, place) =>
    el("i", {
      class: place ? "mark" : "mark best",
      style: { left: `${(100 * start_s) / duration_s}%`, width: `${(100 * (end_s - start_s)) / duration_s}%` },
    }),
  );

/** A pointer's shortcut: the moments' buttons and the player's controls do the same by keyboard. */
export function timeline(video, moments, onSeek) {
  const onclick = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    onSeek(Number((Math.max((clientX - left) / width, 0) * video.duration_s).toFixed(1)));
  };
  return el(
    "div",
    { class: "timeline", title: "Where the video matches", onclick },
    video.curve && chart(video.curve, video.duration_s, video.range),
    marks(moments, video.duration_s),
  );
}

/** When a moment matches best, or else its middle. */
export function peak({ curve }, { start_s, end_s }) {
  const inside = (curve?.times_s ?? []).flatMap((time_s, n) => (time_s >= start_s && time_s < end_s ? [n] : []));
  if (!inside.length) return Number(((start_s + end_s) / 2).toFixed(3));
  return curve.times_s[inside.reduce((best, n) => (curve.values[n] > curve.values[best] ? n : best))];
}
