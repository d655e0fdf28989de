"""An index for the history's search, on PostgreSQL alone. Search works without it, slowly."""

import logging

from django.apps.registry import Apps
from django.db import NotSupportedError, OperationalError, ProgrammingError, migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

logger = logging.getLogger(__name__)

WORDS = " || ' ' || ".join(("summary", "reason", "actor", "cluster", "pool", "workload"))
EXTENSION = "CREATE EXTENSION IF NOT EXISTS pg_trgm"
# Concurrently, so that people can sign during an upgrade. With no list of pending entries, or some
# signature would pay for merging it.
INDEX = (
    "CREATE INDEX CONCURRENTLY event_by_words ON audit_event "
    f"USING gin (upper({WORDS}) {{prefix}}gin_trgm_ops) WITH (fastupdate = off)"
)
SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'"


def create_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor != "postgresql":
        return
    with editor.connection.cursor() as cursor:
        try:
            cursor.execute(EXTENSION)
        except (NotSupportedError, OperationalError, ProgrammingError) as error:
            if not editor.connection.is_usable():
                raise
            logger.warning(
                "Searching the history will be slow until an administrator runs: %s; %s; (%s)",
                *(EXTENSION, INDEX.format(prefix=""), error),
            )
            return
        cursor.execute(SCHEMA)
        (schema,) = cursor.fetchone()
        drop_index(apps, editor)  # A build that was cut short leaves one that cannot be used.
        cursor.execute(INDEX.format(prefix=f"{schema}."))
        cursor.execute("ANALYZE audit_event")


def drop_index(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    editor.execute("DROP INDEX IF EXISTS event_by_words")


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("audit", "0005_filter_indexes")]
    operations = [migrations.RunPython(create_index, drop_index)]
