# Each target does its own set-up; see scripts/set-up.sh.

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test

# `make demo FILE=ratings.csv` uses your ratings in place of generated ones.
demo:
	@scripts/set-up.sh
	@.venv/bin/gpucf demo $${FILE:+"$$FILE"}

test:
	@scripts/set-up.sh dev
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	.venv/bin/pytest
