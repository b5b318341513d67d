"""A pytest plugin that keeps the pretend devices for the whole run, collection included."""

import os

from tests.pretend_cuda import pretend_cuda

os.environ["TRITON_INTERPRET"] = "1"


def pytest_configure(config):
    devices = pretend_cuda()
    devices.__enter__()
    config.add_cleanup(lambda: devices.__exit__(None, None, None))
