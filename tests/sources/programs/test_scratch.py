import subprocess
import sys
import tempfile

from poolwarden.sources.programs.scratch import scratch_folder

KILLED = """
import os, signal
from poolwarden.sources.programs.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "key").write_text("secret")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_process_leaves_its_folder_only_until_the_next_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as in_use:
        subprocess.run([sys.executable, "-c", KILLED], env={"TMPDIR": str(tmp_path)}, check=False)
        assert len(list(tmp_path.glob("*/key"))) == 1

        with scratch_folder() as later:
            assert set(tmp_path.iterdir()) == {in_use, later}
    assert list(tmp_path.iterdir()) == []
