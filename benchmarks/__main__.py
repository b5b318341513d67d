"""Run the benchmarks, print their tables, and record them with the hardware and versions."""

import argparse
import json
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

from benchmarks import bulk, http_rate, prediction, recompute, report, scale, service, traffic
from benchmarks.measuring import Row, environment, matrix
from gpucf import Recommender

SUITES = (
    "bulk",
    "prediction",
    "service",
    "http",
    "scale",
    "traffic",
    "auto",
    "recompute",
    "growth",
)


def parse() -> argparse.Namespace:
    has_gpu = torch.cuda.is_available()
    shapes = ["movies-25m", "shop-10m", "movies-1m", "dense-25k"]
    shapes += ["gowalla"] * ("GPUCF_TEST_DATA" in os.environ)
    shapes += ["netflix-100m", "music-3m", "libraries-2m"]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--shapes", nargs="+", default=shapes, help="for the bulk suite")
    parser.add_argument("--works", nargs="+", choices=bulk.WORKS, default=bulk.WORKS)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda" if has_gpu else "cpu")
    parser.add_argument("--memory-gb", type=float, help="the scratch budget of the bulk suite")
    parser.add_argument("--whole", action="store_true", help="never time a sample of rows")
    parser.add_argument("--output", type=Path, default=Path("benchmark-results"), help="a folder")
    return parser.parse_args()


def rows_of(suite: str, options: argparse.Namespace) -> Iterator[Row]:
    if suite == "bulk":
        budget = int(options.memory_gb * 1e9) if options.memory_gb else None
        for shape in options.shapes:
            yield from bulk.run(
                shape, options.works, options.device, options.whole, memory_bytes=budget
            )
    elif suite == "http":
        cached, bare, parsed = http_rate.rates()
        yield service.measure("cached top 10 over HTTP", cached, "/s", "bare FastAPI route", bare)
        yield service.measure("the same", cached, "/s", "that route, parsed by FastAPI", parsed)
    else:
        runs = {
            "prediction": prediction.run,
            "service": service.run,
            "scale": scale.run,
            "traffic": traffic.run,
            "auto": scale.blending,
            "recompute": recompute.run,
            "growth": scale.growth,
        }
        yield from runs[suite](options.device)


def main() -> None:
    options, rows, setting = parse(), [], environment()
    warnings.simplefilter("ignore")  # the peers'
    options.output.mkdir(parents=True, exist_ok=True)
    Recommender(matrix("movies-100k"), options.device)._model.backend.warm_up()
    for suite in options.suites:
        for row in rows_of(suite, options):
            print(report.line(row), flush=True)
            rows.append(row)
            record = {"device": options.device, "environment": setting, "rows": rows}
            (options.output / "results.json").write_text(json.dumps(record, indent=1))
    (options.output / "results.md").write_text(report.tables(rows) + "\n")
    if any("peers" in row for row in rows):
        hardware = setting["gpu" if options.device == "cuda" else "cpu"]
        report.chart(rows, hardware, options.output / "speed.png")
    print(f"\n{setting}\nThe tables, chart and record are in {options.output}/")


if __name__ == "__main__":
    main()
