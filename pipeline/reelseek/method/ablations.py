"""Vary a method by changing or switching off each of its parts in turn."""

from dataclasses import replace

from reelseek.method.settings import METHODS, Method

EQUAL_SEGMENTS = 32


def ablations(base: Method) -> dict[str, Method]:
    """Return the variants by label. `base` itself is not among them."""
    variants = {
        f"no hierarchy ({EQUAL_SEGMENTS} equal segments)": replace(
            base, equal_segments=EQUAL_SEGMENTS, frame_level=False
        ),
        "no propagation": replace(base, beta=0),
        "no consensus": replace(base, consensus=False, top=1),
        f"signal: {EQUAL_SEGMENTS} equal segments": replace(base, equal_segments=EQUAL_SEGMENTS),
        "signal: cosine": replace(base, signal="cosine"),
        "signal: novelty": replace(base, signal="novelty"),
        "signal: velocity": replace(base, signal="velocity"),
        "no discount": replace(base, discount=0),
        "no length bonus": replace(base, length_bonus=0),
        "no prefix": replace(base, prefix=None),
        "frame-max, with discount and prefix": replace(
            METHODS["frame-max"], discount=base.discount, prefix=base.prefix
        ),
        "mean-pool": METHODS["mean-pool"],
        "frame-max": METHODS["frame-max"],
    }
    if not (base.discount or base.prefix):
        del variants["frame-max, with discount and prefix"]
    return {label: method for label, method in variants.items() if method != base}
