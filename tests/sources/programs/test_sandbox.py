"""A script stands in for the program, to show what it is given and how it is stopped."""

import sys

import pytest

from poolwarden.sources.changes import Unsafe
from poolwarden.sources.files import SourceFile
from poolwarden.sources.programs import sandbox
from poolwarden.sources.repository import Repository


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))

    def run(code, files=None):
        script = tmp_path / "helm"
        script.write_text(f"#!{sys.executable}\nimport json, os, time\n{code}\n")
        script.chmod(0o700)
        subject = SourceFile("Chart.yaml", b"")
        return sandbox.render(Repository({}), "helm", [], files or {}, subject).documents[0].data

    return run


def test_the_program_gets_the_files_and_nothing_else(run, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "secret")
    seen = "[list(os.environ), os.listdir(), open('../tree/a/b').read(), os.getcwd()]"
    code = f"print(json.dumps({seen}))"
    environment, beside, content, folder = run(code, {"a/b": b"text"})
    assert set(environment) <= {"LC_CTYPE"}  # Python adds this one itself.
    assert (beside, content) == ([], "text")
    assert not sandbox.Path(folder).exists()


@pytest.mark.parametrize(
    ("limit", "value", "code", "words"),
    [
        ("SECONDS", 0.2, "time.sleep(30)", "did not finish"),
        pytest.param(
            *("CPU_SECONDS", 1, "while True: pass", "seconds of CPU time"),
            marks=pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has prlimit"),
        ),
        ("OUTPUT_BYTES", 1000, "print('a' * 5000)", "printed more than"),
        ("INPUT_BYTES", 1, "print(1)", "at most"),
    ],
)
def test_each_limit_stops_it(run, monkeypatch, limit, value, code, words):
    monkeypatch.setattr(sandbox, limit, value)
    with pytest.raises(Unsafe, match=words):
        run(code, {"a": b"text"})


@pytest.mark.parametrize("path", ["../a", "/a", "a/../../b", ".git/config", "a\0"])
def test_a_path_that_leaves_the_scratch_folder_is_refused(run, path):
    with pytest.raises(Unsafe, match="not a path inside"):
        run("print(1)", {path: b""})
