"""Tables for notebooks, which call an object's `_repr_html_`."""

from collections.abc import Iterable, Sequence

_MOST_ROWS = 100


def cell_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-3 else f"{value:.2e}"
    if isinstance(value, bool):
        return "yes" if value else ""
    return "" if value is None else str(value)


def html_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Columns that are empty are left out. Ids and titles stay text."""
    from html import escape  # here, since every command imports this module

    listed = list(rows)
    cells = [list(map(cell_text, row)) for row in listed[:_MOST_ROWS]]
    kept = [at for at in range(len(header)) if any(row[at] for row in cells)]

    def line(tag: str, texts: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(texts[at])}</{tag}>' for at in kept)}</tr>"

    if len(listed) > _MOST_ROWS:
        caption += f" (the first {_MOST_ROWS} of {len(listed):,} rows)"
    # Those classes keep MathJax from reading the text between two prices as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"<thead>{line('th', header)}</thead>"
        f"<tbody>{''.join(line('td', row) for row in cells)}</tbody></table>"
    )
