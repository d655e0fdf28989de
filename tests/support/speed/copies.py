"""Set-up takes thousands of queries, so neighbouring tests start from a copy of what it left.

Models are imported late, because Django is set up after plugins are loaded.
"""

import copy
import shutil
import time
from dataclasses import dataclass
from functools import partial, wraps
from itertools import takewhile
from pathlib import Path

from django.apps import apps
from django.db import connection

# Its timestamps are then no older than a slow machine would make them.
COPY_LASTS_SECONDS = 30


def copied(fixture):
    """For a fixture that only changes the database, the world and the files in its folder.

    Anything else, such as a patch, a server or a sent mail, would reach the first test alone.
    It must take `world` or `bare_world`, and return rather than yield.
    """

    @wraps(fixture)
    def built_or_copied(**fixtures):
        world = fixtures.get("world") or fixtures["bare_world"]
        return world.copies.built_or_copied(fixture.__name__, partial(fixture, **fixtures), world)

    return built_or_copied


@dataclass
class Copy:
    made_at: float
    removed_rows: dict
    added_rows: dict
    files: Path
    world: object
    objects: tuple  # The world's attributes, and what the fixture returned.


class Copies:
    def __init__(self, new_folder):
        self.new_folder = new_folder
        self.folder = new_folder()  # The same for each test, since rows name repositories in it.
        self.kept = {}

    def start(self, test):
        self.test = test
        shutil.rmtree(self.folder)
        self.folder.mkdir()

    def built_or_copied(self, name, build, world=None):
        key = self._key(name)
        kept = self.kept.get(key)
        if kept and time.monotonic() - kept.made_at < COPY_LASTS_SECONDS:
            return self._restore(kept, world)
        started, before = time.monotonic(), _read_rows()
        value, after = build(), _read_rows()
        attributes = vars(world) if world else {}
        self.kept[key] = Copy(
            made_at=started,
            removed_rows=_rows_only_in(before, after),
            added_rows=_rows_only_in(after, before),
            files=shutil.copytree(self.folder, self.new_folder(), dirs_exist_ok=True),
            world=world,
            objects=copy.deepcopy((attributes, value), {id(self): self, id(world): world}),
        )
        return value

    def _key(self, name):
        """Earlier fixtures may have changed settings, and the history names all that they wrote."""
        from apps.audit.services import head

        test = self.test
        names = [*takewhile(lambda it: it != name, test.fixturenames), name]
        # Another module, or another folder's conftest.py, may mean something else by a name.
        is_local = any(hasattr(test.module, it) for it in names)
        params = test.callspec.params if hasattr(test, "callspec") else {}
        fixtures = [(it, repr(params.get(it))) for it in names]
        return test.path if is_local else test.path.parent, head().hash, *fixtures

    def _restore(self, kept, world):
        from apps.fleet.models import Cluster
        from apps.fleet.selectors import view_of

        _write_rows(kept.removed_rows, kept.added_rows)
        if any(kept.files.iterdir()):
            shutil.rmtree(self.folder)
            shutil.copytree(kept.files, self.folder)
        attributes, value = copy.deepcopy(kept.objects, {id(self): self, id(kept.world): world})
        if world:
            vars(world).update(attributes)
            for cluster in Cluster.objects.all():
                view_of(cluster)  # As an import leaves it cached, which counts of queries rely on.
        return value


def _read_rows():
    """By model, and then by primary key."""
    tables = {}
    with connection.cursor() as cursor:
        for model in apps.get_models(include_auto_created=True):
            if model._meta.app_config.name.startswith("apps."):
                columns = _columns(model)
                key = f'"{model._meta.pk.column}"'
                cursor.execute(f'SELECT {key}, {", ".join(columns)} FROM "{model._meta.db_table}"')
                tables[model] = {pk: row for pk, *row in cursor.fetchall()}
    return tables


def _rows_only_in(tables, others):
    found = {
        model: {pk: row for pk, row in rows.items() if others[model].get(pk) != row}
        for model, rows in tables.items()
    }
    return {model: rows for model, rows in found.items() if rows}


def _write_rows(removed, added):
    with connection.cursor() as cursor:
        for model, rows in removed.items():
            delete = f'DELETE FROM "{model._meta.db_table}" WHERE "{model._meta.pk.column}" = %s'
            cursor.executemany(delete, [[pk] for pk in rows])
        for model, rows in added.items():
            columns = _columns(model)
            names, places = ", ".join(columns), ", ".join(["%s"] * len(columns))
            insert = f'INSERT INTO "{model._meta.db_table}" ({names}) VALUES ({places})'
            cursor.executemany(insert, list(rows.values()))


def _columns(model):
    return [f'"{it.column}"' for it in model._meta.concrete_fields if not it.generated]
