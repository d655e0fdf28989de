"""A test that starts from a copy finds what building would have left."""

from functools import partial

import pytest

from apps.reviews.models import Decision
from tests.access.scenario import stored, undone
from tests.support import dumps
from tests.support.speed import copies


@pytest.fixture(autouse=True)
def _lasting(monkeypatch):
    monkeypatch.setattr(copies, "COPY_LASTS_SECONDS", 3600)


def test_a_copy_has_the_same_rows_files_and_objects_and_none_of_the_first_tests_changes(world):
    def build():
        assert world.remote
        return world, world.approve("web", dumps.ONE)

    with undone():
        _, built = world.copies.built_or_copied("approved", build, world)
        rows, head = stored(), world.remote.head("main")
        built.subject = "changed"
        world.remote.commit({"notes.txt": "Changed."})
        del world.remote

    owner, decision = world.copies.built_or_copied("approved", None, world)
    assert (stored(), world.remote.head("main")) == (rows, head)
    assert owner is world
    assert (decision, decision.subject) == (Decision.objects.get(), "web")


def test_it_is_built_again_after_another_write_or_once_it_is_old(world, monkeypatch):
    builds = []
    start = partial(world.copies.built_or_copied, "counted", lambda: builds.append(1), world)
    start()
    start()
    assert len(builds) == 1
    world.add_person("newcomer", ["shop"])
    start()
    assert len(builds) == 2
    monkeypatch.setattr(copies, "COPY_LASTS_SECONDS", 0)
    start()
    assert len(builds) == 3
