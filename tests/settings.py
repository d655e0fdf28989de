"""The portal's own settings, with a scratch data folder and cheap password hashing."""

import atexit
import os
import shutil
import tempfile

_folder = tempfile.mkdtemp(prefix="poolwarden-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)
os.environ["POOLWARDEN_DATA_DIR"] = _folder
# Tests never use a server that the developer's shell happens to name.
for _name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
    os.environ.pop(_name, None)
    os.environ.pop(f"{_name}_FILE", None)

from portal.settings import *  # noqa: E402, F403

# Each savepoint's name is a new statement, which would push the costly ones out of SQLite's cache.
DATABASES["default"]["OPTIONS"]["cached_statements"] = 5000  # noqa: F405
ALLOW_LOCAL_REPOSITORIES = True
IDLE_TRANSACTION_SECONDS = 0  # No limit: a test is one transaction, and may wait for a server.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True
