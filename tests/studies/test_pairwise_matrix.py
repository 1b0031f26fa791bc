"""OpenBR's -pairwiseCompare: a matrix of one column, query i against target i."""

import numpy as np
import pytest

from faceflow import InputError, evaluate
from faceflow.datasets.score_files import read_scores

# Query, target, similarity. A name's letter is its subject. One pair comes twice, one is of a file with itself.
PAIRS = [("a1", "a2", 0.9), ("b1", "a2", 0.6), ("a1", "b2", 0.1), ("b1", "b2", 0.4), ("b1", "a2", 0.6)]
PAIRS += [("c1", "c1", 1), ("c1", "a2", 0.2), ("c1", "c2", np.finfo(np.float32).min)]


@pytest.fixture
def folder(tmp_path):
    for side, sigset in enumerate(("query.xml", "target.xml")):
        one = '<biometric-signature name="{0[0]}"><presentation file-name="{0}.jpg"/></biometric-signature>'
        listed = "".join(one.format(pair[side]) for pair in PAIRS)
        (tmp_path / sigset).write_text(f"<biometric-signature-set>{listed}</biometric-signature-set>")
    (tmp_path / "s.mtx").write_bytes(header(b"F") + np.array([pair[2] for pair in PAIRS], "<f4").tobytes())
    return tmp_path


def header(cell):
    return b"S2\ntarget.xml\nquery.xml\nM%b 8 1 \x78\x56\x34\x12\n" % cell


def test_each_listed_pair_counts_once_and_no_other(folder, no_plots):
    experiment = {"manifest": folder / "s.mtx", "study": "scores", "score_file": {"threshold": 0.5}}
    summary = evaluate(experiment, folder / "out").summary
    (row,) = summary["results"]
    assert summary["counts"]["comparisons"] == 7
    assert (row["deployed"]["fmr"], row["deployed"]["fnmr"], row.get("rank1")) == (2 / 4, 1 / 2, None)


def test_the_pairwise_mask_chooses_the_pairs(folder):
    (folder / "s.mask").write_bytes(header(b"B") + bytes([0xFF, 0, 0x7F, 0xFF, 0, 0, 0, 0]))
    (block,) = read_scores(str(folder / "s.mtx")).blocks()
    np.testing.assert_allclose(block.distance[block.compared], [-0.9, -0.1, -0.4])
    (folder / "s.mask").write_bytes(header(b"B") + bytes([0xFF] * 8))
    with pytest.raises(InputError, match="row 2, column 1: the mask and the sigsets disagree"):
        read_scores(str(folder / "s.mtx"))
