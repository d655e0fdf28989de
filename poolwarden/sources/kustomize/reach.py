"""The files that a Kustomize overlay reaches, and whether it is safe to render."""

import re
from collections.abc import Iterator
from typing import cast

from poolwarden.sources.changes import Unsafe
from poolwarden.sources.files import Manifest, SourceFile, is_safe_path, resolved
from poolwarden.sources.kustomize import branches
from poolwarden.sources.kustomize.customizations import INCLUDES
from poolwarden.sources.repository import Repository
from poolwarden.sources.yaml.spans import has_tags

LISTING = frozenset({"apiVersion", "kind", "metadata", "namespace", "resources", "bases"})
_NAMING_NO_FILE = LISTING | {
    *("namePrefix", "nameSuffix", "commonLabels", "labels", "commonAnnotations", "images"),
    *("replicas", "vars", "generatorOptions", "buildMetadata", "sortOptions", "components"),
}
_NAMING_FILES = frozenset(
    {
        *("patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "openapi"),
        *("configMapGenerator", "secretGenerator", "configurations", "crds", "transformers"),
    }
)
_SELF_CONTAINED = re.compile(
    r"(Label|Annotations|ImageTag|Namespace|Prefix|Suffix|PrefixSuffix|ReplicaCount)Transformer"
)
_REMOTE = re.compile(r"[:@?]|^github\.com", re.IGNORECASE)
_URL = re.compile(r"\s*[\w+.-]+:/")
_DEEPEST = 50


class Reach:
    """The files that a kustomization names, through all that it includes."""

    def __init__(
        self, repository: Repository, folder: str, left_out: frozenset[branches.Entry]
    ) -> None:
        self.repository = repository
        self.left_out = left_out
        self.inputs: dict[str, SourceFile] = {}
        self.refusals: list[Unsafe] = []
        self.only_lists_files = True
        self.keys: set[str] = set()
        self._reach(folder, ())

    def _reach(self, folder: str, above: tuple[str, ...]) -> None:
        file = self.repository.overlays.kustomizations[folder]
        if folder in above or len(above) > _DEEPEST:
            self._refuse(file.refusal("This kustomization includes itself, or is nested too deep."))
            return
        if file.path in self.inputs:
            return
        self.inputs[file.path] = file
        if file.fault or len(file.manifests) > 1 or any(each.prefix for each in file.manifests):
            self._refuse(
                file.refusal(f"This kustomization cannot be read. {file.fault or ''}".strip())
            )
            return
        if has_tags(file.text):  # `!!binary` could spell a path that the checks below do not see.
            self._refuse(file.refusal("A kustomization with YAML tags is not rendered."))
        for settings in file.manifests:
            for key in (key for key, value in settings.data.items() if value):
                self.only_lists_files &= key in LISTING
                if key in ("apiVersion", "kind", "namespace"):
                    continue
                entries = settings.children(key)
                kept = [each for each in entries if not branches.is_among(each, self.left_out)]
                if entries and not kept:
                    continue
                self.keys.add(key)
                if key in INCLUDES:
                    for entry in kept:
                        self._include(entry, (*above, folder))
                elif key in _NAMING_FILES:
                    for entry, reference in _references(settings.child(key)):
                        if not branches.is_among(entry, self.left_out):
                            self._need(entry, reference, is_transformer=key == "transformers")
                elif key not in _NAMING_NO_FILE:
                    reason = f"`{key[:40]}` may download or run something, so this is not rendered."
                    self._refuse(settings.refusal(reason, key))

    def _include(self, entry: Manifest, above: tuple[str, ...]) -> None:
        path = resolved(entry.file.folder, entry.word())
        if path in self.repository.overlays.kustomizations and not _REMOTE.search(entry.word()):
            self._reach(path, above)
        else:
            self._need(entry, entry.word(), is_transformer=False)

    def _need(self, entry: Manifest, reference: str, *, is_transformer: bool) -> None:
        path = resolved(entry.file.folder, reference)
        file = self.repository.files.get(path)
        if _REMOTE.search(reference):
            self._refuse(entry.refusal("This input is remote, and Poolwarden fetches nothing."))
        elif file is None or not is_safe_path(path):
            self._refuse(entry.refusal("This input is not among the repository's files."))
        elif is_transformer and not _is_self_contained(file):
            self._refuse(entry.refusal("This transformer may load or run something else."))
        else:
            self.inputs[path] = file

    def _refuse(self, refusal: Unsafe) -> None:
        self.refusals.append(refusal)
        self.only_lists_files = False


def reach_of(repository: Repository, folder: str, left_out: frozenset[branches.Entry]) -> Reach:
    if (key := (folder, left_out)) not in repository.reaches:
        repository.reaches[key] = Reach(repository, folder, left_out)
    return cast("Reach", repository.reaches[key])


def paths_named_in(kustomization: SourceFile) -> Iterator[str]:
    """The local files and folders that it names, from its own folder."""
    for settings in kustomization.manifests:
        for key in settings.data.keys() & {*INCLUDES, *_NAMING_FILES}:
            for _, path in _references(settings.child(key)):
                if path.isprintable() and not (_REMOTE.search(path) or path.startswith("/")):
                    yield path


def _references(setting: Manifest) -> Iterator[tuple[Manifest, str]]:
    for entry in setting.children() or [setting]:
        if isinstance(entry.data, str):
            is_patch = setting.prefix[-1] == "patchesStrategicMerge" and "\n" in entry.data
            if not is_patch or _URL.match(entry.data):
                yield entry, entry.data
            continue
        for key in entry.data if isinstance(entry.data, dict) else ():
            # Kustomize reads keys in any case.
            if key.casefold() in ("path", "env", "envs", "files") and entry.get(key):
                for each in entry.children(key) or [entry.child(key)]:
                    is_named = key.casefold() == "files"
                    yield each, each.word().split("=", 1)[-1] if is_named else each.word()


def _is_self_contained(file: SourceFile) -> bool:
    return (
        bool(file.manifests)
        and not has_tags(file.text)
        and all(
            each.word("apiVersion") == "builtin"
            and _SELF_CONTAINED.fullmatch(each.kind)
            and not each.get("metadata", "annotations")
            for each in file.manifests
        )
    )
