import json

import pytest

from agentsim import Simulator
from agentsim.demos import support_agent
from tests.panel.remote import Remote, merge


@pytest.fixture
def connect():
    """Gives a panel on an agent or a cell. At the end, its patches must add up to its screen."""
    remotes = []

    def connect(subject, **options):
        cell = subject if hasattr(subject, "_scope") else Simulator(subject, **options).cell()
        remotes.append(Remote(cell))
        return remotes[-1]

    yield connect
    for remote in remotes:
        remote.ask("stop")
        message, _ = remote.reply(remote.start("catch_up", version=-1))
        remote.link.close()
        if message["version"] == remote.version:
            assert merge({}, message["screen"]) == remote.screen
        assert all(text.isascii() and json.loads(text) for text in remote.received)
    for remote in remotes:
        remote.cell.close()


@pytest.fixture
def shop(connect):
    """The demo, asked about the order whose carrier is down."""
    remote = connect(support_agent())
    remote.ask("say", text="Where is my order A17?")
    return remote
