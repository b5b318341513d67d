# Each target does its own set-up; see scripts/set-up.sh.

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test bench gpu gpu-quick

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
	OMP_WAIT_POLICY=passive .venv/bin/pytest --numprocesses 2 --dist loadfile

# `make bench ARGS="--suites bulk --shapes movies-1m"` runs a part.
bench:
	@scripts/set-up.sh dev,bench
	.venv/bin/python -m benchmarks $(ARGS)

# Test and time the GPU path. The tests use CUDA wherever there is a device.
gpu:
	@scripts/set-up.sh dev,bench
	.venv/bin/python -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU")'
	.venv/bin/pytest tests/kernels tests/cuda tests/engine tests/client
	.venv/bin/python -m benchmarks --device cuda $(ARGS)
	.venv/bin/python -m benchmarks --device cuda --memory-gb 4 --suites bulk --shapes movies-25m --output benchmark-results/4gb

# The part of that which says the most, with no network and within ten minutes.
gpu-quick:
	@scripts/gpu-quick.sh
