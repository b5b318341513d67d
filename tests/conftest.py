import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

if not torch.cuda.is_available():
    os.environ.setdefault("TRITON_INTERPRET", "1")  # read when the kernels are defined

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public rating data."""
    folder = os.environ.get("GPUCF_TEST_DATA")
    if not folder:
        pytest.skip("set GPUCF_TEST_DATA to a folder of public rating data to run this test")
    return Path(folder)
