"""Add or replace a file that Poolwarden writes whole."""

from poolwarden.sources.changes import GENERATED_MARK, AddManifest, Unsafe
from poolwarden.sources.editing.recipes import written
from poolwarden.sources.editing.writing import write_under
from poolwarden.sources.edits import Append, Put
from poolwarden.sources.files import SourceFile, folders_above, is_safe_path, is_under, resolved
from poolwarden.sources.kustomize.overlay import Build
from poolwarden.sources.repository import Repository


def add_manifest(repository: Repository, change: AddManifest) -> Repository:
    file = SourceFile(change.path, change.content)
    _require_free_path(repository, file)
    if file.fault:
        raise file.refusal(f"The generated file is not valid YAML. {file.fault}")
    existing = repository.files.get(file.path)
    if existing and not existing.text.startswith(GENERATED_MARK.decode()):
        raise file.refusal("A file of this name exists, and Poolwarden did not write it.", 1)
    # Git may have turned the line ends.
    unchanged = existing and existing.content.replace(b"\r\n", b"\n") == file.content
    after = repository if unchanged else repository.with_file(file)
    if kustomization := repository.overlays.kustomizations.get(file.folder):
        after = _listed(after, kustomization, file)
        if after is not repository:
            return _proved(Build(repository, file.folder), after, existing, file)
    return after


def _require_free_path(repository: Repository, file: SourceFile) -> None:
    if not is_safe_path(file.path):
        raise Unsafe(f"{file.path!r} is not a path inside the repository.")
    if any(folder in repository.files for folder in folders_above(file.path)) or any(
        path != file.path and is_under(path, file.path) for path in repository.files
    ):
        raise file.refusal("A file and a folder would have the same name.")
    if repository.chart_of(file):
        raise file.refusal("Helm would read this file as a template. Choose another folder.")


def _listed(repository: Repository, kustomization: SourceFile, file: SourceFile) -> Repository:
    if not kustomization.manifests:
        raise kustomization.refusal(f"This kustomization cannot be read. Add {file.name} to it.")
    settings = kustomization.manifests[0]
    forced = settings.word("namespace")
    for manifest in file.manifests:
        if forced and manifest.word("metadata", "namespace") not in ("", forced):
            raise settings.refusal(
                f"This kustomization would move {manifest.kind} {manifest.name} to the namespace "
                f"{forced}. Put {file.name} where it keeps its own.",
                "namespace",
            )
    if written(settings, ("resources",), list) is None:
        return write_under(repository, settings, [Put(("resources",), [file.name], after="kind")])
    if file.path in (resolved(file.folder, each.word()) for each in settings.children("resources")):
        return repository
    return write_under(repository, settings, [Append(("resources",), file.name)])


def _proved(
    before: Build, after: Repository, old: SourceFile | None, new: SourceFile
) -> Repository:
    expected = after.expected
    is_read = expected and before.digest in expected.outputs
    if not before.defers_proof or (before.only_lists_files and not is_read):
        _prove(before, before.within(after), old, new)
        return after
    is_certain = all(before.settings.leave_alone(each, ("spec",)) for each in new.manifests)
    return before.expecting(after, before.output.with_file(old, new, is_certain=is_certain))


def _prove(before: Build, after: Build, old: SourceFile | None, new: SourceFile) -> None:
    if after.only_lists_files:
        return
    ours = {each.kind for file in (old, new) if file for each in file.manifests}
    earlier, later = ([each.data for each in build.rendered] for build in (before, after))
    lost = [data for data in earlier if data not in later]
    gained = [data for data in later if data not in earlier]
    if any(data["kind"] not in ours for data in (*lost, *gained)):
        raise after.file.refusal(f"Rendered again, {new.name} would change other objects too.")
    for manifest in new.manifests:
        if all(
            (data["kind"], data.get("spec")) != (manifest.kind, manifest.get("spec"))
            for data in later
        ):
            raise after.file.refusal(
                f"This kustomization would change the spec of {manifest.kind} {manifest.name}. "
                f"Put {new.name} where it stays as it is."
            )
