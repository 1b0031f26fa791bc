"""Recognizers and locators as the workers get them: a name, options, and a model in the store."""

import hashlib
import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from faceflow import locations
from faceflow.arrays import Array, Arrays
from faceflow.engine.devices import Caller, Resident
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.listing import stamps
from faceflow.engine.run import Run
from faceflow.engine.store import Block, DamagedBlockError
from faceflow.errors import InputError
from faceflow.pipeline.versions import code_version, version_of
from faceflow.plugins import finding
from faceflow.plugins.faults import calling
from faceflow.plugins.hub import published_for
from faceflow.plugins.loading import Code, using
from faceflow.plugins.side_files import beside
from faceflow.recognizers.base import Recognizer
from faceflow.recognizers.copies import Copies
from faceflow.recognizers.hardening import Hardened
from faceflow.recognizers.whitening import Whitening

_LARGEST_BARE_GRAPH = 2**24  # bytes


@dataclass(frozen=True)
class Model:
    """Small and hashable. Its fingerprint covers the code, the options and the content of everything loaded."""

    kind: finding.PluginKind
    name: str
    options: str  # JSON
    folder: str
    version: str = ""
    parts: tuple[tuple[Block, str], ...] = ()  # the blocks that `load` gets, each with the digest of its content
    code: Code | None = None  # of a user's plug-in
    flip: bool = False  # whether a recognizer adds the mirror image's template to a face's own
    raw: bool = False  # whether its templates keep their length, to be pooled
    harden: str = ""  # JSON: a list of the conditions that a hardened recognizer expects, which may be empty

    def __post_init__(self) -> None:
        key, verb = ("flip", "mirror") if self.flip else ("harden", "disturb")
        if getattr(self, key) and not self.parts and not ((own := self._plugin()).reads_images and own.has_vectors):
            cause = "its templates cannot be added up" if own.reads_images else f"it reads no images to {verb}"
            raise InputError(f"The recognizer {self.name!r} cannot use {key}, since {cause}. Remove {key}.")

    @classmethod
    def choose(cls, kind: finding.PluginKind, name: str, options: dict[str, Any], folder: str) -> "Model":
        """Checks the name and the options."""
        code = finding.code_of(kind, name, "" if locations.is_url(folder) else str(Path(folder).absolute()))
        model = cls(kind, name, json.dumps(options, sort_keys=True), folder, code=code)
        declared = model.create().version
        # A declared version vouches for the libraries and programs that cannot be found.
        own = (code.digest, "" if declared else code.unknown_libraries, version_of(code.library)) if code else ()
        return replace(model, version=fingerprint(declared, own))

    @property
    def plugin(self) -> type[Any]:
        with using(self.code):
            return finding.find(self.kind, self.name)

    @property
    def fingerprint(self) -> str:
        # A file of embeddings counts by its rows, in the keys of the faces.
        files = self.plugin.file_options if getattr(self.plugin, "reads_images", True) else ("file",)
        options = {key: value for key, value in json.loads(self.options).items() if key not in files}
        code = code_version(*self.plugin.__mro__)
        contents, hardening = [own for _, own in self.parts], self.harden and (self.harden, code_version(Hardened))
        return fingerprint(code, self.name, options, self.version, self.flip, self.raw, hardening, contents)

    @property
    def copies(self) -> Copies:
        """Of each image that a hardened recognizer enrols."""
        return Copies.expecting(json.loads(self.harden), self.flip)

    @property
    def blocks(self) -> Sequence[Block]:
        return [block for block, _ in self.parts]

    @property
    def has_own_load(self) -> bool:
        """Whether a user's code runs as this recognizer is loaded."""
        return not self._plugin()._is_built_in("load")

    def create(self) -> Any:
        """A new instance with nothing loaded."""
        return Hardened(self._plugin(), self.copies) if self.harden else self._plugin()

    def _plugin(self) -> Any:
        with using(self.code):
            return finding.create(self.kind, self.name, json.loads(self.options))

    def open(self) -> Any:
        """This thread's loaded instance."""
        with using(self.code):  # for the modules that it imports late
            pass
        return _opened(self, threading.get_ident())

    def loaded(self, arrays: Arrays, shares_gpu: bool = False) -> Any:
        """A new instance, ready for use. Until its whitening is among the arrays, a recognizer is not hardened."""
        plugin = self._plugin()
        whitening, arrays = Whitening.among(arrays) if self.harden else (None, arrays)
        if shares_gpu and getattr(plugin, "_wants_gpu", False):
            files = [digest for block, digest in self.parts if block.stage == "file"]
            key = fingerprint(self.name, self.options, self.version, files)  # flipped or hardened, it is one network
            plugin._on_gpu = Caller.of(Resident(key, self._loaded_on_gpu))
        with calling(plugin, "load", image=""):
            plugin.load(arrays)
        if self.flip or (self.raw and type(plugin).embed_faces is Recognizer.embed_faces):  # a fused path stays
            vars(plugin)["embed_faces"] = partial(plugin._embed_as, flip=self.flip, raw=self.raw)
        return Hardened(plugin, self.copies, whitening) if whitening else plugin

    def _loaded_on_gpu(self, number: int) -> Any:
        plugin, arrays = self._plugin(), self.arrays()
        plugin._use_gpu(number)
        with calling(plugin, "load", image=""):
            plugin.load(arrays)
        return plugin

    def arrays(self) -> Arrays:
        arrays: Arrays = {}
        for block, digest in self.parts:
            arrays |= block.read()
            if block.content_digest() != digest:
                raise DamagedBlockError(f"{block.path} was replaced during the run")
        return arrays

    def with_block(self, block: Block) -> "Model":
        return replace(self, parts=(*self.parts, (block, block.content_digest())))

    def files(self) -> dict[str, str]:
        """The location of each option that names a file. A published model that is given none is fetched."""
        options = json.loads(self.options)
        named = [key for key in self.plugin.file_options if options.get(key)]
        files = {key: locations.resolve(str(options[key]).replace("\\", "/"), self.folder) for key in named}
        published = None if "model" in files else published_for(self.plugin)
        return files | ({"model": published.path()} if published else {})

    def missing_files(self) -> list[str]:
        try:
            sizes = self._sizes()
        except InputError as error:
            return [str(error)]
        return [
            f"The {_role(key)} of the {self.kind} {self.name!r}, {url}, does not exist. Correct it."
            for (key, url), size in sizes.items()
            if not size
        ]

    def file_bytes(self) -> int:
        """The size of its files. A web server may not state one."""
        return sum(int(size) for size in self._sizes().values() if size.isdigit())

    def read_files(self) -> Arrays:
        """What `load` gets of its files."""
        return {key: content for key, _, content in self._contents()}

    def with_files(self, run: Run) -> "Model":
        """Copy its files into the store, where every worker can reach them, and note their checksums."""
        if self.parts:
            return self
        contents = list(self._contents())
        run.checksums[self] = [(key, url, hashlib.sha256(content.data).hexdigest()) for key, url, content in contents]
        arrays = {key: content for key, _, content in contents}
        return self.with_block(run.keep("file", fingerprint(arrays), arrays)) if arrays else self

    def _contents(self) -> Iterator[tuple[str, str, Array]]:
        """The key, location and content of each file."""
        for key, url in self.files().items():
            yield key, url, (content := self._read(key, url))
            yield from ((own, at, self._read(own, at)) for own, at in self._side_files(key, url, content).items())

    def _sizes(self) -> dict[tuple[str, str], str]:
        """By key and location; "" for a missing file. A large file is not read just to ask for its side files."""
        files = self.files()
        for key, stamp in zip(list(files), stamps(list(files.values())), strict=True):
            size = stamp.partition(" ")[0]
            if hasattr(self.plugin, "_side_files") and size.isdigit() and int(size) < _LARGEST_BARE_GRAPH:
                files |= self._side_files(key, files[key], self._read(key, files[key]))
        found = stamps(list(files.values()))
        return {file: stamp.partition(" ")[0] for file, stamp in zip(files.items(), found, strict=True)}

    def _side_files(self, key: str, url: str, content: Array) -> dict[str, str]:
        names = self.plugin._side_files(content) if key == "model" and hasattr(self.plugin, "_side_files") else ()
        return {f"{key}.{number}": beside(url, name) for number, name in enumerate(names)}

    def _read(self, key: str, url: str) -> Array:
        try:
            return np.frombuffer(locations.read_bytes(url), np.uint8)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            problem = f"The {self.kind} {self.name!r} cannot read its {_role(key)}, {url}. Correct the path."
            raise InputError(problem) from error


def _role(key: str) -> str:
    return "model's external data" if "." in key else key


@lru_cache(maxsize=8)
def _opened(model: Model, thread: int) -> Any:
    return model.loaded(model.arrays(), shares_gpu=True)
