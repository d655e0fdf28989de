"""What the commands that use the database share."""

import argparse
import logging
import os
import sys
from collections.abc import Callable

import django
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connections

from apps.common import disk
from apps.common.errors import Refused
from portal import environment, logs
from portal.cli.collector import few_collections
from portal.supervisor import HOST, CannotRun, free_port

CUT_SHORT = 130  # What a shell reports after Ctrl-C.


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8000, help="on 127.0.0.1 (default 8000)")


def positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above zero")
    return int(text)


def claim_port(asked: int) -> int:
    port = free_port(asked)
    if not environment.text("POOLWARDEN_URL"):
        os.environ["POOLWARDEN_URL"] = f"http://{HOST}:{port}"
    return port


def start_django() -> None:
    """Models and services can be imported only after this, or after `start_separately`."""
    load_django()
    from portal import schema

    if settings.SEPARATE_PROCESSES:
        require_migrations()
    elif not schema.is_migrated():
        call_command("migrate", interactive=False, verbosity=0)


def start_separately() -> None:
    """For one part of the portal, whose other parts may be on other machines."""
    os.environ[environment.SEPARATE] = "true"
    load_django()
    logging.captureWarnings(True)


def require_migrations() -> None:
    from portal import schema

    if not schema.is_migrated():
        raise CannotRun("The database lacks this release's migrations. Run `poolwarden migrate`.")
    connections.close_all()  # A forked child must not inherit one.


def reporting_errors(work: Callable[[], None], *, interrupted: int = 0) -> int:
    """The exit status. Ctrl-C is how a server ends, so by default that is no failure."""
    try:
        work()
    except KeyboardInterrupt:
        return interrupted
    except ImproperlyConfigured as error:
        return _refuse(str(error))  # It holds no secret, and its examples would be taken for one.
    except (CannotRun, Refused) as error:
        return _refuse(logs.without_credentials(str(error)))
    except (DatabaseError, OSError) as error:
        if disk.caused(error):
            return _refuse(disk.FULL)
        if isinstance(error, OSError):
            raise
        return _refuse(logs.without_credentials(f"the database cannot be used: {error}"))
    return 0


def server(work: Callable[[argparse.Namespace], None]) -> Callable[[argparse.Namespace], int]:
    """Makes a command's `run` report its errors and return its exit status."""
    return lambda options: reporting_errors(lambda: work(options))


def load_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "portal.settings"
    with few_collections():
        import portal.celery  # noqa: F401

        django.setup()
    from apps.audit.signing import signing_key

    signing_key()  # Otherwise a bad one would show only at the first checkpoint.


def _refuse(message: str) -> int:
    print("poolwarden:", *message.split(), file=sys.stderr)
    return 2
