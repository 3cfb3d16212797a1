import os

import pytest

os.environ.update(DO_NOT_TRACK="1", LANGSMITH_TRACING="false")


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
