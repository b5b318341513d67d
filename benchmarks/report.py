"""Rows of results as Markdown tables and as a chart."""

from pathlib import Path

from benchmarks.measuring import Row

_HEADERS = {  # by whether a row is a race with peers
    True: "| Data | Work | gpucf | Fastest peer | Speed-up | Over the floor | Error |\n"
    "|---|---|--:|--:|--:|--:|--:|",
    False: "| Measure | gpucf | Beside | Ratio |\n|---|--:|--:|--:|",
}


def amount(value: float, unit: str) -> str:
    if unit == "/s":
        return f"{value:,.0f}/s"
    steps = {"s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")], "B": [(1e9, "GB"), (1e6, "MB"), (1, "B")]}
    size, name = next((step for step in steps[unit] if value >= step[0]), steps[unit][-1])
    return f"{float(f'{value / size:.3g}'):g} {name}"


def fastest_peer(row: Row) -> tuple[str, float]:
    return min(row["peers"].items(), key=lambda peer: peer[1])


def line(row: Row) -> str:
    if "peers" in row:
        peer, peer_s = fastest_peer(row)
        check = (
            f"{row['error']:.0e}"
            if "error" in row
            else "RMSE {rmse:.3f} / {peer_rmse:.3f}".format(**row)
        )
        cells = [
            row["shape"],
            row["work"],
            "≈" * row.get("ours_sampled", False) + amount(row["seconds"], "s"),
            f"{'≈' * row.get('sampled', False)}{amount(peer_s, 's')} ({peer})",
            f"{peer_s / row['seconds']:.1f}x",
            f"{row['seconds'] / row['floor_seconds']:.1f}x" if "floor_seconds" in row else "",
            check,
        ]
    else:
        other, unit = row["other"], row["unit"]
        compared = (
            [f"{amount(other, unit)} ({row['against']})", f"{row['value'] / other:.2g}"]
            if other
            else ["", ""]
        )
        cells = [row["what"], amount(row["value"], unit), *compared]
    return f"| {' | '.join(cells)} |"


def tables(rows: list[Row]) -> str:
    groups = {kind: [line(row) for row in rows if ("peers" in row) == kind] for kind in _HEADERS}
    return "\n\n".join(
        "\n".join([_HEADERS[kind], *lines]) for kind, lines in groups.items() if lines
    )


def chart(rows: list[Row], title: str, path: Path) -> None:
    import matplotlib.pyplot as plt

    races = [row for row in rows if "peers" in row][::-1]
    labels = [f"{row['shape']} {row['work']}".replace("`", "") for row in races]
    speed_ups = [fastest_peer(row)[1] / row["seconds"] for row in races]
    figure, axes = plt.subplots(figsize=(8, 1 + 0.26 * len(races)), layout="constrained")
    axes.bar_label(axes.barh(labels, speed_ups, color="#2563eb"), fmt="%.1fx", padding=3)
    axes.axvline(1, color="#111827", linewidth=1)
    axes.set(title=title, xlabel="times as fast as the fastest peer")
    axes.margins(x=0.1, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
