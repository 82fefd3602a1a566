"""Give the figures one look, and save them."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from reelseek.export.result_files import open_output

BLUE, ORANGE, GREY = "#1f5fa8", "#e07b00", "#777777"
DOTS_PER_INCH = 120
STYLE: Any = {
    "text.parse_math": False,  # queries and file names may hold dollar signs
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def new_figure(target: str, width: float, height: float) -> Iterator[Figure]:
    """Give a figure, and save it when the block ends. It needs no display, and ignores the caller's settings."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield (figure := Figure((width, height), DOTS_PER_INCH, layout="constrained"))
        with open_output(target) as file:
            figure.savefig(file, format="png")


def shortened(text: str, limit: int) -> str:
    line = "".join(letter if letter.isprintable() else " " for letter in " ".join(text.split()))
    return line if len(line) <= limit else f"{line[: limit * 2 // 3]}…{line[-(limit // 3) :]}"
