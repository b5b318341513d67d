"""Judging settings on data that they have not seen. `auto`, `evaluate` and `tune` all use this."""
