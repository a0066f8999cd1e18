"""A bar of squares, which reads alike in Slack and in a terminal."""

from collections.abc import Mapping

WIDTH = 16  # with a title before it, this fits a phone


def bar(parts: Mapping[str, int]) -> str:
    """Each character, as often as its share of the whole. A part that is not zero gets at least one."""
    total = sum(parts.values())
    cells = {mark: max(1, round(WIDTH * size / total)) for mark, size in parts.items() if size}
    if cells:
        cells[max(cells, key=parts.__getitem__)] += WIDTH - sum(cells.values())
    return "".join(mark * width for mark, width in cells.items())
