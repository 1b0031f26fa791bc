"""Hardening, against plain NumPy and through the stages of a run."""

import csv

import numpy as np
import pytest
from scipy.linalg import sqrtm

from faceflow import InputError
from faceflow.engine import maintenance
from faceflow.engine.fingerprints import subject_tag
from faceflow.engine.pool import InProcess
from faceflow.engine.run import Run
from faceflow.engine.store import Block, Store
from faceflow.experiment.file import load_experiment
from faceflow.faces.disturbances import UNDISTURBED
from faceflow.pipeline import hardening
from faceflow.pipeline.bench import prepare, read
from faceflow.pipeline.embedding import embed, embed_entries
from faceflow.pipeline.panes import Enrolled
from faceflow.recognizers.whitening import Whitening
from faceflow.studies.catalogue import plan_of


@pytest.fixture
def rows(small_set):
    """Twelve subjects with a gallery image and two probes each, and three that train."""
    table = list(csv.DictReader(small_set.read_text().splitlines()))
    for row in table:
        row |= {name: str(small_set.parent / row[name]) for name in ("image", "landmarks")}
    return [row for row in table if row["role"] != "train"] + [row for row in table if row["role"] == "train"][:9]


@pytest.fixture
def plan(tmp_path):
    def make(rows, recognizer=(), **settings):
        with (tmp_path / "faces.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writerows([dict(zip(rows[0], rows[0], strict=True)), *rows])
        choice = {"name": "tests.recognizers.counted:Counted", "harden": True, **dict(recognizer)}
        shared = {"manifest": str(tmp_path / "faces.csv"), "eyes": "marked", "recognizers": [choice]}
        return plan_of(load_experiment(shared | settings), None)

    return make


@pytest.fixture
def enrolled(plan, tmp_path):
    """The one lane of a run in this process, with its entries by name and how many crops it embedded."""

    def make(rows, recognizer=(), store="out", **settings):
        inputs, run = plan(rows, recognizer, **settings).inputs, Run(Store(tmp_path / store), InProcess())
        run.store.create()
        (seen := next(iter(inputs.recognizers.values())).plugin.seen).clear()
        (lane,) = prepare(run, inputs, read(run, inputs)).lanes
        (pane,) = Enrolled(lane.gallery.index).panes()
        names = lane.gallery.faces.names[lane.gallery.order[pane.entries]]
        return lane, dict(sorted(zip(names, pane.templates, strict=True))), sum(seen)

    return make


def whitening_of(lane):
    return lane.gallery.model.blocks[-1]


@pytest.mark.parametrize(("images", "length"), [(40, 20), (9, 200), (1, 20)])
def test_the_whitening_is_the_inverse_root_of_the_shrunk_covariance(images, length):
    random = np.random.default_rng(images)
    means, probes = random.normal(0.5, 1, (2, images, length)).astype(np.float32)
    deviations = (random.normal(size=(12 * images, length)) * np.geomspace(1, 0.1, length)).astype(np.float32)
    whitening = Whitening.learn(means, deviations, seed=0)
    values, axes = np.linalg.eigh((means - means.mean(0)).T @ (means - means.mean(0)) / images)
    common = axes * np.maximum(values - values[-1 - images // 8], 0) @ axes.T
    covariance = deviations.T @ deviations / len(deviations) + 0.1 * common
    covariance += np.eye(length) * np.trace(covariance) * (0.35 / length + 1 / len(deviations))
    expected = (probes - whitening.centre) @ np.linalg.inv(sqrtm(covariance.astype(float)))
    assert whitening.apply(probes) == pytest.approx(expected / np.linalg.norm(expected, axis=1)[:, None], abs=1e-5)


def test_a_long_templates_whitening_is_small_and_the_other_entries_do_not_give_one_away(monkeypatch):
    monkeypatch.setattr("faceflow.recognizers.whitening.MOST_AXES", 50)
    random = np.random.default_rng(1)
    means, deviations = (random.normal(size=(rows, 3000)).astype(np.float32) for rows in (20, 240))
    whitening = Whitening.learn(means, deviations, seed=0)
    entries = whitening.apply(means)
    rest = entries[1:].sum(0)
    assert whitening.axes.shape == (3000, 50) and abs(rest @ entries[0]) / np.linalg.norm(rest) < 0.3


@pytest.mark.parametrize(("people", "images"), [(20, 3), (60, 2)])
def test_with_the_margin_strangers_and_pairs_of_new_people_pass_as_seldom_as_the_enrolled(people, images):
    random, spread, passed = np.random.default_rng(0), np.geomspace(1, 0.05, 64), []

    def photographed(faces, each):
        return np.repeat(faces, each, 0) + 0.4 * random.normal(size=(len(faces) * each, 64)) * spread

    for _ in range(8):
        known, new = (1 + random.normal(size=(count, 64)) * spread for count in (people, 200))
        means, subjects = photographed(known, images), np.repeat(np.arange(people), images)
        deviations = 0.4 * random.normal(size=(len(means), 12, 64)) * spread[::-1]
        whitening = Whitening.learn(means, deviations.reshape(-1, 64), seed=0)
        margin = whitening.margin(means, deviations, subjects, seed=0)
        entries, probes, strangers, others = map(
            whitening.apply, (means, photographed(known, images), photographed(new, 1), photographed(new, 1))
        )
        limit = np.quantile((probes @ entries.T)[subjects[:, None] != subjects], 0.99)
        sides = {1: strangers @ entries.T, 2: (strangers @ others.T)[~np.eye(200, dtype=bool)]}
        passed.append([[(own > limit + moved * margin).mean() for moved in (0, count)] for count, own in sides.items()])
    without, moved = np.mean(passed, axis=0).T
    assert (without > 0.015).all() and (moved > 0.004).all() and (moved < 0.013).all()


@pytest.mark.parametrize("subjects", [[], [0], [0, 0], [0, 1]])
def test_the_margin_needs_two_subjects(subjects):
    random = np.random.default_rng(0)
    means, deviations = random.normal(size=(len(subjects), 8)), random.normal(size=(len(subjects), 12, 8))
    whitening = Whitening.learn(means, deviations.reshape(-1, 8), seed=0) if subjects else Whitening()
    assert (whitening.margin(means, deviations, np.array(subjects), seed=0) > 0) == (subjects == [0, 1])


def test_only_the_examples_subjects_have_a_margin(rows, enrolled, monkeypatch):
    monkeypatch.setattr(hardening, "MOST_EXAMPLES", 8)
    lane = enrolled(rows)[0]
    learnt = np.isin([*map(subject_tag, lane.probes.subjects)], whitening_of(lane).record()["subjects"])
    assert learnt.sum() == 16 and lane.familiar.margin > 0
    assert lane.familiar.margins(lane.probes) == pytest.approx(learnt * lane.familiar.margin)


def test_an_entry_is_the_whitened_mean_of_twelve_embeddings_here_as_in_one_process(rows, enrolled):
    for flip in (False, True):
        lane, entries, embedded = enrolled(rows, {"flip": flip})
        assert embedded == 12 * len(entries) == 144
        recognizer, faces = lane.gallery.model.open(), lane.gallery.faces
        assert recognizer.scores_by_dot and lane.gallery.model.create().score_scale == "cosine"
        for name, one in zip(faces.names, embed_entries(recognizer, faces.shots()), strict=True):
            assert one.templates[0] == pytest.approx(entries[name], abs=1e-6)
    probes = np.concatenate([one.templates for one in embed(recognizer, lane.probes.shots(), UNDISTURBED)])
    nearest = recognizer.distances(probes, np.array([entries[name] for name in faces.names])).argmin(1)
    assert (faces.subjects[nearest] == lane.probes.subjects).mean() > 0.5


def test_only_new_and_damaged_images_are_embedded_and_blocks_change_nothing(rows, enrolled, tmp_path, monkeypatch):
    monkeypatch.setattr(hardening, "MOST_EXAMPLES", 8)
    enrolled(rows[6:])
    _, grown, embedded = enrolled(rows)
    assert embedded == 2 * 12
    _, fresh, _ = enrolled(rows[::-1], store="fresh", storage={"gallery_block": 1})
    assert np.array(list(grown.values())) == pytest.approx(np.array(list(fresh.values())), abs=1e-6)
    min((tmp_path / "fresh/cache/copies").glob("*/means/c/0/0")).write_bytes(b"damaged")
    assert enrolled(rows, store="fresh", storage={"gallery_block": 1})[2] == 12


def test_nothing_is_learnt_from_a_probe(rows, enrolled, tmp_path):
    assert whitening_of(enrolled(rows)[0]) == whitening_of(enrolled([r for r in rows if r is not rows[1]])[0])
    images = [row["image"] for row in rows]
    pairs = [(at, other) for at in range(0, 36, 3) for other in (at + 1, (at + 4) % 36)] + [(1, 3)]
    lines = [f"{images[a]},{images[b]},{a % 2 + 1}" for a, b in pairs]
    (tmp_path / "pairs.csv").write_text("\n".join(["gallery_image,probe_image,fold", *lines]))
    lane = enrolled(rows, pairs=str(tmp_path / "pairs.csv"))[0]
    swapped = [row | {"eye1_x": float(row["eye1_x"]) + 3 * (at in (1, 3))} for at, row in enumerate(rows)]
    assert whitening_of(enrolled(swapped, pairs=str(tmp_path / "pairs.csv"))[0]) == whitening_of(lane)
    assert len(whitening_of(lane).record()["subjects"]) == 11 + 3


def test_erasing_a_subject_reaches_the_whitening_and_every_entry(rows, enrolled, tmp_path):
    lane = enrolled(rows, storage={"gallery_block": 1})[0]
    gone = maintenance.plan_erasure(Store(tmp_path / "out"), rows[0]["subject"]).folders
    derived = {path for path, reason in gone.items() if reason == "derived from the subject"}
    assert {block.path for block in (whitening_of(lane), *lane.gallery.blocks)} <= derived
    assert [sum(path.startswith(f"cache/{kind}/") for path in derived) for kind in ("copies", "margin")] == [1, 1]


def test_templates_are_pooled_from_hardened_entries_and_whitened_probes(rows, enrolled):
    images, entries, _ = enrolled(rows)
    lane, pooled, _ = enrolled(rows, templates={"column": "subject"})
    assert np.array(list(pooled.values())) == pytest.approx(np.array(list(entries.values())), abs=1e-6)
    probes = [one.templates[0] for one in embed(images.gallery.model.open(), images.probes.shots(), UNDISTURBED)]
    assert lane.probes.templates == pytest.approx(np.reshape(probes, (12, 2, -1)).mean(1), abs=1e-6)


def test_crops_that_are_aligned_already_are_copied_too(rows, enrolled):
    _, entries, embedded = enrolled(rows, {"harden": {"roll": 10, "points": 0.02}}, eyes="aligned")
    assert embedded == 144 and np.linalg.norm(list(entries.values()), axis=1) == pytest.approx(np.ones(12), abs=1e-6)


def test_the_components_study_learns_from_no_test_image(rows, plan, tmp_path):
    run = Run(Store(tmp_path / "out"), InProcess())
    run.store.create()
    training = [row | {"role": "train"} for row in rows[12:]]
    settings = {"study": "components", "components": {"landmarks": "marked", "cases": [4]}, "eyes": None}
    assert plan(rows[:12] + training, **settings).perform(run).summary["components"][0]["eer"] < 0.5
    (key,) = run.store.names("cache/whitening")
    examples = set(Block(run.store.url, "whitening", key).record()["subjects"])
    assert examples and examples <= {subject_tag(row["subject"]) for row in training}


def test_expected_conditions_may_be_written_in_three_ways(rows, plan):
    def copies(harden):
        return next(iter(plan(rows, {"harden": harden}).inputs.recognizers.values())).copies

    masked = copies({"cover": "mask"})
    assert masked == copies({"ward": {"cover": "mask"}}) == copies({"mask": True}) != copies(True)
    assert len(masked) == 12 and sum(("cover", "mask") in one.levels for one in masked.captures) == 6


@pytest.mark.parametrize(
    ("recognizer", "message"),
    [
        ({"name": "ebgm"}, "'ebgm' cannot use harden, since its templates cannot be added up"),
        ({"name": "embeddings", "file": "x.npy"}, "cannot use harden, since it reads no images"),
        ({"harden": {"resolutoin": 14}}, "unknown axis 'resolutoin'.*resolution"),
        ({"harden": {"gate": {"jpeg": 0}}}, "a level of jpeg is a whole number from 1 to 100"),
        ({"harden": {"gate": {"jpeg": 9}, "noise": 3}}, "'noise' is neither"),
        ({"harden": {"nigth": True}}, "no ready condition is called 'nigth'"),
        ({"harden": {f"c{at}": {"noise": at} for at in range(5)}, "flip": True}, "at most 4 conditions with flip"),
    ],
)
def test_what_cannot_be_hardened_is_refused_before_any_work(rows, plan, recognizer, message):
    with pytest.raises(InputError, match=message):
        plan(rows, recognizer)
