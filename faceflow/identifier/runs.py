"""Take one result row's system, gallery and threshold out of a store."""

import io
import json
import os
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from faceflow.arrays import Array, Arrays
from faceflow.engine.listing import read_ahead
from faceflow.engine.publishing import kind_of
from faceflow.engine.store import Block, DamagedBlockError
from faceflow.errors import InputError
from faceflow.experiment.axes import CLEAN
from faceflow.identifier.system import System, finds_eyes
from faceflow.locations import is_url, read_bytes
from faceflow.pipeline.models import Model
from faceflow.results.rates import FACTORS, RANKING_COMMITTEES, label
from faceflow.results.row_names import rows_named
from faceflow.results.systems import SYSTEMS, built_in_code
from faceflow.studies.results import Results, open_results

_STUDIES_WITHOUT = {"scores": "a file of scores, which has no recognizer", "components": "a components study"}


class Deployable(NamedTuple):
    row: str
    threshold: float | None
    search_threshold: float | None
    system: System
    subjects: list[str]
    templates: list[Array]


class _Offer(NamedTuple):
    """A row of the summary, and its lane's system."""

    row: dict[str, Any]
    about: dict[str, Any] | None

    @property
    def obstacle(self) -> str:
        if not self.about:
            return "its embeddings come from a file, so it has no model to run on a new image"
        if self.row["committee"] in RANKING_COMMITTEES:
            return f"{self.row['committee']} only ranks, so it has no distance and no threshold"
        return ""

    @property
    def needs_points(self) -> bool:
        return not self.about or not finds_eyes(self.about["sides"]["probe"])


def take_row(url: str | os.PathLike[str], name: str | None, options: Mapping[str, Any]) -> Deployable:
    results = open_results(url)
    record = _record(results)
    systems = {(one["recognizer"], one["eyes"]): one for one in json.loads(record["systems"].tobytes())}
    clean = (row for row in results.summary["results"] if row.get("condition", CLEAN) == CLEAN)
    offers = {label(row): _Offer(row, systems.get((row["recognizer"], row["eyes"]))) for row in clean}
    name, (row, about) = _chosen(name, offers)
    assert about
    try:
        arrays = [_arrays(results.store_url, model) for model in about["models"]]
        blocks = [Block(results.store_url, *address) for address in about.pop("gallery")]
        stored = list(read_ahead(Block.read, blocks, 8 * is_url(results.store_url)))
    except DamagedBlockError as error:
        raise InputError(
            f"The cache of {results.store_url} no longer holds {name}: {error}. Run the experiment again."
        ) from None
    if not (templates := [block["templates"] for block in stored if len(block["templates"])]):
        raise InputError(f"{name} enrolled nobody. The run's cases.html says why.")
    places = record[about.pop("places")][np.concatenate([block["failures"] == b"" for block in stored])]
    subjects = np.array(json.loads(record["subjects"].tobytes()), object)[places].tolist()
    if not finds_eyes(about["sides"]["gallery"]):
        about["sides"]["gallery"] = about["sides"]["probe"]
    system = System(about | {"committee": row["committee"]}, arrays, options)
    _refuse_other_code(system)
    if "sample" in results.summary:
        print(f"{results.run} is a trial, so its gallery has only the subjects of its --sample.", file=sys.stderr)
    advice = [one for one in results.summary.get("recommendations", ()) if one["added"] and one["row"] == name]
    return Deployable(name, *_thresholds(row, advice, offers), system, subjects, templates)


def _thresholds(
    row: dict[str, Any], advice: list[dict[str, Any]], offers: dict[str, _Offer]
) -> tuple[float | None, float | None]:
    """For a pair and for a search. An application meets new people, but the user's own threshold stays as it is."""
    working = row.get("working") or {}
    is_given = working.get("basis") == "deployed"
    point = (not is_given and working.get("new_people")) or row.get("deployed") or working
    for advised in advice:
        if kept := advised["threshold"]:  # at the plain row's FMR
            point = kept.get("new_people") or kept["remedied"]
            is_given = _chosen(advised["plain_row"], offers)[1].row["working"]["basis"] == "deployed"
    search = row.get("search") or (point if is_given else {})  # a pair list measures no search
    return point.get("threshold"), search.get("threshold")


def _record(results: Results) -> Arrays:
    if what := _STUDIES_WITHOUT.get(kind_of(results.summary)):
        raise InputError(f"{results.url} is {what}, and has no gallery to search. Name another run as URL/runs/ID.")
    if "unlisted" in results.summary.get("counts", ()):
        raise InputError(
            f"{results.url} has a gallery of {results.summary['counts']['gallery']:,} entries, and an Identifier, "
            "which holds them in memory, takes 2 million. Run the experiment on a part of the gallery."
        )
    try:
        with np.load(io.BytesIO(read_bytes(f"{results.url}/{SYSTEMS}")), allow_pickle=False) as packed:
            return {"systems": packed["systems"], "subjects": packed["subjects"], **packed}
    except FileNotFoundError:
        problem = f"has no {SYSTEMS}, which an earlier release of faceflow did not write"
    except (BadZipFile, ValueError, EOFError, KeyError, NotImplementedError):
        problem = f"has a damaged {SYSTEMS}"
    raise InputError(f"{results.url} {problem}. Run the experiment again.")


def _chosen(name: str | None, offers: dict[str, _Offer]) -> tuple[str, _Offer]:
    """Where several rows fit, those that cannot be deployed give way, and then those that need points."""
    short = {"/".join(offer.row[factor] for factor in FACTORS): offer for offer in offers.values()}
    bare = "/".join(part for part in (name or "").split("/") if part != CLEAN or short.keys() == offers.keys())
    names = rows_named(name if name in short else bare, list(short), "row") if bare else list(short)
    if not (usable := [one for one in names if not short[one].obstacle]):
        others = [one for one in short if not short[one].obstacle]
        remedy = f"Choose among {', '.join(others)}." if others else "The run has no row that can."
        raise InputError(f"{names[0]} cannot be deployed: {short[names[0]].obstacle}. {remedy}")
    best, *others = [one for one in usable if not short[one].needs_points] or usable
    if others:
        raise InputError(f"The row may be any of {', '.join([best, *others])}. Name one with --row, or row= in Python.")
    return best, short[best]


def _arrays(store: str, about: dict[str, Any]) -> Arrays:
    parts = tuple((Block(store, stage, key), content) for stage, key, content in about.pop("parts"))
    return Model(about["kind"], about["name"], "{}", "", parts=parts).arrays()


def _refuse_other_code(system: System) -> None:
    recognizer = system.models[0].model
    if built_in_code(recognizer) != system.about["models"][0]["faceflow"]:
        raise InputError(
            f"The recognizer {recognizer.name!r} has changed since the run, which had another version of faceflow, "
            "OpenCV or Pillow. Install the `versions` of its summary.json, or run the experiment again."
        )
