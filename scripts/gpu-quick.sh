#!/bin/sh
# Test and time the GPU path within ten minutes, the most informative runs first. It installs
# nothing: it uses $PYTHON, or .venv, or python3. A run that fails does not stop the later ones.
set -u
cd "$(dirname "$0")/.."
[ -x .venv/bin/python ] && python=.venv/bin/python || python=python3
python=${PYTHON:-$python}
export PYTHONPATH="$PWD:$PWD/workers${PYTHONPATH:+:$PYTHONPATH}" PYTHONUNBUFFERED=1
deadline=$(($(date +%s) + 570))
summary= status=0

# run SECONDS ARGUMENTS...: Python, for at most that long.
run() {
    started=$(date +%s) most=$1
    shift
    [ $((deadline - started)) -lt "$most" ] && most=$((deadline - started))
    outcome="no time left"
    if [ "$most" -gt 0 ]; then
        echo "== $*"
        timeout --kill-after 5 "$most" "$python" "$@"
        case $? in
        0) outcome=passed ;;
        124 | 137) outcome="stopped at its limit" ;;
        *) outcome=FAILED ;;
        esac
    fi
    [ "$outcome" = passed ] || status=1
    summary="$summary$outcome, $(($(date +%s) - started)) s: $*
"
}

"$python" -c 'import sys, torch; torch.cuda.is_available() or sys.exit("torch sees no GPU")' || exit 1
run 150 -m gpucf doctor --device cuda:0
run 120 -m benchmarks.targets movies-25m
run 90 -m benchmarks.targets shop-10m
run 90 -m pytest -q --tb=short tests/kernels/gpu tests/kernels/test_backends.py \
    tests/kernels/test_transfer.py -k "not cpu- and not hopper"
run 90 -m pytest -q --tb=short tests/cuda/test_like_the_cpu.py
run 90 -m benchmarks.targets movies-25m --memory-gb 4
run 180 -m pytest -q --tb=short tests/engine -k "not numba"
printf '\n%s' "$summary"
exit $status
