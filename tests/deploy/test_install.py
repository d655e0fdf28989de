"""The package, installed away from the checkout. Dependencies are linked, never fetched."""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path
from zipfile import ZipFile

import httpx
from packaging.requirements import Requirement

from portal.demo.seed import create_repository
from tests import ROOT
from tests.programs import program
from tests.support.running import Portal

DEVELOPMENT = sysconfig.get_path("purelib")
MARK = "only-in-the-installed-copy"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_address(folder):
    return f"git+{create_repository(ROOT, folder / 'source.git').as_uri()}"


def install(source, folder):
    """Its site-packages, with what the package asks for and no development tool."""
    venv.create(folder, symlinks=True)
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(
        *(folder / "bin/python", "-m", "pip", "--isolated", "install", "--ignore-installed"),
        *(*offline, source),
        env={"PATH": os.environ["PATH"], "PYTHONPATH": DEVELOPMENT, "TMPDIR": str(folder)},
        cwd=folder,
    )
    (packages,) = folder.glob("lib/*/site-packages")
    (installed,) = metadata.distributions(path=[str(packages)])
    files = (file for it in dependencies(installed, {""}, set()) for file in it.files)
    for name in {file.parts[0] for file in files} - {"..", "__pycache__"}:
        (packages / name).symlink_to(Path(DEVELOPMENT, name))
    return packages


def dependencies(distribution, extras, seen):
    for needed in map(Requirement, distribution.requires or ()):
        applies = not needed.marker or any(needed.marker.evaluate({"extra": it}) for it in extras)
        if applies and needed not in seen:
            seen.add(needed)
            yield (found := metadata.distribution(needed.name))
            yield from dependencies(found, {"", *needed.extras}, seen)


def files_in(folder):
    found = (it for it in folder.rglob("*") if it.is_file() and "__pycache__" not in it.parts)
    return {it.relative_to(folder) for it in found}


def test_a_git_address_installs_what_the_wheel_holds(tmp_path):
    program("git")
    packages = install(git_address(tmp_path), tmp_path / "venv")
    with ZipFile(wheel(tmp_path)) as archive:
        # The installer adds its own files to the record.
        held = [name for name in archive.namelist() if not name.endswith("/RECORD")]
        assert [it for it in held if (packages / it).read_bytes() != archive.read(it)] == []
    assert "portal/templates/base.html" in held
    assert (tmp_path / "venv/bin/poolwarden").exists()


def test_an_installed_copy_runs_the_demo_from_another_folder(tmp_path):
    git = Path(program("git"))
    packages = install(wheel(tmp_path), tmp_path / "venv")
    for folder in ("portal/static", "portal/demo"):
        assert files_in(packages / folder) == files_in(ROOT / folder)
    assert files_in(packages / "portal/templates") == files_in(ROOT / "templates")
    base = packages / "portal/templates/base.html"
    base.write_text(base.read_text().replace("</body>", f"{MARK}</body>"))
    (packages / "portal/static/poolwarden/theme.css").write_text(f"/* {MARK} */")
    # Somebody's own project, whose modules have the same names as ours and our dependencies'.
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for name in ("apps", "portal", "poolwarden", "celery", "gunicorn", "django", "yaml"):
        (elsewhere / f"{name}.py").write_text("raise SystemExit('Imported from the folder.')")

    portal = Portal(tmp_path)
    portal.program, portal.folder = [tmp_path / "venv/bin/poolwarden"], elsewhere
    portal.environment = {"PATH": str(git.parent), "TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    with (
        portal.running("demo", from_nothing=True),
        httpx.Client(base_url=portal.url, trust_env=False) as browser,
    ):
        browser.timeout, browser.follow_redirects = 60, True
        browser.get("/accounts/login/")
        form = {
            "username": "platform",
            "password": re.search(r"the password (\w+)", portal.output)[1],
            "csrfmiddlewaretoken": browser.cookies["csrftoken"],
        }
        browser.post("/accounts/login/", data=form).raise_for_status()
        # The worker imported these pools.
        page = browser.get("/clusters/prod-eu/").text
        assert "vision-gpu" in page
        assert MARK in page
        assets = re.findall(r'"(/static/[^"]+)"', page + browser.get("/api/docs/").text)
        assert {browser.get(it).status_code for it in assets} == {200}
        assert MARK in browser.get("/static/poolwarden/theme.css").text
    assert portal.process.returncode == 0
    assert "Traceback" not in portal.output
    assert not list(tmp_path.glob("poolwarden-demo-*"))
