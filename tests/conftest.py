import os
import shutil

import pytest
from hypothesis import settings
from sklearn.datasets import load_digits

from briskmap.runtime.threads import using

if not shutil.which("nvidia-smi"):  # Triton reads this when it is first imported
    os.environ.setdefault("TRITON_INTERPRET", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _two_threads():
    with using(2):
        yield


@pytest.fixture(scope="session")
def digits():
    X, labels = load_digits(return_X_y=True)
    X.flags.writeable = False
    return X, labels
