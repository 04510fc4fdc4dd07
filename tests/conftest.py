import os

import pytest
from hypothesis import settings

from corpora.loaders import CORPORA_DIRECTORY

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # PyTorch's spinning threads crawl beside another test process
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    if not CORPORA_DIRECTORY.is_dir():
        pytest.skip("the corpora are not beside the checkout; set ROLECALL_CORPORA to their directory")
    return CORPORA_DIRECTORY


@pytest.fixture(scope="session")
def recognizer(transcriber):
    return transcriber.recognizer


@pytest.fixture(scope="session")
def transcriber():
    from rolecall import Transcriber

    return Transcriber()
