"""The Helm releases that a repository declares with Flux, Argo CD, Helmfile or Terraform."""

import posixpath
import re
from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial
from typing import Any

from poolwarden.inventory.placeholders import has_placeholder
from poolwarden.sources.editing.writing import rendered_by, write_under
from poolwarden.sources.edits import Path, Put
from poolwarden.sources.files import Manifest, SourceFile, resolved
from poolwarden.sources.hcl.releases import terraform_releases
from poolwarden.sources.helm.add_ons import add_on_releases, patched_in
from poolwarden.sources.helm.chart_files import (
    chart_file,
    chart_folder,
    defaults_of,
    file_layer,
    last_word,
)
from poolwarden.sources.helm.dependencies import is_disabled, key_of
from poolwarden.sources.helm.generators import generated_by
from poolwarden.sources.helm.helmfile import helmfile_releases
from poolwarden.sources.helm.picking import Arguments, filled, is_fillable, picks
from poolwarden.sources.helm.values import (
    Layer,
    Release,
    UnreadValues,
    layer_of_file,
    layer_of_mapping,
    layer_of_parameters,
)
from poolwarden.sources.repository import Repository
from poolwarden.sources.yaml.excerpts import embedded_in

RELEASE_KINDS = ("HelmRelease", "Application", "ApplicationSet")

_DECLARES_RELEASE = re.compile(rb"helm\.toolkit\.fluxcd\.io/|argoproj\.io/")


def all_releases(repository: Repository, naming: str = "") -> list[Release]:
    """As they are written: a Kustomize patch of one is not applied.

    `naming` is a word that a wanted one's YAML must have, which saves reading all the others.
    """
    declaring = repository.paths_containing(_DECLARES_RELEASE, ".")
    declared = [
        release
        for file in repository.containing(naming or _DECLARES_RELEASE, ".")
        if file.path in declaring
        if file.is_plain and file.path not in repository.overlays.patch_files
        for manifest in file.manifests
        for release in releases_of(repository, manifest)
    ]
    return declared + releases_outside_manifests(repository, ".")


def releases_outside_manifests(repository: Repository, path: str) -> list[Release]:
    return terraform_releases(repository, path) + helmfile_releases(repository, path)


def releases_installing(repository: Repository, chart: str) -> list[Release]:
    """Those of the chart in this folder, one for each set of arguments that it is given."""
    key = (releases_installing, chart)
    if not isinstance(found := repository.reaches.get(key), list):
        name = last_word(chart).strip(".")
        # A generator can find the chart's folder without naming it.
        sets = (x for x in all_releases(repository, "ApplicationSet") if x.instances)
        unnamed = [x for x in sets if x.declared and x.declared.kind == "ApplicationSet"]
        named = all_releases(repository, name)
        declared = [*named, *(x for x in unnamed if not x.file.names_any((name,)))]
        declared += [x for x in add_on_releases(repository) if x.chart == name]
        found = repository.reaches[key] = [
            each
            for release in declared
            if release.folder in (chart, None)
            for each in release.expanded
            if each.folder == chart
        ]
    return found


def releases_of(repository: Repository, manifest: Manifest) -> Iterator[Release]:
    if (manifest.group, manifest.kind) == ("helm.toolkit.fluxcd.io", "HelmRelease"):
        yield _of_flux(repository, manifest)
    elif manifest.group == "argoproj.io" and manifest.kind in RELEASE_KINDS:
        is_set = manifest.kind == "ApplicationSet"
        spec = manifest.child("spec", "template", "spec") if is_set else manifest.child("spec")
        if is_set and not (spec.get("sources") or spec.get("source")):
            yield from patched_in(repository, manifest)
        # Argo CD ignores `source` when there are `sources`.
        for source in spec.children("sources") or [spec.child("source")]:
            folder = chart_folder(repository, ".", source.word("path"))
            paths = str((source.get("path"), source.get("helm", "valueFiles")))
            if source.word("chart") or source.get("helm") or folder:
                release = _of_argo(repository, manifest, spec, source, {})
                if is_set and "{{" in paths:
                    instances = partial(_generated_releases, repository, manifest, spec, source)
                    release = replace(release, instances=instances)
                yield release


def of_chart(repository: Repository, release: Release, chart: str) -> Release | None:
    """The release as one of this chart, which it may be through an umbrella chart."""
    described = chart_file(repository, release.folder)
    dependencies = described.children("dependencies") if described else []
    # A chart can be listed under several aliases, of which the values switch one on.
    for dependency in sorted(dependencies, key=lambda each: is_disabled(each, release.values)):
        if dependency.word("name") == chart:
            return replace(
                release,
                chart=chart,
                form=f"{release.form} of an umbrella chart" if release.declared else release.form,
                version=dependency.word("version"),
                prefix=(key_of(dependency),),
            )
    if described and described.word("name") == chart and _may_run_pods(repository, described):
        return replace(release, chart=chart, version=described.word("appVersion"))
    return release if release.chart == chart and not described else None


def _may_run_pods(repository: Repository, described: Manifest) -> bool:
    """A chart of a controller's custom resources is often named after the controller."""
    templates = repository.under(resolved(described.file.folder, "templates"))
    return not templates or any(each.names_any(("Deployment", "DaemonSet")) for each in templates)


def is_switched_off(repository: Repository, release: Release) -> bool:
    """Whether an umbrella chart is installed without the dependency that `of_chart` found."""
    described = chart_file(repository, release.folder)
    if not (described and release.prefix and release.declared):
        return False
    if any(isinstance(layer, UnreadValues) for layer in release.layers):
        return False
    values = replace(release, prefix=()).values
    named = (
        each for each in described.children("dependencies") if (key_of(each),) == release.prefix
    )
    return all(is_disabled(each, values) for each in named)


def _of_flux(repository: Repository, manifest: Manifest) -> Release:
    spec = manifest.child("spec")
    chart = spec.child("chart", "spec")
    name, version = chart.word("chart"), chart.word("version")
    if reference := spec.word("chartRef", "name"):
        sources = repository.manifests_of_kind(
            spec.word("chartRef", "kind") or "OCIRepository", "."
        )
        named = [each.child("spec") for each in sources if each.name == reference]
        name = (named and (named[0].word("url") or named[0].word("chart"))) or reference
        # A range wins over a tag.
        pins = (each.word("ref", "semver") or each.word("ref", "tag") for each in named)
        version = next(pins) if len(named) == 1 else ""
    from_git = chart.word("sourceRef", "kind") == "GitRepository"
    folder = chart_folder(repository, ".", name) if from_git else None
    listed = [
        (resolved(".", each.word()), each) for each in chart.children("valuesFiles") if folder
    ]
    layers = [file_layer(repository, *each) for each in listed] or defaults_of(repository, folder)
    if not folder and chart.get("valuesFiles"):
        layers.append(
            UnreadValues(chart.refusal("These files are inside the chart.", "valuesFiles"))
        )
    references = spec.children("valuesFrom")
    layers += [
        _from_reference(repository, each) for each in references if not each.get("targetPath")
    ]
    if spec.get("values") is not None:
        layers.append(layer_of_mapping(spec.child("values")))
    for each in references:
        if target := each.word("targetPath"):  # It overrides even the inline values.
            layers.append(UnreadValues(each.refusal("Its value comes from the cluster."), target))
    if spec.get("postRenderers"):
        refusal = spec.refusal("A post-renderer changes what the chart gives.", "postRenderers")
        layers.append(UnreadValues(refusal, str(spec.get("postRenderers")).replace("#", "")))

    def create(path: Path, value: Any) -> Repository:
        return write_under(repository, spec, [Put(("values", *path), value)])

    namespace = spec.word("targetNamespace")
    in_files = (
        x.file for x in layers if not isinstance(x, UnreadValues) and x.file.folder != folder
    )
    return Release(
        chart=last_word(name),
        form="Flux HelmRelease",
        file=manifest.file,
        layers=tuple(layers),
        declared=manifest,
        name=spec.word("releaseName") or "-".join(filter(None, (namespace, manifest.name))),
        namespace=namespace or manifest.word("metadata", "namespace"),
        version=version,
        folder=folder,
        value_files=(
            *(path for path, _ in listed),
            *(file.path for file in in_files if file.path != manifest.file.path),
        ),
        create=create if spec.get("values") is None else None,
    )


def _from_reference(repository: Repository, reference: Manifest) -> Layer:
    """A ConfigMap is followed when just one of that name can be this release's."""
    name, key = reference.word("name"), reference.word("valuesKey") or "values.yaml"
    if overlay := rendered_by(reference):
        name = re.sub(r"-[2456789bcdfghkmt]{10}$", "", name)  # Kustomize's hash of the content.
    found: list[tuple[SourceFile, Layer]] = []
    for file in repository.containing(name, ".") if reference.kind == "ConfigMap" else ():
        for each in file.manifests if file.is_plain else ():
            if (each.kind, each.name) == ("ConfigMap", name):
                found.append((file, layer_of_file(embedded_in(each.child("data", key)))))
            for generator in each.children("configMapGenerator"):
                if generator.word("name") == name:
                    found.append((file, _generated(repository, generator, key)))
    if len(found) > 1:
        # Other clusters' namesakes are never built together with this release.
        builds = repository.overlays.over(reference.file.path)
        builds = [each for each in builds if overlay in (None, each.path)]
        found = [
            (file, layer)
            for file, layer in found
            if file.folder == reference.file.folder
            or any(file.path in each.resources or file.folder in each.folders for each in builds)
        ]
    if len(found) == 1:
        return found[0][1]
    return UnreadValues(
        reference.refusal("These values come from the cluster, and cannot be read.")
    )


def _generated(repository: Repository, generator: Manifest, key: str) -> Layer:
    for entry in generator.children("files"):
        name, _, path = entry.word().rpartition("=")
        if (name or posixpath.basename(path)) == key:
            return file_layer(repository, resolved(generator.file.folder, path), entry)
    return UnreadValues(generator.refusal("These values cannot be read."))


def _generated_releases(
    repository: Repository, manifest: Manifest, spec: Manifest, source: Manifest
) -> list[Release]:
    """Only those of a chart in the repository."""
    entries = source.children("helm", "valueFiles")

    def paths_for(arguments: Arguments) -> list[str]:
        return [_value_file(source, entry, arguments)[0] for entry in entries]

    generated = generated_by(repository, manifest.children("spec", "generators"))
    optional = bool(source.get("helm", "ignoreMissingValueFiles"))
    found = picks(repository, generated, source.word("path"), paths_for, may_be_missing=optional)
    # A source that one of its files comes from is this repository.
    here = {
        _source_named(entry)
        for arguments, _ in found
        for entry, path in zip(entries, paths_for(arguments), strict=True)
        if path in repository.files
    }
    if source.word("repoURL"):
        sources = spec.children("sources")
        here |= {x.word("ref") for x in sources if x.word("repoURL") == source.word("repoURL")}
    return [
        replace(_of_argo(repository, manifest, spec, source, arguments, here), is_guessed=guessed)
        for arguments, guessed in found
    ]


def _source_named(entry: Manifest) -> str:
    """Empty for a values file that comes from the chart's own source."""
    named = re.match(r"\$([\w-]+)/", entry.word())
    return named[1] if named else ""


def _value_file(source: Manifest, entry: Manifest, arguments: Arguments) -> tuple[str, bool]:
    """Its path, and whether that starts at the root of a repository, as `$name/` and `/` do."""
    written = filled(entry.word(), arguments)
    rooted = re.sub(r"^(\$[\w-]+)?/", "", written)
    start = "." if rooted != written else filled(source.word("path"), arguments)
    return resolved(start, rooted), rooted != written


def _of_argo(
    repository: Repository,
    manifest: Manifest,
    spec: Manifest,
    source: Manifest,
    arguments: Arguments,
    sources_here: Set[str] | None = None,
) -> Release:
    """With `sources_here`, the arguments are all that could pick one of the repository's files."""
    helm, chart_path = source.child("helm"), filled(source.word("path"), arguments)
    folder = chart_folder(repository, ".", chart_path)
    layers, paths = defaults_of(repository, folder), []
    for entry in helm.children("valueFiles"):
        path, is_rooted = _value_file(source, entry, arguments)
        is_here = (is_rooted or bool(folder)) and not has_placeholder(path)
        name = filled(entry.word(), arguments)
        if is_here and path in repository.files:
            paths.append(path)
        elif helm.get("ignoreMissingValueFiles"):
            is_settled = is_here or (sources_here is not None and is_fillable(path))
            if is_settled and _source_named(entry) in {"", *(sources_here or ())}:
                continue
        layers.append(file_layer(repository, path if is_here else "", entry, name))
    # `valuesObject` replaces `values` whole; the two are not merged.
    if helm.get("valuesObject") is not None:
        layers.append(layer_of_mapping(helm.child("valuesObject")))
    elif helm.word("values").strip():
        layers.append(layer_of_file(embedded_in(helm.child("values"))))
    if helm.get("parameters"):
        layers.append(layer_of_parameters(helm.child("parameters")))
    for entry in helm.children("fileParameters"):
        layers.append(
            UnreadValues(entry.refusal("Its value comes from a file."), entry.word("name"))
        )
    if "source" in manifest.word("spec", "templatePatch"):
        refusal = manifest.refusal("This patch changes each Application.", "spec", "templatePatch")
        layers.append(UnreadValues(refusal, manifest.word("spec", "templatePatch")))

    def create(path: Path, value: Any) -> Repository:
        return write_under(repository, source, [Put(("helm", "valuesObject", *path), value)])

    has_inline = any(helm.get(key) for key in ("valuesObject", "values", "parameters"))
    return Release(
        chart=last_word(source.word("chart") or chart_path.strip(".") or source.word("repoURL")),
        form=f"Argo CD {manifest.kind}",
        file=manifest.file,
        layers=tuple(layers),
        declared=manifest,
        name=helm.word("releaseName") or manifest.name,
        namespace=spec.word("destination", "namespace"),
        version=source.word("targetRevision"),
        folder=folder,
        value_files=tuple(paths),
        create=None if has_inline else create,
    )
