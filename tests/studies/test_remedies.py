"""`recommend = true`: the choice, what it may see, and what the run then says of it."""

import json
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

import faceflow
from faceflow.engine.fingerprints import subject_tag
from faceflow.errors import InputError
from faceflow.experiment.file import load_experiment
from faceflow.report import remedies as page
from faceflow.report.rows import ResultRows
from faceflow.results.score_scale import spelled
from faceflow.studies.catalogue import plan_of
from faceflow.studies.remedies.casting import MOST_PROBES, MOST_SUBJECTS, cast_for
from faceflow.studies.remedies.choosing import errors_of, judge
from faceflow.studies.remedies.kinds import NONE, Remedy, remedies_for

pytestmark = pytest.mark.blank_plots
PLUGINS = """
import numpy as np

from faceflow.faces.alignment import Crop
from faceflow.recognizers.base import Recognizer


class Sided(Recognizer):
    '''A subject is a colour, and the light from one side drowns it. The mirror image cancels the light.'''

    crop, points = Crop(8, 8, ((2, 4), (5, 4)), colour=True), 1
    weight = 30

    def embed(self, crops):
        hue = crops.mean((1, 2)) - crops.mean((1, 2, 3))[:, None]
        light = crops[:, :, :4].mean((1, 2, 3)) - crops[:, :, 4:].mean((1, 2, 3))
        own = np.column_stack([hue, self.weight * light]) + 1e-3
        return (own / np.linalg.norm(own, axis=1, keepdims=True)).astype(np.float32)


class Perfect(Sided):
    points, weight = 5, 0
"""
PEOPLE, MILD = 12, {"conditions": {"soft": {"blur": 0.02}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve hues train and twelve are tested, each in three lights."""
    folder, rows = tmp_path_factory.mktemp("remedies"), []
    for person in range(2 * PEOPLE):
        hue = 128 + 50 * np.cos(np.pi * person / PEOPLE + np.array([0, 2, 4]) * np.pi / 3)
        for sitting, light in enumerate(np.roll([0, 12, -12], person // 2)):
            picture = np.ones((48, 48, 3)) * hue + light * np.linspace(-1, 1, 48)[:, None]
            cv2.imwrite(str(folder / (name := f"{person}-{sitting}.png")), picture.round().astype(np.uint8))
            role = "train" if person % 2 else "probe" if sitting else "gallery"
            rows.append((name, f"person{person}", role, 18, 24, 29, 24))
    columns = ["image", "subject", "role", "eye1_x", "eye1_y", "eye2_x", "eye2_y"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "faces.csv", index=False)
    (folder / "hues.py").write_text(PLUGINS)
    return folder


def experiment(folder, change=None, **more):
    manifest = folder / "faces.csv"
    if change:
        change(pd.read_csv(manifest)).to_csv(manifest := folder / "changed.csv", index=False)
    recognizers = [{"name": "hues:Sided", "label": "sided"}]
    usual = {"recognizers": recognizers, "eyes": "marked", "committees": "single", "allow_duplicates": True}
    return usual | {"manifest": str(manifest), "folder": str(folder), "recommend": True} | more


def robustness(folder, change=None, **more):
    return experiment(folder, change, study="robustness", robustness=MILD, statistics={"cosine": 0.9}, **more)


@pytest.fixture(scope="module")
def run(folder, client):
    recognizers = [{"name": "hues:Sided", "label": "sided"}, {"name": "hues:Perfect", "label": "perfect"}]
    rules = [{"rate": "fmr", "at_most": 1}, {"rate": "rank1", "recognizer": "sided+flip", "at_least": 0.9}]
    return faceflow.evaluate(
        robustness(folder, recognizers=recognizers, gates={"rules": rules}), folder / "out", client
    )


def test_a_recognizer_gets_the_remedy_that_it_needs_and_a_perfect_one_none(run):
    sided, perfect = run.summary["recommendations"]
    assert (sided["remedy"], sided["row"], sided["line"]) == ("flip", "sided+flip/marked/single", "flip = true")
    assert (sided["trial"]["source"], sided["trial"]["conditions"]) == ("held-out", ["soft"])
    assert [(one["enrol_embeddings"], one["query_embeddings"]) for one in sided["trial"]["remedies"]] == [
        *((1, 1), (2, 2), (12, 1))
    ]
    assert (perfect["remedy"], perfect["line"], perfect["added"]) == ("none", None, None)
    assert len(perfect["trial"]["remedies"]) == 9
    assert all(one["query_ms"] > 0 and one["enrol_ms"] > 0 for one in perfect["trial"]["remedies"])
    report = Path(run.url, "report.html").read_text()
    assert "use flip: add flip = true to its table" in report
    assert "No remedy is recommended for perfect" in report
    assert "person1" not in report + json.dumps(run.summary)


def test_the_gain_and_the_threshold_are_those_of_the_rows(run):
    told, rows = run.summary["recommendations"][0], run.summary["results"]
    for part, condition in (("clean", "clean"), ("poor", "soft")):
        rank1 = {row["recognizer"]: row["rank1"] for row in rows if row["condition"] == condition}
        assert told[part]["rank1"]["difference"] == pytest.approx(rank1["sided+flip"] - rank1["sided"])
        assert told[part]["rank1"]["interval"][0] > 0
    results = run.measured().clean()
    plain, flipped = (
        results.dataset["distance"].sel(recognizer=name).values[0, 0][results.is_impostor]
        for name in ("sided", "sided+flip")
    )
    threshold = told["threshold"]["own_threshold"]
    assert 0 <= (-plain >= 0.9).sum() - (-flipped.astype(float) >= threshold).sum() <= 8  # ties may stay out
    assert faceflow.Identifier.from_run(run.url, row=told["row"]).threshold == -threshold


def test_the_overall_difference_is_the_remedys_gain_on_poor_captures(run):
    told, overall = run.summary["recommendations"][0], ResultRows(run.summary["robustness"]["overall"])
    change = overall.difference(*(tuple(told[name].split("/")) for name in ("plain_row", "row")))["rank1"]
    assert change == {key: pytest.approx(told["poor"]["rank1"][key]) for key in change}
    assert change["difference"] > 0


def test_only_a_gate_that_names_the_remedy_covers_it(run):
    covered = {(gate["rate"], gate["row"].partition("/")[0]) for gate in run.summary["gates"] if gate["passed"]}
    assert covered == {("fmr", "sided"), ("fmr", "perfect"), ("rank1", "sided+flip")}
    assert all(gate["passed"] for gate in run.summary["gates"])


def test_erasing_a_subject_can_reach_the_blocks_of_the_trial(run, folder):
    store = faceflow.engine.store.Store(folder / "out")
    for kind in ("trial", "clock"):
        records = [faceflow.engine.store.Block(store.url, kind, key).record() for key in store.names(f"cache/{kind}")]
        assert records and all(record["subjects"] and record["parents"] for record in records)
        tagged = {tag for record in records for tag in record["subjects"]}
        assert tagged <= {subject_tag(f"person{person}") for person in range(1, 2 * PEOPLE, 2)}


def test_other_probes_and_labels_change_nothing_of_the_trial_nor_does_a_sample(run, folder, client):
    def scrambled(faces):
        probes = faces.index[faces["role"] == "probe"]
        faces.loc[probes, "subject"] = np.roll(faces.loc[probes, "subject"], 5)
        return faces.drop(probes[::3])

    other = faceflow.evaluate(robustness(folder, scrambled), folder / "out", client, sample=8).summary
    assert other["recommendations"][0]["trial"] == run.summary["recommendations"][0]["trial"]
    assert other["recommendations"][0]["clean"] != run.summary["recommendations"][0]["clean"]
    assert not [
        path for path in (folder / "out/cache/trial").iterdir() if path.stat().st_mtime > Path(run.url).stat().st_mtime
    ]


def pair_list(folder):
    people = range(0, 2 * PEOPLE, 2)
    pairs = [
        (f"{one}-0.png", f"{other}-1.png", int(one == other), at % 2 + 1)
        for at, one in enumerate(people)
        for other in (one, (one + 4) % (2 * PEOPLE))
    ]
    pd.DataFrame(pairs, columns=["gallery_image", "probe_image", "same", "fold"]).to_csv(
        folder / "pairs.csv", index=False
    )
    return str(folder / "pairs.csv")


def test_the_remedy_of_a_pair_lists_deployed_threshold_can_search(folder, client):
    tested = experiment(folder, pairs=pair_list(folder), statistics={"cosine": 0.9})
    results = faceflow.evaluate(tested, folder / "out", client)
    (told,) = results.summary["recommendations"]
    app = faceflow.Identifier.from_run(results.url, told["row"])
    assert app.search_threshold == app.threshold == told["threshold"]["remedied"]["threshold"]


def test_a_recommended_hardening_is_deployed_at_the_threshold_for_new_people(folder, client, monkeypatch):
    def for_hardening(*trial):
        verdicts = {one: "chosen" if one == Remedy("harden") else "unclear" for one in trial[0]}
        return {one: own._replace(verdict=verdicts[one]) for one, own in judge(*trial).items()}

    monkeypatch.setattr("faceflow.studies.remedies.trial.judge", for_hardening)
    results = faceflow.evaluate(experiment(folder, statistics={"cosine": 0.9}), folder / "hardened", client)
    (told,) = results.summary["recommendations"]
    kept, new = (told["threshold"][part]["threshold"] for part in ("remedied", "new_people"))
    assert faceflow.Identifier.from_run(results.url, told["row"]).threshold == new < kept
    assert f"has not seen, accept a cosine of {spelled(-new)}" in Path(results.url, "report.html").read_text("utf-8")


def test_a_pair_list_without_held_out_subjects_uses_images_that_never_probe(folder, client):
    tested = experiment(folder, lambda faces: faces[faces["role"] != "train"], pairs=pair_list(folder))
    summary = faceflow.evaluate(tested, folder / "out", client).summary
    (told,) = summary["recommendations"]
    assert (told["trial"]["source"], told["trial"]["probes"]) == ("disturbed", PEOPLE)
    assert told["row"] in [f"{row['recognizer']}/{row['eyes']}/{row['committee']}" for row in summary["results"]]


def test_the_trial_is_capped_and_its_model_trains_on_other_subjects(tmp_path):
    roles = ["train"] * 900 + ["gallery", "probe", "probe"] * 20
    faces = pd.DataFrame({"image": [f"{at}.png" for at in range(960)], "subject": np.arange(960) // 3, "role": roles})
    faces.assign(eye1_x=1, eye1_y=1, eye2_x=9, eye2_y=1).to_csv(tmp_path / "faces.csv", index=False)
    for name in faces["image"]:
        (tmp_path / name).write_bytes(b"0")
    given = {"manifest": str(tmp_path / "faces.csv"), "eyes": "marked", "committees": "single"}
    plain = plan_of(load_experiment(given))
    source, inputs = cast_for(plain.inputs, trains=True)
    trained, enrolled, probed = (set(inputs.subjects[own]) for own in list(inputs.roles.by_name.values())[:3])
    assert (source, len(enrolled), len(inputs.roles.probes)) == ("held-out", MOST_SUBJECTS, MOST_PROBES)
    assert probed == enrolled and not trained & enrolled and max(map(int, trained | enrolled)) < 300
    extra = plan_of(load_experiment(given | {"recommend": True})).cost.faces - plain.cost.faces
    assert (2 * MOST_PROBES + 40) * 41**2 < extra < 1.1 * (2 * MOST_PROBES + 40) * 41**2


def test_a_line_gives_the_recognizer_that_was_run(folder):
    inputs = plan_of(load_experiment(experiment(folder, recognizers="pca"))).inputs
    (choice,) = inputs.experiment.recognizers
    for remedy in remedies_for(inputs, choice)[1:]:
        pasted = load_experiment(experiment(folder) | tomllib.loads(f"recognizers = [{remedy.line(choice)}]"))
        (own,), run = pasted.recognizers, remedy.choice(choice)
        assert (own.flip, own.harden, pasted.committees_of(own)) == (run.flip, run.harden, run.committees)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"study": "sensitivity"}, "cannot use recommend"),
        ({"recognizers": ["pca", {"name": "lda", "label": "pca+flip"}]}, "needs the label 'pca\\+flip'"),
        ({"change": lambda faces: faces[:3]}, "fewer than two subjects"),
    ],
)
def test_what_cannot_be_tried_is_refused(folder, more, message):
    with pytest.raises(InputError, match=message):
        plan_of(load_experiment(experiment(folder, **more)))


def test_the_error_counts_rejections_misses_and_failures():
    distances = np.full((4, 3), 5.0)
    distances[:, 0] = 1, 6, np.nan, 1
    assert errors_of(distances, np.array([0, 0, 0, -1]), np.array([0, 0, 0, 1], bool), True).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("flip", "harden", "chosen"),
    [
        ((0.2, 0.4), (0.2, 0.4), "none"),
        ((0.2, 0.2), (0.2, 0.195), "flip"),  # the dearer one is not clearly better
        ((0.2, 0.3), (0.2, 0.1), "harden"),
        ((0.2, 0.3), (0.25, 0.0), "flip"),  # it loses on clean probes
    ],
)
def test_a_dearer_remedy_must_be_clearly_better(flip, harden, chosen):
    subject, is_poor, random = np.arange(200) // 4, np.arange(200) % 2 > 0, np.random.default_rng(0)
    levels = {NONE: (0.2, 0.4), Remedy("flip"): flip, Remedy("harden"): harden}
    errors = {
        one: np.where(is_poor, poor, clean) + random.uniform(0, 0.02, 200) for one, (clean, poor) in levels.items()
    }
    assert [one.name for one, own in judge(errors, subject, is_poor, 0).items() if own.verdict == "chosen"] == [chosen]


def test_a_loss_on_the_test_is_called_one(run):
    loss = {"plain": 0.9, "remedied": 0.7, "difference": -0.2, "interval": [-0.3, -0.1], "p_value": 0.001}
    told = run.summary["recommendations"][0] | {"clean": {"rank1": loss}}
    assert "worsens rank 1 from 90.0" in page.headlines(ResultRows(run.summary | {"recommendations": [told]}))[0]
