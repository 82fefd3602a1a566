"""Draw an explanation: one panel for each step, on one time axis."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from reelseek.arrays import Pixels
from reelseek.decoding.decoder import Decoder
from reelseek.decoding.framing import Framing
from reelseek.decoding.ranges import read_stills
from reelseek.errors import BadVideoError
from reelseek.evaluation.figures import BLUE, GREY, ORANGE, new_figure, shortened
from reelseek.export.clock import clock
from reelseek.method.timing import CLOCK_SLACK_S
from reelseek.sources.originals import find_original
from reelseek.tabular import Record
from reelseek.tracks.picture.explanation import Explanation, best_per_slot

THUMBNAILS = 9
THUMBNAIL_SHAPE = Framing(height=144, width=256, resize_mode="longest", fill_color=255)
WIDTH = 13.0  # inches
MOST_CUTS_DRAWN = 120  # in a level; more would hide its colours
TICKS_S = (0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
COLOURS = "viridis"

Thumbnail = tuple[float, Pixels]


def draw_explanation(explanation: Explanation, video: Record, target: str) -> Explanation:
    """Draw it, given the video's row. If the video gives no thumbnails, the result has a note that says why."""
    try:
        thumbnails = read_thumbnails(video, _thumbnail_times(explanation))
    except BadVideoError as error:
        thumbnails, explanation = [], replace(explanation, notes=[*explanation.notes, f"no thumbnails: {error}"])
    levels = max(len(window.levels) for window in explanation.windows)
    heights = [1.05 if thumbnails else 0.2, 0.8, *[0.15 + 0.22 * levels] * 2, 1.6, 0.6]
    with new_figure(target, WIDTH, sum(heights) + 2.6) as figure:
        strip, signal, before, after, consensus, spans = figure.subplots(6, sharex=True, height_ratios=heights)
        query = "A query vector" if explanation.query is None else f"“{shortened(explanation.query, 110)}”"
        about = f"{shortened(explanation.video_id, 70)}: score {explanation.score:.3f}, method {explanation.method}"
        figure.suptitle(f"{query}\n{about}", fontsize=12)
        _draw_strip(strip, explanation, thumbnails)
        _draw_signal(signal, explanation)
        before.set_title("Segments per level, by similarity to the query")
        after.set_title("The same segments, after propagation")
        _draw_levels(before, explanation, "before")
        _draw_levels(after, explanation, "after")
        _draw_consensus(consensus, explanation)
        _draw_spans(spans, explanation)
        for axes in (signal, before, after, consensus):
            for window in explanation.windows[1:]:
                axes.axvline(window.start_s, color="black", linestyle=":", linewidth=1)
        _mark_time(spans, explanation)
    return explanation


def read_thumbnails(video: Record, times_s: list[float]) -> list[Thumbnail]:
    """Return the pictures on screen at these times, for a row of the videos table. Raises BadVideoError."""
    work = partial(read_stills, find_original(video), times_s, THUMBNAIL_SHAPE)
    with Decoder() as decoder:
        return decoder.run(work)


def _thumbnail_times(explanation: Explanation) -> list[float]:
    times_s, values = np.array(explanation.similarity.times_s), np.array(explanation.similarity.values)
    return times_s[best_per_slot(times_s, values, explanation.duration_s, THUMBNAILS)].tolist()


def _draw_strip(axes: Axes, explanation: Explanation, thumbnails: list[Thumbnail]) -> None:
    axes.set_axis_off()
    if not thumbnails:
        axes.text(0, 0.5, f"Note: {shortened('; '.join(explanation.notes), 170)}", color=GREY, transform=axes.transAxes)
        return
    axes.set_title("The best-matching frame of each stretch; those in a chosen span have a border")
    for time_s, pixels in thumbnails:
        slot = min(int((time_s + 0.002) / explanation.duration_s * THUMBNAILS), THUMBNAILS - 1)
        picture = axes.inset_axes(((slot + 0.03) / THUMBNAILS, 0.17, 0.94 / THUMBNAILS, 0.83), xticks=[], yticks=[])
        picture.imshow(pixels)
        picture.set_xlabel(clock(time_s), fontsize=8, labelpad=2)
        shown_s = time_s + CLOCK_SLACK_S  # spans are rounded to a millisecond
        ranks = [rank for rank, span in enumerate(explanation.moments) if span.start_s <= shown_s < span.end_s]
        picture.spines[:].set(visible=bool(ranks), color=ORANGE, linewidth=3 if 0 in ranks else 1.2)


def _draw_signal(axes: Axes, explanation: Explanation) -> None:
    times_s = [time_s for window in explanation.windows for time_s in window.signal.times_s]
    values = [value for window in explanation.windows for value in window.signal.values]
    axes.set_title(
        "Boundary signal" if values else "No boundary signal: the method uses none, or the video is too short"
    )
    axes.plot(times_s, values, color=GREY, linewidth=1 if len(values) < 500 else 0.4)
    if not values:
        axes.set_yticks([])


def _draw_levels(axes: Axes, explanation: Explanation, scores: Literal["before", "after"]) -> None:
    """Draw the segments' scores. Each panel has its own scale, since propagation changes the scores' range."""
    levels = [(row, level) for window in explanation.windows for row, level in enumerate(window.levels)]
    values = np.concatenate([getattr(level, scores) for _, level in levels])
    norm = Normalize(values.min() - 0.002, values.max() + 0.002)
    names = {row: level.name for row, level in levels}
    for row, level in levels:
        axes.pcolormesh(level.edges_s, [row - 0.45, row + 0.45], [getattr(level, scores)], norm=norm, cmap=COLOURS)
    for row in names:
        cuts_s = [edge_s for at, level in levels if at == row for edge_s in level.edges_s[1:-1]]
        if len(cuts_s) <= MOST_CUTS_DRAWN:
            axes.vlines(cuts_s, row - 0.45, row + 0.45, color="white", linewidth=0.6)
    axes.set_yticks(list(names), list(names.values()))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.figure.colorbar(ScalarMappable(norm, COLOURS), axes.inset_axes((1.01, 0, 0.01, 1)), ticks=MaxNLocator(3))


def _draw_consensus(axes: Axes, explanation: Explanation) -> None:
    moments, frames = explanation.consensus, explanation.similarity
    starts_s, ends_s, scores = np.array([(m.start_s, m.end_s, m.score) for m in moments]).T
    width = 1.6 if len(moments) < 500 else 0.7
    edges_s = [*frames.times_s, explanation.duration_s]
    axes.stairs(frames.values, edges_s, baseline=None, color="#b0b0b0", linewidth=width / 2, label="single frames")
    if (starts_s[1:] == ends_s[:-1]).all():
        axes.stairs(scores, [*starts_s, ends_s[-1]], baseline=None, color=BLUE, linewidth=width, label="consensus")
    else:
        axes.hlines(scores, starts_s, ends_s, color=BLUE, linewidth=width, label="segments, with no consensus")
    for rank, span in enumerate(explanation.moments):
        axes.axvspan(span.start_s, span.end_s, color=ORANGE, alpha=0.1 if rank else 0.25, linewidth=0, zorder=0)
    axes.set_title("Consensus of the levels, whose highest values make the video's score")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderpad=0, borderaxespad=0.4)


def _draw_spans(axes: Axes, explanation: Explanation) -> None:
    axes.set_title("Chosen spans, best first")
    for rank, span in enumerate(explanation.moments):
        alpha, length_s = 0.5 if rank else 1, span.end_s - span.start_s
        axes.barh(rank, length_s, 0.7, span.start_s, color=ORANGE, edgecolor=ORANGE, alpha=alpha)
        text = f" {clock(span.start_s)} to {clock(span.end_s)}, score {span.score:.3f} "
        room_after = span.end_s < 0.78 * explanation.duration_s
        room_before = span.start_s > 0.22 * explanation.duration_s
        at_s, side = (span.end_s, "left") if room_after else (span.start_s, "right" if room_before else "left")
        axes.text(at_s, rank, text, ha=side, va="center", fontsize=8)
    count = len(explanation.moments)
    axes.set_yticks(range(count), [str(rank + 1) for rank in range(count)])
    axes.set_ylim(max(count, 1) - 0.5, -0.5)


def _mark_time(axes: Axes, explanation: Explanation) -> None:
    duration_s, windows = explanation.duration_s, len(explanation.windows)
    step_s = next((step for step in TICKS_S if duration_s / step <= 14), 3600 * np.ceil(duration_s / 3600 / 14))
    axes.set_xlim(0, duration_s)
    axes.xaxis.set_major_locator(MultipleLocator(step_s))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds, tenths=step_s < 1)))
    axes.set_xlabel("time" + (f"; dotted lines part the {windows} windows, each with its own graph" * (windows > 1)))
