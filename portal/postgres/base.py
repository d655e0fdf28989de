from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db.backends.postgresql import base
from psycopg.abc import Buffer
from psycopg.adapt import Loader


class _Timestamp(Loader):
    """Django's own parser is written in Python, and takes up to a tenth of a page's time."""

    timezone = UTC  # Django uses a loader only if this is the session's zone.

    def load(self, data: Buffer) -> datetime:
        return datetime.fromisoformat(str(data, "ascii"))


class DatabaseWrapper(base.DatabaseWrapper):
    def get_new_connection(self, conn_params: Any) -> Any:
        connection = super().get_new_connection(conn_params)
        connection.adapters.register_loader("timestamptz", _Timestamp)
        return connection

    def init_connection_state(self) -> None:
        super().init_connection_state()
        # Otherwise a process whose machine vanished would hold its locks for hours.
        self.connection.execute(
            "SELECT set_config('idle_in_transaction_session_timeout', %s, false)",
            [f"{settings.IDLE_TRANSACTION_SECONDS}s"],
        )
