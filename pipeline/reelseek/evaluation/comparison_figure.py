"""Draw a comparison: the discrepancies, and each labelled index's similarities."""

import os

import numpy as np
from matplotlib.axes import Axes

from reelseek.evaluation.comparison import Comparison, Similarities
from reelseek.evaluation.figures import BLUE, GREY, ORANGE, new_figure, shortened


def draw_comparison(comparison: Comparison, target: str) -> None:
    names = [
        f"{tag}: {shortened(os.path.basename(s.index), 24)}" for tag, s in zip("AB", comparison.sides, strict=True)
    ]
    labelled = [(name, s.similarities) for name, s in zip(names, comparison.sides, strict=True) if s.similarities]
    widths = [3.4, *[4.6] * len(labelled)]
    with new_figure(target, max(sum(widths), 6), 3.8) as figure:
        bars, *panels = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        figure.suptitle(f"{' against '.join(names)}\nmodel {shortened(comparison.model or 'unnamed', 60)}", fontsize=11)
        kinds = {"frames": comparison.frames, "segments": comparison.segments, "queries": comparison.queries}
        found = {kind: each.mmd for kind, each in kinds.items() if each}
        bars.bar_label(bars.bar(list(found), list(found.values()), 0.6, color=BLUE), fmt="%.3f")
        bars.set(title="MMD, with a Gaussian kernel", ylim=(0, 1.15 * max([0.1, *found.values()])))
        for axes, (name, similarities) in zip(panels, labelled, strict=True):
            axes.set_title(f"{name} (AUC {similarities.auc:.3f})")
            _draw_similarities(axes, similarities, comparison.bin_edges)


def _draw_similarities(axes: Axes, similarities: Similarities, edges: list[float]) -> None:
    for name, spread, colour in (
        ("non-matching", similarities.non_matching, GREY),
        ("matching", similarities.matching, ORANGE),
    ):
        shares = 100 * np.array(spread.histogram) / spread.count
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.55, label=f"{name}, mean {spread.mean:.3f}")
    axes.set(xlabel="cosine of a query and a video's best frame", ylabel="% of pairs")
    axes.margins(y=0.25)
    axes.legend(loc="upper right")
