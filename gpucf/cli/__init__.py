"""The `gpucf` command. Its modules import heavy libraries only inside the commands.

A command is a plain function. Register it below with `add("Heading in the help", function)`.
"""

from gpucf.cli import (
    demo,
    doctor,
    lists,
    pairs,
    processes,
    quality,
    serve,
    transfer,
    upkeep,
    writes,
)
from gpucf.cli.application import add, app, run_program

__all__ = ["add", "app", "main"]

add("Run the service", demo.demo, processes.up, processes.worker, serve.serve)
add("Look after it", upkeep.status, doctor.doctor, upkeep.recompute, writes.configure)
add("Load and export", transfer.load, transfer.export)
add("Ask", lists.recommend, lists.recommend_for, lists.recommend_again, lists.trending)
add("Ask", lists.similar_users, lists.similar_items)
add("Ask", pairs.predict, pairs.explain, pairs.user_similarity, pairs.item_similarity)
add("Ask", pairs.similar_user_pairs, pairs.similar_item_pairs)
add("Ask", lists.user_ratings, lists.item_ratings)
add("Change", writes.rate, writes.record, writes.increment, writes.unrate)
add("Change", writes.delete_user, writes.delete_item, writes.hide_item, writes.show_item)
add("Measure quality", quality.evaluate, quality.tune)


def main() -> None:
    run_program()
