"""Find a recognizer or an eye locator by name: built in, from an entry point, or as `module:Class`."""

import inspect
import traceback
from collections.abc import Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any, Literal

from faceflow.errors import InputError, suggestion
from faceflow.plugin_sources import current_version

Kind = Literal["recognizer", "locator"]

_BASES = {"recognizer": "faceflow.recognizers.base:Recognizer", "locator": "faceflow.faces.locator:Locator"}
BUILT_IN = {
    "recognizer": {
        "pca": "faceflow.recognizers.pca:PCA",
        "lda": "faceflow.recognizers.lda:LDA",
        "ebgm": "faceflow.recognizers.ebgm:EBGM",
        "onnx": "faceflow.recognizers.onnx_model:OnnxModel",
    },
    "locator": {"adaboost": "faceflow.faces.adaboost:Adaboost", "yunet": "faceflow.faces.yunet:YuNet"},
}


def find(kind: Kind, name: str, folder: str | None = None) -> type[Any]:
    """With a `folder`, a user's module is also sought there, and imported again if it has been edited."""
    target = name if ":" in name else BUILT_IN[kind].get(name)
    if target is None:
        installed = {point.name: point.value for point in entry_points(group=f"faceflow.{kind}s")}
        if name not in installed:
            raise InputError(f"Unknown {kind} {name!r}. {suggestion(name, [*BUILT_IN[kind], *installed])}")
        target = installed[name]
    try:
        if folder is not None and name not in BUILT_IN[kind]:
            current_version(target.partition(":")[0], folder)
        found = resolve_name(target)
    except ModuleNotFoundError as error:
        raise InputError(
            f"The {kind} {name!r} cannot be imported: {error}. Install it, or put its module beside the experiment."
        ) from error
    except Exception as error:  # whatever the user's module raises
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f" ({frame.filename}, line {frame.lineno})" if frame.name == "<module>" else ""
        raise InputError(f"The {kind} {name!r} cannot be imported: {type(error).__name__}: {error}{place}") from error
    if not (isinstance(found, type) and issubclass(found, resolve_name(_BASES[kind]))):
        raise InputError(f"The {kind} {name!r} must be a subclass of {_BASES[kind].replace(':', '.')}.")
    return found


def create(kind: Kind, name: str, options: Mapping[str, Any]) -> Any:
    """An instance made with the user's options. A ValueError from the constructor counts as bad input."""
    plugin = find(kind, name)
    parameters = inspect.signature(plugin).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        for key in options.keys() - parameters.keys():
            raise InputError(f"The {kind} {name!r} has no option {key!r}. {suggestion(key, parameters)}")
    try:
        return plugin(**options)
    except (TypeError, ValueError, OSError) as error:
        raise InputError(f"The {kind} {name!r} cannot use its options: {error}") from error
