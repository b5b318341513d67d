"""What a cell of text looks like. These judge samples; whole columns are parsed elsewhere."""

import re
from collections.abc import Callable, Sequence

from gpucf.validation import VALUE_WORDS

Test = Callable[[str], bool]

# The ways to leave a cell empty, in lower case.
BLANKS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n")

_NUMBER = r"[-+\u2212]?[.,]?\d[\d.,]*(e[-+]?\d+)?"
_DATE = (
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|(\d\d?[- ](?-i:[A-Z])[a-z]{2,8}[- ]|(?-i:[A-Z])[a-z]{2,8} \d\d?, )\d{4}).*"
)
# Seconds since 1970 or finer, or a day as 20240131. No rating or play count is always so large.
_EPOCH = r"[1-9]\d{8,}(\.\d*)?|(19|20)\d\d[01]\d[0-3]\d|\d\.\d+e\+?(0?[89]|1\d)"


def _like(*patterns: str) -> Test:
    pattern = re.compile("|".join(patterns), re.IGNORECASE)
    return lambda cell: pattern.fullmatch(cell) is not None


is_number = _like(_NUMBER)
is_small = _like(r"-?(\d|10)([.,]\d+)?")  # it would fit the usual scales of ratings
is_fraction = _like(r"-?\d+\.\d*[1-9]0*")
is_truth = _like("true", "false")
is_value_word = _like(*VALUE_WORDS)
is_value = _like(_NUMBER, *VALUE_WORDS)
is_date = _like(_DATE)
is_time = _like(_DATE, _EPOCH)
is_clock = _like(r"\d\d?:\d\d([:.+\-Z\d]| ?[AP]M| UTC)*")
is_event = _like(
    r"(page|add|add[-_ ]?to)?[-_ ]?(view|click|pv|buy|purchase|order|transaction|cart|play|watch"
    r"|listen|fav|favou?rite|bookmark|star|follow|share|comment|download|skip|return|like|dislike)"
    r"(e?d)?"
)


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    """Whether over half of the filled cells pass, so that a few bad rows change nothing."""
    filled = [cell for cell in cells if cell]
    return 2 * len(list(filter(test, filled))) > len(filled)
