import pytest

from tests.repositories.forge_servers import TOKEN, GitHubServer, GitLabServer, serving


@pytest.fixture
def loopback(settings):
    settings.PRIVATE_HOSTS = ["127.0.0.1"]


@pytest.fixture(params=[GitHubServer, GitLabServer], ids=["github", "gitlab"])
def forge(request, world, connected, loopback):
    """The world's repository, behind each forge's API."""
    with serving(request.param(connected)) as server:
        world.connect(url=server.clone_url, forge=server.forge, token=TOKEN)
        yield server
