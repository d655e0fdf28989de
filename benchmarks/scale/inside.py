"""The benchmark's steps that need Django. Each database gets a process of its own for them."""

import json
import sys
from pathlib import Path

import django

from benchmarks.scale.clusters import Size


def main(step: str, *arguments: str) -> None:
    import portal.celery  # noqa: F401

    django.setup()
    if step == "seed":
        from benchmarks.scale.seed import seed

        seed(Size.of(int(arguments[0])), Path(arguments[1]))
    else:
        from benchmarks.scale.visitors import describe

        json.dump(describe(), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
