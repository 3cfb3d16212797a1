import pytest

from agentsim import MCPToolset
from tests.toolsets.rig import Rig


@pytest.fixture
def servers():
    pytest.importorskip("mcp")
    rig = Rig()
    yield rig
    rig.stop()


@pytest.fixture
def stdio(servers):
    servers.toolset = servers.stdio()
    return servers


@pytest.fixture
def http(servers):
    servers.toolset = MCPToolset(servers.start_http())
    return servers
