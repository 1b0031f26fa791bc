"""Signature sets of NIST's Biometric Evaluation Environment, which OpenBR uses too."""

import re
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from faceflow.datasets.importers.base import Imported, ImportedImage, Options, eye_cells, metadata
from faceflow.datasets.importers.finding import ImageFolder, below, image_folder, is_folder, list_files, role_lists
from faceflow.datasets.problems import Problems
from faceflow.datasets.tables import column_name
from faceflow.datasets.text import read_text
from faceflow.errors import InputError

_OPENBR_POINT = re.compile(r"\(\s*(-?\d+(?:\.\d+)?)\s*,\s*(-?\d+(?:\.\d+)?)\s*\)")


def read(source: str, options: Options) -> Imported:
    imported = Imported()
    if is_folder(source):
        sigsets = [below(source, path) for path in list_files(source) if path.lower().endswith(".xml")]
        lists = role_lists(options, sigsets, imported.notes) or ({"": sigsets[0]} if len(sigsets) == 1 else {})
        if not lists:
            raise InputError(f"{source} holds {len(sigsets)} .xml files. Name the sigsets with --gallery and --probe.")
    else:
        lists = role_lists(options, [], imported.notes)
        if source not in lists.values():
            lists = {"probe" if "gallery" in lists else "gallery" if lists else "": source, **lists}
    if "" not in lists and not lists.keys() >= {"gallery", "probe"}:
        raise InputError(f"{source}: roles need both a gallery and probes. Add --gallery or --probe with its sigset.")
    images = image_folder(source, options)
    for role, url in lists.items():
        imported.rows += _read_sigset(url, role, images)
    return imported


def _read_sigset(url: str, role: str, images: ImageFolder) -> list[ImportedImage]:
    problems = Problems(url)
    rows = []
    for line, subject, attributes in Presentations().read(url):
        name = attributes.pop("file-name", "")
        if not subject or not name:
            problems.add([line], "the signature has no name, or its presentation no file-name", "Add it.")
            continue
        row = {"image": images.find(name, line, problems), "subject": subject, "role": role}
        eyes = [_OPENBR_POINT.fullmatch(attributes.get(key, "")) for key in ("first_eye", "second_eye")]
        if eyes[0] and eyes[1]:
            row |= eye_cells(map(float, eyes[0].groups() + eyes[1].groups()))
            del attributes["first_eye"], attributes["second_eye"]
        rows.append(row | metadata(attributes, "bee"))
    problems.refuse()
    if not rows:
        raise InputError(f"{url} has no presentation inside a biometric-signature. Check that it is a sigset.")
    return rows


class Presentations(ContentHandler):
    """Each presentation's line, subject and attributes, with those of its signature."""

    def read(self, url: str) -> list[tuple[int, str, dict[str, str]]]:
        self._found: list[tuple[int, str, dict[str, str]]] = []
        self._signature: dict[str, str] = {}
        self._parser = create_parser()
        self._parser.setContentHandler(self)
        text = read_text(url)
        try:
            self._parser.feed(re.sub(r"\A(\s*)<\?xml.*?\?>", r"\1", text))  # as text, its encoding no longer applies
            self._parser.close()
        except SAXParseException as error:
            raise InputError(f"{url}, row {error.getLineNumber()}: {error.getMessage()}. Mend the XML.") from None
        except DefusedXmlException:
            raise InputError(f"{url} declares XML entities or an outside DTD. Remove its DOCTYPE.") from None
        return self._found

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        attributes = {column_name(key): value.strip() for key, value in attrs.items() if not key.startswith("xmlns")}
        if name.endswith("biometric-signature"):
            self._signature = attributes
        elif name.rpartition(":")[2] == "presentation":
            inherited = {key: value for key, value in self._signature.items() if key != "name"}
            line = self._parser.getLineNumber() or 0
            self._found.append((line, self._signature.get("name", ""), inherited | attributes))

    def endElement(self, name: str) -> None:
        if name.endswith("biometric-signature"):
            self._signature = {}
