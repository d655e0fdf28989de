"""A Helm chart of NodePools: what it renders, and edits of its values proved against that."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import product
from typing import Any

from poolwarden.inventory.model import Source
from poolwarden.sources.changes import Unsafe
from poolwarden.sources.editing.writing import RenderedDocument
from poolwarden.sources.edits import Alike, FieldEdit, Path, dotted, is_never_alike, value_at
from poolwarden.sources.files import Manifest, SourceFile, YamlDocument, resolved
from poolwarden.sources.helm.chart_edits import Origin
from poolwarden.sources.helm.chart_files import defaults_of, values_in
from poolwarden.sources.helm.dependencies import files_to_render, folder_of_subchart, linked_folders
from poolwarden.sources.helm.installed import with_patches
from poolwarden.sources.helm.releases import releases_installing
from poolwarden.sources.helm.values import Release, UnreadValues
from poolwarden.sources.places import Place
from poolwarden.sources.programs import sandbox
from poolwarden.sources.repository import Repository
from poolwarden.sources.roots import Reading
from poolwarden.sources.yaml.proof import prove_rendering

_AS_RENDERED = "The YAML shows how this one object should render. Do not paste it into the chart."
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,51}[a-z0-9])?")
_BUILT_IN_SCHEMA = re.compile(
    r"https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?"
)
_PARAMETER = re.compile(r'\{\{(?:[^"\\]|\\.)*?\}\}')  # Within one string of JSON.
_TEMPLATE_MARK = re.compile(r"^# Source: [^/\n]+/(.+)$", re.MULTILINE)


class Chart(Place):
    def __init__(self, repository: Repository, path: str, value_files: tuple[str, ...]) -> None:
        super().__init__(repository, path)
        self.value_files = value_files
        self.file = repository.files[resolved(path, "Chart.yaml")]
        self.builds, self.files = [], []

    @property
    def inputs(self) -> dict[str, SourceFile]:
        """Another cluster's values may lie in the chart's folder, and are no input."""
        files, paths = self.repository.files, set(self.value_files)
        with suppress(Unsafe):
            paths |= self.release.paths
        linked = linked_folders(self.repository, self.path).values()
        paths.update(file.path for folder in linked for file in self.repository.under(folder))
        for file in self.repository.under(self.path):
            path = file.path
            is_values = file.is_plain and file.folder == self.path and "values" in file.name
            is_used = not is_values or file.name in ("values.yaml", "values.schema.json")
            inner = posixpath.relpath(file.folder, self.path).partition("/")[0]
            if is_used and inner in (".", "templates", "charts"):
                paths.add(path)
        return {path: files[path] for path in sorted(paths) if path in files}

    @cached_property
    def release(self) -> Release:
        """Whatever installs the chart with these values files may add values of its own."""
        repository, defaults = self.repository, resolved(self.path, "values.yaml")

        def beyond_defaults(paths: tuple[str, ...]) -> list[str]:
            return [path for path in paths if path != defaults]

        wanted = beyond_defaults(self.value_files)
        found = [
            with_patches(repository, each)
            for each in releases_installing(repository, self.path)
            if beyond_defaults(each.value_files) == wanted
        ]
        if any(each.values != found[0].values for each in found):
            raise found[0].refusal(
                f"Several releases install {self.path} with these values files and different "
                "values of their own, and nothing says which is this cluster's."
            )
        if found:
            return found[0]
        layers = defaults_of(repository, self.path)
        for path in wanted:
            if path not in repository.files:
                raise self.file.refusal(f"The values file {path} is not in the repository.")
            layers.append(values_in(repository.files[path]))
        return Release(
            "", "Helm chart", self.file, tuple(layers), folder=self.path, value_files=tuple(wanted)
        )

    def read(self, kinds: tuple[str, ...] | None, word: str = "") -> Reading:
        try:
            rendered = self._rendered
        except Unsafe as failure:
            return Reading(failures=[failure])
        objects = []
        for each in rendered:
            if kinds is None or each.kind in kinds:
                origin = self._origin_of(each)
                write = partial(self._write, origin)
                document = RenderedDocument(
                    origin.template, each.data, origin.source_of, write, self.path, write
                )
                objects.append(Manifest(document, (), each.data))
        return Reading(objects)

    @cached_property
    def _rendered(self) -> tuple[Manifest, ...]:
        release = self.release
        in_chart = files_to_render(self.repository, self.path, release.values)
        files = {f"chart/{path}": content for path, content in in_chart.items()}
        name = release.name if _NAME.fullmatch(release.name) else "release-name"
        arguments = ["template", name, f"{sandbox.TREE}/chart", "--skip-tests"]
        if _NAME.fullmatch(release.namespace):
            arguments.append(f"--namespace={release.namespace}")
        self._require_local_schemas()
        if any(path.endswith(".tgz") for path in files):
            arguments.append("--skip-schema-validation")  # A packed schema may name a remote one.
        for index, layer in enumerate(release.layers):
            if isinstance(layer, UnreadValues):
                raise layer.refusal
            if layer.file.path != resolved(self.path, "values.yaml"):
                text = json.dumps(layer.data, ensure_ascii=False)
                if release.is_generated and layer.file.path == release.file.path:
                    # As it is written, a parameter would make the YAML around it invalid.
                    text = _PARAMETER.sub("${parameter}", text)
                files[f"values/{index}.json"] = text.encode()
                arguments.append(f"--values={sandbox.TREE}/values/{index}.json")
        return sandbox.render(self.repository, "helm", arguments, files, self.file).manifests

    def _require_local_schemas(self) -> None:
        folders = [self.path, *linked_folders(self.repository, self.path).values()]
        for file in (each for folder in folders for each in self.repository.under(folder)):
            if file.name == "values.schema.json":
                try:
                    json.loads(file.text, object_pairs_hook=_without_references)
                except (ValueError, RecursionError):
                    reason = "This schema may name a remote one, which Helm would fetch."
                    raise file.refusal(reason) from None

    def _origin_of(self, rendered: Manifest) -> Origin:
        document = rendered.document
        start = document.start if isinstance(document, YamlDocument) else 0
        text = document.file.text
        mark = _TEMPLATE_MARK.match(text, text.rfind("\n# Source: ", 0, start) + 1)
        folder, path, subchart = self.path, mark[1] if mark else "", []
        while inner := re.fullmatch(r"charts/([^/]+)/(.+)", path):
            folder, path = folder_of_subchart(self.repository, folder, inner[1]), inner[2]
            subchart.append(inner[1])
        template = self.repository.files.get(resolved(folder, path), self.file)
        return Origin(self.release, template, rendered, tuple(subchart))

    def _write(
        self, origin: Origin, edits: list[FieldEdit], alike: Alike = is_never_alike
    ) -> Repository:
        """Templates can do anything with a value, so each likely place is tried and rendered."""
        refusals, target = [], origin.rendered
        for place, attempt in origin.attempts(self.repository, edits):
            try:
                if (after := attempt()) is None:
                    continue
                chart = Chart(after, self.path, self.value_files)
                self._spare_others(chart, place)
                rendered = chart._rendered
                if [each.data for each in rendered] != [each.data for each in self._rendered]:
                    prove_rendering(self._rendered, rendered, target, edits, place, alike)
                    return after
            except Unsafe as refusal:
                refusals.append(refusal)
        source = origin.source_of(edits[-1].path)
        not_found = Unsafe(
            f"No value was found that sets this field of {target.kind} {target.name} alone. "
            "Change the template, or give it such a value.",
            file=source.file,
            line=source.line,
        )
        first = origin.drops_reasons(edits) or (refusals[0] if refusals else not_found)
        raise Unsafe(f"{first.reason} {_AS_RENDERED}", file=first.file, line=first.line)

    def _spare_others(self, edited: "Chart", place: Source) -> None:
        """A new value in a file that releases share would hide what one of them sets below it."""
        ours, others = self.release, releases_installing(self.repository, self.path)
        for other, path in product(others, _changed(ours.values, edited.release.values)):
            winner = other.winner(path)
            above = other.layers[other.layers.index(winner) + 1 :] if winner else ()
            files = [x.file.path for x in above if not isinstance(x, UnreadValues)]
            if place.file in files and value_at(other.values, *path) != value_at(
                ours.values, *path
            ):
                hidden = (winner or other).file.path
                reason = f"A value here would override {dotted(path)} in {hidden}."
                raise Unsafe(reason, file=place.file, line=place.line)


def _changed(before: Any, after: Any, path: Path = ()) -> Iterator[Path]:
    if isinstance(after, dict):
        for key, value in after.items():
            yield from _changed(value_at(before, key), value, (*path, key))
    elif before != after:
        yield path


def _without_references(pairs: list[tuple[str, Any]]) -> None:
    for key, value in pairs:
        if not isinstance(value, str):
            continue
        is_reference = key in ("$ref", "$dynamicRef", "$recursiveRef") and not value.startswith("#")
        if is_reference or (key == "$schema" and not _BUILT_IN_SCHEMA.fullmatch(value)):
            raise ValueError(key)
