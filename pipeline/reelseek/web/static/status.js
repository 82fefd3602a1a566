// The view of the collection, its failures and its latest runs.

import { get } from "./api.js";
import { clock, counted, el, iconButton, put } from "./dom.js";
import { current, go, watch } from "./route.js";

const ROWS = 25;
const RUNS = 5;

export async function showStatus(main, _, signal, onVideos) {
  const page = (name) => ({ offset: Number(current()[name] ?? 0), limit: ROWS });
  const [status, { total, videos }] = await Promise.all([
    get("status", page("failures"), signal),
    get("videos", page("videos"), signal),
  ]);
  const figures = {
    Videos: status.videos.toLocaleString("en"),
    Length: clock(status.duration_s),
    Frames: status.frames.toLocaleString("en"),
    Failed: status.failed.toLocaleString("en"),
    Removed: status.removed.toLocaleString("en"),
  };
  const settings = `Model ${status.model ?? "unnamed"}, ${counted(status.fps, "frame")} a second, method ${status.method}.`;
  const failures = status.failures.map((f) => [f.uri, f.reason + (f.searchable ? " (still searchable)" : "")]);
  const rows = videos.map((video) => [
    el("button", { class: "link", onclick: () => watch(video.id, 0) }, video.video_id),
    video.uri,
    clock(video.duration_s),
    video.width ? `${video.width}×${video.height}` : "features",
  ]);
  const runs = status.runs.slice(0, RUNS).map((run) => [
    new Date(run.started_at).toLocaleString(),
    run.command,
    run.state + (run.error ? `: ${run.error}` : ""),
    ...["indexed", "removed", "failed"].map((name) => String(run.counts[name] ?? 0)),
  ]);
  put(
    main,
    el("h1", {}, "Status"),
    el("p", { class: "quiet" }, settings, status.rebuilding && ` Being rebuilt with ${status.rebuilding}.`),
    el("dl", { class: "figures" }, Object.entries(figures).map(([k, v]) => el("div", {}, el("dt", {}, k), el("dd", {}, v)))),
    status.failed > 0 && table("Failures", ["File", "Reason"], failures, pager("failures", status.failed)),
    total > 0 && table("Videos", ["Name", "File", "Length", "Size"], rows, pager("videos", total)),
    runs.length > 0 && table("Latest runs", ["Started", "Run", "State", "Indexed", "Removed", "Failed"], runs),
  );
  onVideos(videos);
}

function table(title, headings, rows, paging) {
  const line = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const body = el("tbody", {}, rows.map((cells) => line("td", cells)));
  return el(
    "section",
    { class: "listing", "aria-label": title },
    el("div", { class: "heading" }, el("h2", {}, title), paging),
    el("div", { class: "scroller" }, el("table", {}, el("thead", {}, line("th", headings)), body)),
  );
}

function pager(name, total) {
  const offset = Number(current()[name] ?? 0);
  const turn = (by) => () => go({ ...current(), [name]: Math.max(offset + by, 0) || null }, { replace: true });
  return (
    (total > ROWS || offset > 0) && [
      el("span", { class: "quiet" }, `${offset + 1}–${Math.min(offset + ROWS, total)} of ${total.toLocaleString("en")}`),
      iconButton("previous", `Previous ${name}`, turn(-ROWS), { id: `previous-${name}`, disabled: !offset }),
      iconButton("next", `Next ${name}`, turn(ROWS), { id: `next-${name}`, disabled: offset + ROWS >= total }),
    ]
  );
}
