"""How two answers to a query differ."""

from collections import Counter
from typing import Any

Rows = list[tuple[Any, ...]]
SHOWN_ROWS = 5


def difference(actual: Rows, expected: Rows, is_ordered: bool) -> str:
    """Numbers are compared by value, since the types of sums differ on purpose."""
    missing, extra = Counter(expected) - Counter(actual), Counter(actual) - Counter(expected)
    if missing or extra:
        lines = [f"viewstream gave {len(actual)} rows, and PostgreSQL {len(expected)}"]
        lines += [f"  missing: {row}" for row in list(missing.elements())[:SHOWN_ROWS]]
        lines += [f"  extra:   {row}" for row in list(extra.elements())[:SHOWN_ROWS]]
        return "\n".join(lines)
    if is_ordered and actual != expected:
        pairs = enumerate(zip(actual, expected, strict=True))
        lines = [f"  row {place} is {ours}, not {theirs}" for place, (ours, theirs) in pairs if ours != theirs]
        return "\n".join(["the order differs", *lines[:SHOWN_ROWS]])
    return ""
