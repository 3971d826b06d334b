import pytest

from clientagent import create_agent
from tests.mcp.servers import reference_over_http, sdk_over_http


@pytest.fixture(scope="package")
def sdk_url():
    with sdk_over_http() as url:
        yield url


@pytest.fixture(scope="package")
def reference_url():
    with reference_over_http("streamableHttp") as url:
        yield url


@pytest.fixture
def agent_for():
    """Makes agents whose server "s" has the given entry, and closes them."""
    agents = []

    def make(entry, profile=None, **options):
        agents.append(agent := create_agent(profile, **{"storage_type": "memory"} | options))
        agent.save_mcp_server("s", {"url": entry} if isinstance(entry, str) else entry)
        return agent

    yield make
    for agent in agents:
        agent.close()
