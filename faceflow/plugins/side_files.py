"""Find the files that a model file names. They must lie in its folder, since their content goes into the store."""

from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from faceflow import locations
from faceflow.errors import InputError


def beside(model: str, name: str) -> str:
    """The location of a file that the `model` names."""
    relative = PureWindowsPath(name)  # which takes both kinds of slash
    if relative.parts and not relative.anchor and ".." not in relative.parts and not {":", "\0"} & set(name):
        tail = relative.as_posix()
        location = f"{locations.parent(model)}/{quote(tail) if locations.on_the_web(model) else tail}"
        if _stays(model.removeprefix("file://"), location.removeprefix("file://")):
            return location
    raise InputError(
        f"The model {model} keeps weights in {name!r}, which is outside its folder. "
        "Export it again, with its external data beside it."
    )


def _stays(model: str, location: str) -> bool:
    """A link may also lead to where the model's own does, as in Hugging Face's cache."""
    folders = Path(model).parent.resolve(), Path(model).resolve().parent
    return locations.is_url(model) or any(map(Path(location).resolve().is_relative_to, folders))
