import json
import os
import subprocess
import sys


def test_warm_up_and_self_check_reach_every_kernel_for_hopper(pytestconfig):
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run(
        [sys.executable, "-m", "tests.kernels.gpu.compile_for_hopper"],
        env=environment,
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = json.loads(done.stdout)
    assert set(kernels["warmed"]) == {
        *("_add_products", "_keep_largest", "_make_keys", "_unpack"),
        *("_add_rows", "_add_up_rows", "_bar_cells", "_key_cells", "_find_changes", "_write_rows"),
    }
    assert kernels["all"] == kernels["warmed"] == kernels["checked"]
