"""Real parts that a clone may lack. Their tests skip with the reason, except in CI."""

import os
from pathlib import Path

import pytest


def require(available, reason):
    if available:
        return
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def open_data(name):
    """A folder of the open data, such as `eicu-demo`."""
    root = os.environ.get("ICU_RISK_DATA")
    require(root and Path(root, name).exists(), f"needs {name} in the folder ICU_RISK_DATA")
    return Path(root, name)
