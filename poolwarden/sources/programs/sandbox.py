"""Run Helm or Kustomize on a scratch copy of some files, with nothing else in reach.

Callers refuse any input that would make the program fetch or execute something. With an empty
environment it then has no credentials, proxy, plugins or other programs to find.
"""

import hashlib
import re
import resource
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from poolwarden.inventory.formats.limits import MIB
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.files import SourceFile, is_safe_path
from poolwarden.sources.programs.scratch import scratch_folder
from poolwarden.sources.repository import Repository

TREE = "../tree"  # Where arguments find the files.
CPU_SECONDS = 30
SECONDS = 180  # By the clock. A busy machine must not turn an edit into a manual step.
INPUT_FILES = 5_000
INPUT_BYTES = 64 * MIB
OUTPUT_BYTES = 32 * MIB
MEMORY_BYTES = 1024 * MIB

_PLACE_OF_ERROR = re.compile(r"[\w./-]+\.(?:ya?ml|tpl|json)(?::\d+)*")


def render(
    repository: Repository,
    program: str,
    arguments: Sequence[str],
    files: Mapping[str, bytes],
    subject: SourceFile,
) -> SourceFile:
    """What the program prints. Any failure is a refusal that names `subject`."""
    if len(files) > INPUT_FILES or sum(map(len, files.values())) > INPUT_BYTES:
        raise subject.refusal(
            f"This is more than the {INPUT_FILES:,} files or {INPUT_BYTES // MIB} MiB that are "
            "rendered at most."
        )
    digest = hashlib.sha256(repr((program, arguments)).encode())
    for path in sorted(files):
        if not is_safe_path(path):
            raise subject.refusal(f"{path!r} is not a path inside the repository.")
        digest.update(f"{path}\0{len(files[path])}\0".encode() + files[path])
    key, printed, renders = digest.hexdigest(), repository.printed, repository.renders
    if key not in renders and key not in printed:
        if sum(map(len, printed.values())) > OUTPUT_BYTES:
            printed.clear()
        try:
            printed[key] = run_program(program, arguments, files, subject)
        except Unsafe as failure:  # Remembered, so that a slow one is waited for only once.
            printed[key] = failure.reason
    if key not in renders:
        if isinstance(content := printed[key], str):
            raise subject.refusal(content)
        if sum(len(x.content) for x in renders.values()) > OUTPUT_BYTES:
            renders.clear()
        renders[key] = SourceFile(subject.path, content)
    output = renders[key]
    if output.fault:
        raise subject.refusal(f"What {program} makes of this cannot be read. {output.fault}")
    return output


def run_program(
    program: str, arguments: Sequence[str], files: Mapping[str, bytes], subject: SourceFile
) -> bytes:
    executable = shutil.which(program)
    if executable is None:
        raise subject.refusal(f"Reading this needs the program {program}, which is not installed.")
    with scratch_folder() as scratch:
        # With no home, Helm looks for plugins under the working folder, so that one stays empty.
        empty, output, errors = (scratch / name for name in ("empty", "output", "errors"))
        try:
            empty.mkdir()
            for path, content in files.items():
                target = (empty / TREE / path).resolve()
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(content)
            status = _wait_for(
                [str(Path(executable).absolute()), *arguments], empty, output, errors
            )
        except subprocess.TimeoutExpired:
            raise subject.refusal(f"{program} did not finish within {SECONDS} seconds.") from None
        except OSError as error:
            raise subject.refusal(f"{program} could not be run: {error.strerror}.") from None
        if output.stat().st_size >= OUTPUT_BYTES:
            raise subject.refusal(f"{program} printed more than {OUTPUT_BYTES // MIB} MiB.")
        if status == -signal.SIGKILL:
            raise subject.refusal(
                f"{program} was stopped for taking too much memory, or more than {CPU_SECONDS} "
                "seconds of CPU time."
            )
        if status:
            raise subject.refusal(_failure(program, errors.read_bytes()[:4096], scratch))
        return output.read_bytes()


def _wait_for(command: list[str], folder: Path, output: Path, errors: Path) -> int:
    with (
        output.open("wb") as stdout,
        errors.open("wb") as stderr,
        subprocess.Popen(
            command, cwd=folder, env={}, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        ) as process,
    ):
        try:
            if hasattr(resource, "prlimit"):  # Linux
                with suppress(ProcessLookupError, PermissionError):
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (OUTPUT_BYTES,) * 2)
                    resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_BYTES,) * 2)
                    resource.prlimit(process.pid, resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
            return process.wait(SECONDS)
        finally:
            process.kill()


def _failure(program: str, errors: bytes, scratch: Path) -> str:
    """The programs' errors quote the files, which may hold secrets, so only a place is kept."""
    text = errors.decode(errors="replace").partition("Error:")[2]
    for prefix in (scratch.resolve(), scratch, ".."):
        text = text.replace(f"{prefix}/tree/", "")
    places = _PLACE_OF_ERROR.findall(text)
    where = f" at {places[-1][:200]}" if places else ""
    command = "helm template" if program == "helm" else "kustomize build"
    return f"{program} could not render this{where}. Run `{command}` on it to see why."
