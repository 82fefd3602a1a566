"""Answer queries: encode them, ask each track, and assemble the hits."""
