import tempfile

import pytest

from tests.scripts.kit import Project, leftovers
from tests.transport.conftest import nothing_leaves_the_machine, server  # noqa: F401


@pytest.fixture
def project(tmp_path, server, monkeypatch):  # noqa: F811
    """A folder for a script. Whatever a test has closed must have left nothing behind."""
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-stand-in")
    monkeypatch.chdir(tmp_path)
    made = Project(tmp_path, server)
    yield made
    made.close()
    assert leftovers(tmp_path) == []
