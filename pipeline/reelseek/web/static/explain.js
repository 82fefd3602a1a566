// Each step of the method, on one time axis.

import { clock, el } from "./dom.js";
import { chart, extent, marks, share } from "./timeline.js";

const COLUMNS = 1200;
const TICKS = 4;

export function explanationView({ duration_s, method, score, similarity, windows, consensus, moments }) {
  const joined = (field) => windows.flatMap((part) => part.signal[field]);
  const signal = { times_s: joined("times_s"), values: joined("values") };
  const levels = windows.flatMap((part) => part.levels);
  const ordered = consensus.toSorted((a, b) => a.start_s - b.start_s);
  const steps = {
    times_s: ordered.flatMap((moment) => [moment.start_s, moment.end_s]),
    values: ordered.flatMap((moment) => [moment.score, moment.score]),
  };
  const stairs = {
    times_s: similarity.times_s.flatMap((time_s, n) => [time_s, similarity.times_s[n + 1] ?? duration_s]),
    values: similarity.values.flatMap((value) => [value, value]),
  };
  const curve = (points, ...over) => row("", el("div", { class: "plot" }, chart(points, duration_s), over));
  const ticks = Array.from({ length: TICKS + 1 }, (_, n) => clock((duration_s * n) / TICKS, duration_s < 20 ? 1 : 0));
  return [
    el("p", { class: "quiet" }, `Score ${score.toFixed(3)}, by the method ${method}.`),
    step("Each frame’s similarity to the query", [similarity.values], curve(stairs)),
    signal.values.length > 0 && step("The boundary signal", [signal.values], curve(signal)),
    heat("Segments per level, by similarity", levels, "before", duration_s),
    heat("The same segments, after propagation", levels, "after", duration_s),
    step("The levels’ consensus, and the chosen moments", [steps.values], curve(steps, marks(moments, duration_s))),
    row("", el("div", { class: "axis" }, ticks.map((text) => el("span", {}, text)))),
  ];
}

const row = (name, content) => el("div", { class: "row" }, el("span", {}, name), content);

function step(title, values, rows) {
  const range = extent(values).map((value) => value.toFixed(3));
  return el("section", { class: "step" }, el("h4", {}, title, el("span", {}, range.join(" to "))), rows);
}

/** One strip per level. A pixel's opacity is its segment's score, so the strips suit both themes. */
function heat(title, levels, field, duration_s) {
  const values = levels.map((level) => level[field]);
  const range = extent(values);
  const rows = [...Map.groupBy(levels, (level) => level.name)].map(([name, parts]) => {
    const canvas = el("canvas", { width: COLUMNS, height: 1 });
    const brush = canvas.getContext("2d");
    const segments = parts.flatMap(({ edges_s, [field]: scores }) =>
      scores.map((value, n) => [value, ...[edges_s[n], edges_s[n + 1]].map((s) => Math.floor((s / duration_s) * COLUMNS))]),
    );
    for (const [value, left, right] of segments.sort((a, b) => a[0] - b[0])) {
      const width = Math.max(right - left - (right - left > 8 ? 2 : 0), 1);
      brush.clearRect(left, 0, width, 1);
      brush.fillStyle = `rgb(240 100 20 / ${0.08 + 0.92 * share(value, range)})`;
      brush.fillRect(left, 0, width, 1);
    }
    return row(name, canvas);
  });
  return step(title, values, rows);
}
