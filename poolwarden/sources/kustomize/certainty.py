"""When the files alone show what an overlay renders after an edit.

What is pushed is rendered all the same. This spares a run for each earlier stage of the bundle.
"""

from collections.abc import Collection, Sequence
from functools import reduce

from poolwarden.sources.edits import FieldEdit, Path, edited, up_to_list, value_at
from poolwarden.sources.files import Manifest
from poolwarden.sources.kustomize.patches import Patch, selects
from poolwarden.sources.kustomize.reach import LISTING, Reach
from poolwarden.sources.kustomize.tracing import Tracer
from poolwarden.sources.repository import Repository

# These change only the fields that their patches name, and images.
_TARGETED = LISTING | {
    *("patches", "patchesStrategicMerge", "patchesJson6902", "replicas", "images", "components")
}
# These write names, labels and annotations, and read no other field.
_DECORATING = _TARGETED | {
    *("labels", "commonLabels", "commonAnnotations", "buildMetadata", "sortOptions"),
    *("configMapGenerator", "secretGenerator", "generatorOptions"),
}


class Settings:
    """Those of every kustomization that an overlay reaches."""

    def __init__(self, repository: Repository, reach: Reach) -> None:
        overlays = repository.overlays
        folders = (x.folder for x in reach.inputs.values() if overlays.is_kustomization(x))
        self._patches = [x for folder in folders for x in overlays.settings_of(folder).patches]
        self._keys = reach.keys

    def leave_alone(self, written: Manifest, path: Path) -> bool:
        """Whether a field is rendered as it is written, and shapes nothing else."""
        is_patched = any(patch.may_change(written, path) for patch in self._patches)
        return self._only_patch(path) and not is_patched

    def pass_on(
        self,
        edits: list[FieldEdit],
        *,
        written: Manifest,
        target: Manifest,
        rendered: Sequence[Manifest],
        files: Collection[str],
        tracer: Tracer,
    ) -> bool:
        """Whether edits that were made in these files reach `target`, and nothing else.

        `rendered` is from before the edits. The settings and `tracer` are from after them.
        """
        paths = set(map(up_to_list, edits))
        # Two overlays in it may each give the same file a namespace.
        copies = sum((x.kind, x.name) == (written.kind, written.name) for x in rendered)
        if copies != 1 or not all(map(self._only_patch, paths)):
            return False
        patches = [x for x in self._patches if any(x.may_change(written, path) for path in paths)]
        if not patches:
            return set(files) == {written.file.path}
        # Another entry may apply the same file to another object.
        patches += [x for x in self._patches if x.file in files and x.declared.get("target")]
        if not all(_only_writes(patch, written, rendered) for patch in patches):
            return False
        traced, wanted = tracer.find(target), reduce(edited, edits, target.data)
        # An annotation or a label may decide which patches apply.
        return traced is not None and all(
            path[0] == "spec" and value_at(traced.root.data, *path) == value_at(wanted, *path)
            for path in paths
        )

    def _only_patch(self, path: Path) -> bool:
        """Whether nothing but a patch could write or read the field."""
        is_undecorated = len(path) > 1 and "metadata" not in path
        return self._keys <= (_DECORATING if is_undecorated else _TARGETED)


def _only_writes(patch: Patch, written: Manifest, rendered: Sequence[Manifest]) -> bool:
    """Whether it reads no field, and applies to no other object."""
    selected = sum(selects(patch.kind, x.kind) and selects(patch.name, x.name) for x in rendered)
    return selected == 1 and patch.name in ("", written.name) and patch.is_traced
