"""The published model files that are known by name. Each is fetched once from its makers, and held to its checksum."""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

from faceflow.errors import InputError
from faceflow.plugins import BUILT_IN
from faceflow.redaction import without_secrets


class Published(NamedTuple):
    kind: str
    name: str
    repository: str  # on huggingface.co
    file: str
    sha256: str

    def path(self) -> str:
        """The file in the hub's cache. A sound copy there causes no request."""
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache  # slow to import

        # It reads DO_NOT_TRACK on import, which in a user's program may come before faceflow's.
        was_quiet, constants.HF_HUB_DISABLE_TELEMETRY = constants.HF_HUB_DISABLE_TELEMETRY, True
        try:
            cached = try_to_load_from_cache(self.repository, self.file)
            if isinstance(cached, str):
                if self._is_at(cached):
                    return cached
                Path(cached).unlink(missing_ok=True)  # a forced download would leave this link as it is
            print(f"Fetching {self.file} from {self.repository} on Hugging Face.", file=sys.stderr)
            fetched = hf_hub_download(self.repository, self.file, token=False, force_download=isinstance(cached, str))
        except Exception as error:  # those of the hub, of its HTTP client and of the disk share no other base
            raise self._error(f"cannot be fetched ({_reason(error)})") from None
        finally:
            constants.HF_HUB_DISABLE_TELEMETRY = was_quiet
        if not self._is_at(fetched):
            raise self._error(f"was fetched, but does not have the SHA-256 {self.sha256}")
        return fetched

    def _is_at(self, path: str) -> bool:
        return hashlib.sha256(Path(path).read_bytes()).hexdigest() == self.sha256

    def _error(self, problem: str) -> InputError:
        return InputError(
            f"The model of the {self.kind} {self.name!r} {problem}. Get {self.file} from "
            f"https://huggingface.co/{self.repository}, and name the file: "
            f'{self.kind}s = [{{name = "{self.name}", model = "PATH"}}].'
        )


PUBLISHED = [
    Published(
        "locator",
        "yunet",
        "opencv/face_detection_yunet",
        "face_detection_yunet_2023mar.onnx",
        "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
    ),
    Published(
        "recognizer",
        "sface",
        "opencv/face_recognition_sface",
        "face_recognition_sface_2021dec.onnx",
        "0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
    ),
]


def published_for(plugin: type) -> Published | None:
    """The default `model` of a plug-in, which a subclass inherits."""
    classes = {f"{one.__module__}:{one.__name__}" for one in plugin.__mro__}
    return next((one for one in PUBLISHED if BUILT_IN[one.kind][one.name] in classes), None)


def _reason(error: BaseException) -> str:
    """The hub's own words advise a token or blame the connection, whatever went wrong."""
    cause = error.__cause__ or error
    if status := getattr(getattr(cause, "response", None), "status_code", None):
        return f"the server answered with status {status}"
    return without_secrets(f"{type(cause).__name__}: {cause}").rstrip(".")
