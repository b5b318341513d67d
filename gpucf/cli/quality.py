"""How good the answers are, and how to make them better: `evaluate` and `tune`."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from gpucf.cli.options import AsJson, Changes, Compute, Reader, option
from gpucf.cli.reading import ratings_in
from gpucf.cli.terminal import note, print_json, progress, say, table
from gpucf.errors import InvalidInput

if TYPE_CHECKING:
    from gpucf.evaluation import Evaluation, Trial, Tuning

RatingsPath = Annotated[str, typer.Argument(metavar="FILE", help="Ratings; - is standard input.")]
_PANEL = "Judging"


@dataclass(frozen=True)
class Judging:
    split: Annotated[
        Literal["auto", "rolling", "time", "last", "random", "user"],
        option(
            "Hold out what follows each of many cuts or one, each user's last item, any pairs, or "
            "some of each user's. auto is rolling where there are times, and else random.",
            panel=_PANEL,
        ),
    ] = "auto"
    test_share: Annotated[float, option("How much to hold out.", panel=_PANEL)] = 0.2
    seed: Annotated[int, option("For the split.", panel=_PANEL)] = 0
    n: Annotated[int, option("The length of each list.", "-n", "--n", panel=_PANEL)] = 10
    relevant: Annotated[
        float | None,
        option(
            "The lowest rating that is a hit; by default the top 30% of the scale.",
            metavar="RATING",
            panel=_PANEL,
        ),
    ] = None


def evaluate(
    path: RatingsPath,
    judging: Judging,
    changes: Changes,
    compute: Compute,
    reader: Reader,
    test: Annotated[
        str | None,
        option("Judge on this file, instead of splitting.", metavar="FILE", panel=_PANEL),
    ] = None,
    cuts: Annotated[int, option("How many, for a rolling split.", panel=_PANEL)] = 20,
    repeats: Annotated[
        bool, option("Count items that a user already had.", "--repeats", panel=_PANEL)
    ] = False,
    sample: Annotated[
        int | None, option("Judge at most this many lists, and predictions.", panel=_PANEL)
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure lists and predictions on held-out ratings, beside baselines. Needs no server."""
    if path == test == "-":
        raise InvalidInput("standard input can hold the training or the test ratings, not both")
    settings, ratings = changes.applied_to(), ratings_in(path, reader)
    held = None if test is None else ratings_in(test, reader)
    with progress("evaluating"):
        from gpucf import evaluation

        options = asdict(judging) | asdict(compute)
        options.update(cuts=cuts, repeats=repeats)
        found = evaluation.evaluate(ratings, held, sample=sample, settings=settings, **options)
    print_json(found.to_dict()) if as_json else say(*_report(found))


def tune(
    path: RatingsPath,
    judging: Judging,
    changes: Changes,
    compute: Compute,
    reader: Reader,
    budget: Annotated[float, option("How long to search.", metavar="SECONDS")] = 60.0,
    output: Annotated[
        str, option("Where to write the settings.", "--output", "-o", metavar="FILE")
    ] = "gpucf-settings.json",
    as_json: AsJson = False,
) -> None:
    """Search for the best settings, and write them to a file. Keys given with --set stay fixed."""
    _check_output(Path(output), Path(path))
    settings, ratings = changes.applied_to(), ratings_in(path, reader)
    from gpucf import evaluation

    def show(trial: "Trial") -> None:
        keys = " ".join(f"{key}={value}" for key, value in trial.changes.items()) or "the start"
        score = f"{_metric(trial.group, judging.n)} {trial.score:.4f}"
        note(f"{trial.elapsed_s:5.1f} s  fold {trial.fold + 1}  {score}  {keys}")

    options = asdict(judging) | asdict(compute)
    found = evaluation.tune(ratings, budget_s=budget, progress=show, settings=settings, **options)
    found.save(output)
    if output == "-":
        note(*_outcome(found, judging.n))
    elif as_json:
        print_json(found.to_dict())
    else:
        say(*_outcome(found, judging.n), f"wrote {output}; use it with --settings {output}")


def _check_output(output: Path, ratings: Path) -> None:
    """Before the search, so that no time is lost."""
    if output.is_dir() or not output.parent.is_dir():
        cause = "it is a folder" if output.is_dir() else "there is no such folder"
        raise InvalidInput(f"cannot write {str(output)!r}: {cause}")
    if output.exists() and ratings.exists() and output.samefile(ratings):
        raise InvalidInput("--output names the ratings file, which would be lost")


def _report(found: "Evaluation") -> list[str]:
    hits = (
        "any liked test item"
        if found.relevant is None
        else f"a rating of {found.relevant:g} or more"
    )
    return [
        f"{found.split} split: {found.train_ratings:,} ratings to train on, "
        f"{found.test_ratings:,} to test on",
        f"{found.feedback} feedback; lists judged: {found.users:,}; a hit is {hits}",
        *([f"auto chose: {found.choice.describe()}"] if found.choice else []),
        "",
        *table(*found.table()),
        "",
        found.verdict,
    ]


def _outcome(found: "Tuning", n: int) -> list[str]:
    lines = [f"{len(found.trials)} trials in {found.seconds:.1f} s; on the validation folds:"]
    for group, before in found.before.items():
        after = found.after[group]
        change = f"{before:.4f}, and nothing was clearly better"
        if after != before:
            change = f"{before:.4f} to {after:.4f}"
        lines.append(
            f"  {_metric(group, n)} {change}: {json.dumps(found.settings.chosen()[group])}"
        )
    lines += [f"  {reason}" for reason in found.passed_over.values()]
    if found.untried:
        lines.append(f"a larger --budget would also try: {', '.join(found.untried)}")
    return lines


def _metric(group: str, n: int) -> str:
    return "RMSE" if group == "predict" else f"nDCG@{n}"
