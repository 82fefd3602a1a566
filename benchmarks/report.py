"""Print a benchmark's results, and write them into the docs.

The docs mark each table, and each of the README's headline rows, with `<!-- NAME -->` before it and `<!-- /NAME -->`
after it. What lies between the marks is replaced, and nothing else.
"""

from measure import HERE, heading, line, machine, machine_and_torch, row, shown

PAGES = [HERE.parent / name for name in ("README.md", "docs/performance.md", "docs/accuracy.md")]

_writing = True


def print_only():
    """Leave the docs alone from now on. This is for a run whose options change what the docs say is measured."""
    global _writing
    _writing = False


def write(name, text):
    """Put `text` between the marks of that name."""
    if not _writing:
        return
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    for page in PAGES:
        before, _, rest = page.read_text(encoding="utf-8").partition(start)
        _, found, after = rest.partition(end)
        if found:
            page.write_text(before + start + text + end + after, encoding="utf-8")
            return
    raise LookupError(f"no page of the docs has {start} followed by {end}")


class Table:
    """Print rows as they are measured, and write them into the docs if the `with` block ends without an error."""

    def __init__(self, name, *columns):
        self._name, self._columns = name, columns
        self._lines = [line(*columns), "|-" * len(columns) + "|"]

    def __enter__(self):
        heading(*self._columns)
        return self

    def row(self, *cells):
        row(*cells)
        if len(cells) != len(self._columns):
            raise ValueError(f"{self._name} has {len(self._columns)} columns, but a row has {len(cells)} cells")
        self._lines.append(line(*cells))

    def __exit__(self, error_type, *_):
        if error_type is None:
            write(self._name, "\n\n{}\n\nMeasured on {}.\n".format("\n".join(self._lines), machine_and_torch()))


def ratio(peer_s, ours_s):
    return f"{peer_s / ours_s:.3g}x"


def headline(name, job, ours_s, peer, peer_s):
    """Write a row of the README's table of speeds."""
    cells = [job, shown(ours_s), f"{peer}, {shown(peer_s)}", f"**{ratio(peer_s, ours_s)}**", machine()]
    write(name, " | ".join(cells))
