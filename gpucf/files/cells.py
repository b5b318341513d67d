"""What a cell of text looks like. These judge samples; whole columns are parsed elsewhere."""

import re
from collections.abc import Callable, Sequence

from gpucf.data.rows import VALUE_WORDS

# The ways to leave a cell empty, in lower case.
BLANKS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_SMALL = re.compile(r"-?(\d|10)([.,]\d+)?")
_FRACTION = re.compile(r"-?\d+\.\d*[1-9]0*")
_DATE = re.compile(
    r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|(\d\d?[- ][A-Z][a-z]{2,8}[- ]|[A-Z][a-z]{2,8} \d\d?, )\d{4}"
)
# Seconds since 1970 or finer, or a day as 20240131. No rating or play count is always so large.
_EPOCH = re.compile(r"[1-9]\d{8,}(\.\d*)?|(19|20)\d\d[01]\d[0-3]\d|\d\.\d+e\+?(0?[89]|1\d)", re.I)
_EVENT = re.compile(
    r"(page|add|addto)?(view|click|pv|buy|purchase|order|transaction|cart|play|watch|listen|fav"
    r"|favou?rite|bookmark|star|follow|share|comment|download|skip|return|like|dislike)(e?d)?"
)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_small(cell: str) -> bool:
    """A number that would fit the usual scales of ratings."""
    return _SMALL.fullmatch(cell) is not None


def is_fraction(cell: str) -> bool:
    return _FRACTION.fullmatch(cell) is not None


def is_value_word(cell: str) -> bool:
    return cell.strip().lower() in VALUE_WORDS


def is_value(cell: str) -> bool:
    return is_number(cell) or is_value_word(cell)


def is_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def is_time(cell: str) -> bool:
    return bool(_EPOCH.fullmatch(cell)) or is_date(cell)


def is_event(cell: str) -> bool:
    """One of the usual names of events, for columns that have no telling name."""
    return _EVENT.fullmatch(re.sub(r"[-_ ]", "", cell.lower())) is not None


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether over half of the filled cells pass, so that a few bad rows change nothing."""
    filled = [cell for cell in cells if cell]
    return 2 * len(list(filter(test, filled))) > len(filled)
