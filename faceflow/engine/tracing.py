"""Find one person in a store: by their name in any spelling, and by their images under any name.

Subjects and images go by their tags. Two subjects of one manifest are two people.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, product
from typing import NamedTuple

from faceflow.engine.fingerprints import fingerprint, image_tags, subject_tag
from faceflow.engine.inventory import Inventory
from faceflow.engine.publishing import kind_of
from faceflow.engine.rosters import read_rosters
from faceflow.engine.run import is_per_item
from faceflow.engine.spellings import as_it_looks, folded, guesses
from faceflow.engine.store import DamagedBlockError
from faceflow.errors import InputError

_UNRECORDED = "it may have their images under another name, and does not record which are whose"


class _Batch(NamedTuple):
    """Some images, each of one of these subjects."""

    subjects: set[str]
    images: set[str]


class Trace:
    def __init__(self, inventory: Inventory, subject: str) -> None:
        self._inventory, self.rosters = inventory, read_rosters(inventory)
        self._casts = {run: set(its["subjects"]) for run, its in inventory.provenance.items()}
        self._casts |= {path: set(roster.names) for path, roster in self.rosters.items()}
        self.known: set[str] = _union(self._casts.values())
        """Everyone whom a run or a roster names."""
        self._mixed = dict(self._batches())
        self._casts |= {path: batch.subjects for path, batch in self._mixed.items()}
        self.names: set[str] = set()
        """The person's, in any spelling. All that is tagged with one is theirs."""
        self.aliases: set[str] = set()
        """Other names that their images have had. Elsewhere such a name may be somebody else's."""
        self.images: set[str] = set()
        self.holders: set[str] = set()
        """The runs, rosters and `read` blocks with one of their images."""
        self.doubts: dict[str, str] = {}
        """The runs that may hold them or not, each with the reason."""
        self._spelled = {tag: name for roster in self.rosters.values() for tag, name in roster.names.items()}
        self._follow_spellings(subject)
        self._strangers = self._companions(self.names)
        self._follow_rosters()
        self._follow_batches()
        self._doubt(self._runs_naming(self.aliases - self._strangers), "it has a name that their images have had")

    def other_names(self, subject: str) -> list[str]:
        """To be shown."""
        tags = (self.names | self.aliases) - {subject_tag(subject)}
        return sorted({repr(self._spelled[tag]) if tag in self._spelled else "one more subject" for tag in tags})

    def saved_models(self, trained: set[str]) -> set[str]:
        """The copies of aam.npz that the person helped to train. `trained` are the blocks known to be theirs."""
        records, files = self._inventory.records, set(self._inventory.below("cache/file"))
        models = files & _union(its["parents"] for path, its in records.items() if path.startswith("cache/regions/"))
        unsigned = {path for path in files & records.keys() if not records[path]["subjects"]}
        theirs = {path for path in files & records.keys() if self.images.intersection(records[path]["subjects"])}
        for original in self._inventory.below("cache/aam") if unsigned else ():
            with suppress(DamagedBlockError):
                copy = {f"cache/file/{fingerprint(self._inventory.block(original).read())}"} & unsigned
                models -= copy
                theirs |= copy if original in trained else set()
        self._doubt(self._runs_using(models & unsigned), "its saved aam.npz does not record whose faces trained it")
        return theirs

    def _follow_spellings(self, subject: str) -> None:
        stored = self.known.union(*(record["subjects"] for record in self._inventory.records.values()))
        key, exact = folded(subject), subject_tag(subject)
        found = {tag: name for name in guesses(subject) if (tag := subject_tag(name)) in stored}
        found |= {tag: name for tag, name in self._spelled.items() if folded(name) == key}
        self._spelled |= found
        self.names = set(found)
        if any(len(cast & self.names) > 1 for cast in self._casts.values()):
            self.names = {tag for tag, name in found.items() if as_it_looks(name) == as_it_looks(subject)}
            if exact in found:
                self.names -= self._companions({exact})
            if not self.names or any(len(cast & self.names) > 1 for cast in self._casts.values()):
                choices = ", ".join(map(ascii, sorted(found.values())))
                raise InputError(f"{subject!r} could be several people: {choices}. Spell one of them exactly.")
            undecided = found.keys() - self.names - self._companions(self.names)
            self._doubt(self._runs_naming(undecided), "it has a spelling that fits more than one person")

    def _follow_rosters(self) -> None:
        """Whoever has mostly the same images is the same person. A stray image is of the last subject to have it."""
        own = {path: self.names & roster.names.keys() for path, roster in self.rosters.items()}
        grown = True
        while grown:
            claimed = _union(roster.images_of(own[path]) for path, roster in self.rosters.items())
            owners = {path: roster.owners_of(claimed) for path, roster in self.rosters.items()}
            for path, held in owners.items():  # a picture of several people tells nothing of who is who
                claimed -= {image for image, tags in held.items() if tags & own[path] and tags - own[path]}
            grown = False
            for path, held in owners.items():
                for tag in _union(held[image] for image in claimed & held.keys()) - own[path] - self._strangers:
                    its = self.rosters[path].images_of({tag})
                    if 2 * len(its & claimed) > min(len(its), len(claimed)):
                        own[path].add(tag)
                        grown = True
        is_theirs = {image: bool(tags & own[path]) for path, held in owners.items() for image, tags in held.items()}
        self.images = {image for image in claimed if is_theirs[image]}
        for path, held in owners.items():
            if tags := own[path].union(*(held[image] for image in self.images & held.keys())):
                self.aliases |= tags - self.names
                self.holders |= {path, *(self._runs_using({path}) & self._runs_naming(tags))}
            if (moved := self.rosters[path].images_of(own[path]) & claimed) and not moved & self.images:
                later = {other for other in owners if moved & owners[other].keys()}
                self._doubt(self._runs_using(later), "it gives the images that were theirs to another subject")

    def _follow_batches(self) -> None:
        """Where there is no roster, or it was pruned, these still list images and subjects, but not who has which."""
        read = {path: batch for path, batch in self._mixed.items() if is_per_item(path)}
        self.holders |= {path for path, batch in read.items() if batch.images & self.images}
        unlisted = self._inventory.provenance.keys() - self._runs_using(set(self.rosters))
        used = _union(self._inventory.provenance[run]["blocks"] for run in unlisted)
        batches = [(path, batch) for path, batch in read.items() if path in used]
        for run in unlisted:  # an earlier erasure takes some of its blocks
            covered = _union(read[path].subjects for path in read.keys() & self._inventory.provenance[run]["blocks"])
            if self._casts[run] - covered - self._strangers and kind_of(self._inventory.summary(run)) != "scores":
                self._doubt([run], _UNRECORDED)
        theirs = [batch for _, batch in batches if batch.subjects & self.names]
        theirs += [batch for batch in self._mixed.values() if batch.subjects & (self.names - self.known)]
        possible = _union(batch.images for batch in theirs)
        for path, roster in self.rosters.items():
            for tag in _union(roster.owners_of(possible).values()) - self._strangers - self.names - self.aliases:
                batches.append((path, _Batch({tag}, roster.images_of({tag}))))
        for one, (path, other) in product([*theirs, _Batch(set(), self.images)], batches):
            if other.subjects & self.names or not one.images & other.images:
                continue
            suspects, others = other.subjects - self._strangers, one.subjects - self.names
            runs = self._runs_using({path}) & (unlisted if path in read else self._casts.keys())
            must_hold_one = one.images <= other.images or (
                not others & other.subjects and others <= self._companions(suspects)
            )
            if must_hold_one and len(suspects) == 1:
                self.aliases |= suspects
                self.holders |= {path, *(runs & self._runs_naming(suspects))}
            elif suspects or not others:
                runs &= self._runs_naming(suspects or other.subjects)
                self._doubt(runs, _UNRECORDED)

    def _batches(self) -> Iterator[tuple[str, _Batch]]:
        """The `read` blocks, and the saved models, whose records tag both subjects and images."""
        for path in self._inventory.below("cache/read"):
            try:
                notes = self._inventory.block(path).notes()
            except DamagedBlockError:
                continue
            images = image_tags(notes["digests"][notes["failures"] == b""]).astype(str)
            yield path, _Batch(set(self._inventory.records[path]["subjects"]), set(images.tolist()))

        for path in self._inventory.below("cache/file"):
            if tags := set(self._inventory.records.get(path, {}).get("subjects", ())):
                trained_on = _union(roster.owners_of(tags) for roster in self.rosters.values())
                yield path, _Batch(tags - trained_on, trained_on)

    def _companions(self, tags: set[str]) -> set[str]:
        return _union(cast for cast in self._casts.values() if cast & tags) - tags

    def _runs_naming(self, tags: set[str]) -> set[str]:
        return {run for run in self._inventory.provenance if self._casts[run] & tags}

    def _runs_using(self, blocks: set[str]) -> set[str]:
        return {run for run, its in self._inventory.provenance.items() if blocks.intersection(its["blocks"])}

    def _doubt(self, runs: Iterable[str], reason: str) -> None:
        self.doubts = dict.fromkeys(runs, reason) | self.doubts


def _union(groups: Iterable[Iterable[str]]) -> set[str]:
    return set(chain.from_iterable(groups))
