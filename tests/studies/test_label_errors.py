"""Planted label errors are listed, and a weak recognizer's own errors are not."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from faceflow import evaluate
from faceflow.metrics.suspects import suspect_pairs, suspect_probes
from faceflow.report.label_errors import label_notice

PEOPLE = 40


@pytest.fixture
def run(tmp_path, client, no_plots):
    """Rows 0 to 39 are enrolled, and 40 to 79 probe. Subjects 0 and 1 swap probes, and 2 and 3 are one person."""
    random = np.random.default_rng(0)
    people = random.normal(size=(PEOPLE, 256))
    people[3] = people[2]
    vectors = np.tile(people, (2, 1)) + 0.6 * random.normal(size=(2 * PEOPLE, 256))
    vectors[[PEOPLE, PEOPLE + 1]] = vectors[[PEOPLE + 1, PEOPLE]]
    np.save(tmp_path / "x.npy", vectors.astype("f4"))
    table = {"image": [f"{row}.jpg" for row in range(2 * PEOPLE)], "subject": 2 * [f"ann{n}" for n in range(PEOPLE)]}
    pd.DataFrame(table | {"role": np.repeat(["gallery", "probe"], PEOPLE)}).to_csv(tmp_path / "m.csv", index=False)

    def run(**more):
        keys = {"manifest": "m.csv", "folder": tmp_path, "recognizers": {"name": "embeddings", "file": "x.npy"}}
        results = evaluate(keys | more, tmp_path / "out", client)
        assert "ann" not in json.dumps(results.summary["label_errors"]) + label_notice(results.summary)
        return label_notice(results.summary), pd.read_csv(Path(results.url, "label-errors.csv"))

    return run


def test_a_search_lists_swapped_probes_and_one_person_under_two_names(run):
    notice, table = run(storage={"matrix_pairs": 0})  # as in a large run
    swapped, doubled = table[table["kind"] == "mislabelled"], table[table["kind"] == "two_names"]
    assert sorted(swapped[["probe", "gallery", "mate"]].to_numpy().tolist()) == [
        ["40.jpg", "1.jpg", "0.jpg"],
        ["41.jpg", "0.jpg", "1.jpg"],
    ]
    assert sorted(doubled[["probe_subject", "gallery_subject"]].to_numpy().ravel()) == ["ann2", "ann3"]
    assert (table["cosine"] > 0.6).all() and "2 probes" in notice and "1 subject " in notice


def test_a_pair_list_has_both_kinds(run, tmp_path):
    lines = [f"{entry}.jpg,{PEOPLE + probe}.jpg" for entry in range(PEOPLE) for probe in range(PEOPLE)]
    (tmp_path / "pairs.csv").write_text("\n".join(["gallery_image,probe_image", *lines]))
    notice, table = run(pairs="pairs.csv")
    assert (table["gallery"] + table["probe"]).str.replace(".jpg", " ").groupby(table["kind"]).agg(set).to_dict() == {
        "not_same": {"0 40 ", "1 41 "},
        "not_different": {"0 41 ", "1 40 ", "2 43 ", "3 42 "},
    }
    assert "2 genuine pairs" in notice and "4 impostor pairs" in notice


def test_a_long_list_is_judged_from_a_sample_with_failures_left_out():
    genuine = np.arange(2_100_000) < 1000
    distance = np.random.default_rng(0).standard_normal(len(genuine), np.float32) - 14 * genuine.astype("f4")
    distance[[5, 6, 5000, 6000]] = 0, np.nan, -14, np.nan
    assert [own.tolist() for own in suspect_pairs(distance, genuine)] == [[5], [5000]]


def test_the_errors_of_csus_pca_are_not_called_label_errors(real_data):
    matrix = pd.read_csv(real_data / "muct/csu-mahcosine.csv", index_col=0)
    probes, entries = (names.str.extract(r"(\d{3})")[0].to_numpy(str) for names in (matrix.index, matrix.columns))
    same, distance = probes[:, None] == entries, matrix.to_numpy("f4")
    mate, rival = distance[same], np.where(same, np.inf, distance).min(1)
    assert (rival < mate).sum() > 10
    assert suspect_probes(mate, rival, cosine=True) is None
    assert suspect_pairs(distance.ravel(), same.ravel(), cosine=True) is None
