"""A `World` at the points that most tests start from."""

from functools import partial

import pytest

from tests.support.speed.copies import Copies, copied


@pytest.fixture(scope="session")
def world_copies(tmp_path_factory):
    return Copies(partial(tmp_path_factory.mktemp, "world"))


@pytest.fixture
def bare_world(db, request, world_copies):
    """With nothing imported."""
    from tests.support.driver import World  # Django is set up after plugins are loaded.

    world_copies.start(request.node)
    world = world_copies.built_or_copied("bare_world", partial(World, world_copies.folder))
    world.copies = world_copies
    return world


@pytest.fixture
@copied
def world(bare_world):
    bare_world.upload()
    return bare_world


@pytest.fixture
@copied
def connected(world):
    """The cluster's repository."""
    return world.remote


@pytest.fixture
@copied
def all_approved(world):
    """Each pool's decision."""
    return world.approve_everything()
