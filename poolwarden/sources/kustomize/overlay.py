"""One Kustomize overlay: what it renders, and edits that are proved against that."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, partial

from poolwarden.sources.changes import Unsafe
from poolwarden.sources.editing.writing import RenderedDocument, write_under
from poolwarden.sources.edits import FieldEdit
from poolwarden.sources.files import Manifest, SourceFile
from poolwarden.sources.kustomize import branches
from poolwarden.sources.kustomize.certainty import Settings
from poolwarden.sources.kustomize.expected import Expectation, Output
from poolwarden.sources.kustomize.own_patches import with_patch
from poolwarden.sources.kustomize.reach import Reach, reach_of
from poolwarden.sources.kustomize.schema import without_built_in_schema
from poolwarden.sources.kustomize.tracing import TracedObject, Tracer, origin_of, translated_edit
from poolwarden.sources.programs import sandbox
from poolwarden.sources.repository import Repository
from poolwarden.sources.roots import Reading, Root
from poolwarden.sources.yaml.proof import prove_rendering

_SMALL = 50  # Resources.


class Build(Root):
    form = "Kustomize overlay"

    def __init__(
        self,
        repository: Repository,
        folder: str,
        left_out: frozenset[branches.Entry] = frozenset(),
    ) -> None:
        super().__init__(repository, folder)
        self.folder = folder
        self.file = repository.overlays.kustomizations[folder]
        self.left_out = left_out

    @cached_property
    def _reach(self) -> Reach:
        return reach_of(self.repository, self.folder, self.left_out)

    @property
    def inputs(self) -> dict[str, SourceFile]:
        return self._reach.inputs

    @property
    def refusals(self) -> list[Unsafe]:
        """Why it must not be run."""
        return self._reach.refusals

    @property
    def only_lists_files(self) -> bool:
        """Then there is nothing that rendering could show."""
        return self._reach.only_lists_files

    def within(self, repository: Repository) -> "Build":
        return Build(repository, self.folder, self.left_out)

    def read(self, kinds: tuple[str, ...] | None, word: str = "") -> Reading:
        subject = branches.subject_of(kinds, word)
        if subject is None:
            return self._read_whole(kinds, word)
        overlay = self.repository.overlays.of_folder(self.folder)
        if not branches.reaches(self.repository, self.folder, subject):
            # What a patch is about must come from somewhere, though it cannot be followed.
            naming = (x for x in overlay.settings if subject.owns_kinds and x.names("NodePool"))
            is_patched = any(x.kind in subject.kinds for each in naming for x in each.patches)
            return self._read_whole(kinds, word) if is_patched else Reading()
        # One rendering of a small overlay serves every question, if it succeeds.
        if len(overlay.resources) <= _SMALL:
            reading = self._read_whole(kinds, word)
            return self.about(subject)._read_whole(kinds, word) if reading.failures else reading
        part = self.about(subject)
        reading = part._read_whole(kinds, word)
        may_lack_input = reading.failures and part.left_out and not part.refusals
        return self._read_whole(kinds, word) if may_lack_input else reading

    def about(self, subject: branches.Subject) -> "Build":
        """The overlay without the entries that have no bearing on the subject."""
        left_out = branches.unrelated_entries(self.repository, self.folder, subject)
        return Build(self.repository, self.folder, left_out)

    def _read_whole(self, kinds: tuple[str, ...] | None, word: str) -> Reading:
        if not (self.may_name(word) and any(x.names_any(kinds) for x in self.inputs.values())):
            return Reading()
        try:
            return Reading(self.objects(kinds))
        except Unsafe as failure:
            return Reading(failures=[failure])

    @cached_property
    def rendered(self) -> tuple[Manifest, ...]:
        for refusal in self.refusals:
            raise refusal
        if not self.defers_proof:
            return render(self.repository, self.folder, self._files)
        return self.output.objects

    @property
    def defers_proof(self) -> bool:
        expected = self.repository.expected
        return expected is not None and self.folder not in expected.doubted

    @property
    def output(self) -> Output:
        """While proof is deferred: what it is expected to render, or else what it does."""
        assert self.repository.expected
        outputs = self.repository.expected.outputs
        if self.digest not in outputs:
            for refusal in self.refusals:
                raise refusal
            outputs[self.digest] = Output(render(self.repository, self.folder, self._files))
        return outputs[self.digest]

    def expecting(self, after: Repository, output: Output) -> Repository:
        """The edited repository, which owes the proof that this overlay then renders so."""
        assert after.expected
        build = self.within(after)
        for refusal in build.refusals:
            raise refusal
        if build.digest == self.digest:
            raise self.file.refusal("The edit was not made, because it would have had no effect.")
        expectation = Expectation(self.folder, build._files, output)
        return after.expecting(after.expected.with_edit(self.digest, build.digest, expectation))

    @cached_property
    def settings(self) -> Settings:
        return Settings(self.repository, self._reach)

    @cached_property
    def digest(self) -> str:
        """Of the inputs. An entry that is left out counts as one that was never written."""
        digest = hashlib.sha256(self.folder.encode(errors="replace"))
        for path, file in sorted(self.inputs.items()):
            content = file.content
            if self.repository.overlays.is_kustomization(file) and file.manifests:
                content = repr(branches.kept_settings(file, self.left_out)).encode()
            digest.update(f"\0{path!r}{len(content)}\0".encode() + content)
        return digest.hexdigest()

    @cached_property
    def _files(self) -> dict[str, bytes]:
        return {path: branches.without(file, self.left_out) for path, file in self.inputs.items()}

    def may_name(self, word: str) -> bool:
        """False when no input has the word, and no prefix or suffix could complete it."""
        for file in self.inputs.values():
            settings = file.manifests if self.repository.overlays.is_kustomization(file) else ()
            affixes = (each.word(key) for each in settings for key in ("namePrefix", "nameSuffix"))
            if word.encode() in file.content or any(each and each in word for each in affixes):
                return True
        return False

    def tracer(self) -> Tracer:
        return Tracer(self.repository, self.folder, self.inputs)

    def objects(self, kinds: tuple[str, ...] | None) -> list[Manifest]:
        """As rendered. Each knows where its fields are written, and how to edit them there."""
        found = []
        tracer = self.tracer()
        for index, each in enumerate(self.rendered):
            if kinds is None or each.kind in kinds:
                traced = tracer.find(each)
                document = RenderedDocument(
                    traced.defined.file if traced else self.file,
                    each.data,
                    partial(origin_of, traced, self.file),
                    partial(self._write, index),
                    self.name,
                )
                found.append(Manifest(document, (), each.data))
        return found

    def _write(self, index: int, edits: list[FieldEdit]) -> Repository:
        """A new field goes in the overlay's own patch, or in the base if that reaches too far."""
        try:
            return self._attempt(index, edits, nearest=True)
        except Unsafe as refusal:
            try:
                return self._attempt(index, edits, nearest=False)
            except Unsafe:
                if self.repository.avoided:
                    return self._patched(index, edits)
                raise refusal from None

    def _patched(self, index: int, edits: list[FieldEdit]) -> Repository:
        """With a new patch in the overlay itself, for a base that others share."""
        target = self.rendered[index]
        traced = Tracer(self.repository, self.folder, self.inputs).find(target)
        patched = with_patch(self.file, traced.defined if traced else target, target, edits)
        repository = self.repository.with_file(patched)
        if self.defers_proof:
            return self._deferred(repository, index, edits, traced, [patched.path])
        after = self.within(repository).rendered
        prove_rendering(self.rendered, after, target, edits, patched.manifests[0].source_of())
        return repository

    def _attempt(self, index: int, edits: list[FieldEdit], *, nearest: bool) -> Repository:
        repository, target = self.repository, self.rendered[index]
        places, traced = [], None
        for edit in edits:
            traced = self.within(repository).tracer().find(target)
            if traced is None:
                raise self.file.refusal(
                    f"{target.kind} {target.name} is generated or renamed in a way that cannot be "
                    "traced to a file."
                )
            home, translated = translated_edit(traced, edit, nearest=nearest)
            places.append(home)
            repository = write_under(repository, home, [translated])
        if self.defers_proof:
            return self._deferred(repository, index, edits, traced, [x.file.path for x in places])
        after = self.within(repository).rendered
        prove_rendering(self.rendered, after, target, edits, places[-1].source_of())
        return repository

    def _deferred(
        self,
        after: Repository,
        index: int,
        edits: list[FieldEdit],
        traced: TracedObject | None,
        files: list[str],
    ) -> Repository:
        """The edits of one rendered object, which were made in these files, await their proof."""
        build, target = self.within(after), self.rendered[index]
        is_certain = traced is not None and build.settings.pass_on(
            edits,
            written=traced.defined,
            target=target,
            rendered=self.rendered,
            files=files,
            tracer=build.tracer(),
        )
        return self.expecting(after, self.output.with_edits(index, edits, is_certain=is_certain))


def refuted_in(repository: Repository, *, is_pushed: bool) -> set[str]:
    """The overlays that do not render as expected.

    One that is certain to is still rendered if it is about to be pushed as it stands.
    """
    refuted = set()
    for each in repository.expected.pending.values() if repository.expected else ():
        if each.output.is_certain and not (is_pushed and _is_current(repository, each)):
            continue
        try:
            if not each.output.is_met_by(render(repository, each.folder, each.files)):
                refuted.add(each.folder)
        except Unsafe:
            refuted.add(each.folder)
    return refuted


def _is_current(repository: Repository, expectation: Expectation) -> bool:
    """False once a later edit, which another expectation answers for, has changed a resource."""
    files = ((repository.files[path], content) for path, content in expectation.files.items())
    return all(x.content == old or repository.overlays.is_kustomization(x) for x, old in files)


def render(
    repository: Repository,
    folder: str,
    files: Mapping[str, bytes],
    subject: SourceFile | None = None,
) -> tuple[Manifest, ...]:
    """A failure names `subject`, or else the folder's kustomization."""
    built, files = without_built_in_schema(folder, files)
    # Flux lifts this restriction too. Every path was found among the inputs.
    arguments = ["build", "--load-restrictor=LoadRestrictionsNone", f"{sandbox.TREE}/{built}"]
    subject = subject or repository.overlays.kustomizations[folder]
    return sandbox.render(repository, "kustomize", arguments, files, subject).manifests
