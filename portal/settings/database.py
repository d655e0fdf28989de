from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

from portal import environment as env
from portal.settings.site import DATA_DIR

_database: dict[str, Any]
if _database_url := env.text("DATABASE_URL"):
    if not _database_url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL must start with postgres://. Unset it for SQLite.")
    try:
        _database = environ.Env.db_url_config(_database_url)
    except ValueError:
        _database = {}
    # After a bare slash in a password, the rest of it would pass for the name, and be shown.
    if not _database.get("NAME") or "@" in _database["NAME"]:
        raise ImproperlyConfigured(
            "DATABASE_URL must look like postgres://user:password@host:5432/name, with the user "
            "and password percent-encoded."
        )
    _database["OPTIONS"] = {"connect_timeout": 5} | _database.get("OPTIONS", {})
    _database |= {"ENGINE": "portal.postgres", "CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True}
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "poolwarden.sqlite3",
        "OPTIONS": {
            # Without IMMEDIATE, a transaction that reads and then writes fails instead of waiting.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA secure_delete=ON",
        },
    }
DATABASES = {"default": _database}
IDLE_TRANSACTION_SECONDS = 40
