// Play any video: the file itself if the browser can, and otherwise parts that the server converts as they are needed.

import { address, ask, get } from "./api.js";

const PARTS_AHEAD = 3;
const SHORTEST_PART_S = 0.05;

const next = (target, ...names) =>
  new Promise((resolve) => names.forEach((name) => target.addEventListener(name, resolve, { once: true })));

/** Runs until `signal` ends it. Rejects if the video cannot be played. */
export async function play(player, video, start_s, signal) {
  signal.addEventListener("abort", () => {
    player.removeAttribute("src");
    player.load();
  });
  const how = await get(`videos/${video.id}/playing`, {}, signal);
  if (how.direct) {
    player.src = address(`videos/${video.id}/media`);
    await next(player, "loadedmetadata", "error");
    if (player.videoWidth && !player.error) {
      begin(player, start_s);
      await next(player, "error");
      start_s = player.currentTime;
    }
    signal.throwIfAborted();
  }
  await playParts(player, video, how, start_s, signal);
}

function begin(player, start_s) {
  player.currentTime = start_s;
  player.play().catch(() => {}); // a browser may want a click first, and then shows its own play button
}

async function playParts(player, video, { part_s, part_type }, start_s, signal) {
  const Source = window.MediaSource ?? window.ManagedMediaSource;
  if (!Source?.isTypeSupported(part_type)) throw new Error("This browser cannot play H.264 video.");
  const source = new Source();
  player.disableRemotePlayback = true; // iOS opens no source without this
  player.src = URL.createObjectURL(source);
  await next(source, "sourceopen");
  URL.revokeObjectURL(player.src);
  source.duration = video.duration_s;
  const buffer = source.addSourceBuffer(part_type);
  const last = Math.max(Math.ceil((video.duration_s - SHORTEST_PART_S) / part_s) - 1, 0);
  const loaded = new Set();
  let wake, fetching;
  player.addEventListener("seeking", () => {
    if (isBuffered(player) || !loaded.size) return;
    loaded.clear(); // the browser may have dropped any of them
    fetching.abort();
  });
  for (const name of ["timeupdate", "seeking", "error", "emptied"]) player.addEventListener(name, () => wake?.());
  begin(player, start_s);
  while (!signal.aborted) {
    if (player.error) throw new Error(`The browser could not play it: ${player.error.message}`);
    let number = Math.min(Math.floor(player.currentTime / part_s), last);
    const until = Math.min(number + PARTS_AHEAD, last);
    while (loaded.has(number)) number++;
    if (number > until) {
      if (number > last && source.readyState === "open") source.endOfStream();
      await new Promise((resolve) => (wake = resolve));
      continue;
    }
    fetching = new AbortController();
    try {
      const options = { signal: AbortSignal.any([signal, fetching.signal]) };
      const content = await (await ask(`videos/${video.id}/parts/${number}`, {}, options)).arrayBuffer();
      buffer.timestampOffset = number * part_s;
      buffer.appendBuffer(content);
      await next(buffer, "updateend");
      loaded.add(number);
    } catch (error) {
      if (!fetching.signal.aborted) throw error;
    }
  }
}

function isBuffered({ buffered, currentTime }) {
  return Array.from(buffered, (_, n) => buffered.start(n) <= currentTime && currentTime < buffered.end(n)).includes(true);
}
