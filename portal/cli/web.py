import argparse
import gc
import logging
import os
import shutil
import socket
import tempfile
from typing import Any

from django.db import connection
from gunicorn import glogging
from gunicorn.app.base import BaseApplication

from portal.cli import online
from portal.supervisor import HOST, CannotRun

logger = logging.getLogger("portal.web")

# By Python's default, the collector often stops a request to walk every cached cluster.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host", default=HOST, help=f"the address to listen on, or :: for all (default {HOST})"
    )
    parser.add_argument("--port", type=int, default=8000, help="(default 8000)")
    parser.add_argument("--processes", type=online.positive, default=2, help="(default 2)")
    parser.add_argument(
        "--threads",
        type=online.positive,
        default=4,
        help="in each process; each holds a database connection (default 4)",
    )


@online.server
def run(options: argparse.Namespace) -> None:
    counts, parent = tempfile.mkdtemp(prefix="poolwarden-metrics-"), os.getpid()
    try:
        # prometheus_client reads this when it is first imported.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
        online.start_separately()
        connection.ensure_connection()
        connection.close()  # A forked child must not inherit it.
        _Server(options, listen(options.host, options.port)).run()
    finally:
        if os.getpid() == parent:  # Gunicorn's children leave through here as well.
            shutil.rmtree(counts, ignore_errors=True)


def listen(host: str, port: int) -> int:
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"  # Every address, on a machine without IPv6.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, OverflowError, ValueError) as error:
        raise CannotRun(f"Cannot listen on {host}, port {port}: {error}") from None
    logger.info("Listening on %s, port %s", host, listener.getsockname()[1])
    return listener.detach()


class _OurLogs(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers.clear()
        self.error_log.propagate = True


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, options: argparse.Namespace, listener: int) -> None:
        self._settings = {
            "bind": f"fd://{listener}",
            "workers": options.processes,
            "threads": options.threads,
            "worker_class": "gthread",
            "preload_app": True,
            # Longer than a load balancer keeps an idle connection, or it reuses one as it closes.
            "keepalive": 75,
            "timeout": 120,
            "graceful_timeout": 25,
            "control_socket_disable": True,
            "logger_class": _OurLogs,
            "loglevel": "warning",
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from django.urls import get_resolver

        from portal.wsgi import application

        get_resolver().url_patterns  # noqa: B018  Imports every view once, before the fork.
        gc.freeze()  # Or each full collection walks all of Django again, inside some request.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        return application
