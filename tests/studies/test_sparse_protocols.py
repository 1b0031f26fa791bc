"""bob's for_matching.csv, from the import to the run."""

from pathlib import Path

import pandas as pd
import pytest

from faceflow import InputError, evaluate
from faceflow.datasets.importers import Options, import_set

HEADER = "enroll_template_id,probe_template_id\n"
LISTED = [(12, 12), (13, 13), (14, 14), (12, 13), (15, 13), (13, 14)]


@pytest.fixture
def imported(small_set, tmp_path):
    """An enrolled template is a subject's first image, and a probe's is the other two."""
    faces = pd.read_csv(small_set)
    eyes = {"eye1_x": "reye_x", "eye1_y": "reye_y", "eye2_x": "leye_x", "eye2_y": "leye_y"}
    faces["template_id"] = faces["role"].str[0] + faces["subject"].str[-2:]
    faces = faces.rename(columns={"image": "path", "subject": "subject_id", **eyes})
    lists = {"train": "train/for_background_model", "gallery": "dev/for_enrolling", "probe": "dev/for_probing"}
    for role, name in lists.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        own = faces.loc[faces["role"] == role, ["path", "subject_id", "template_id", *eyes.values()]]
        own.to_csv(tmp_path / f"{name}.csv", index=False)

    def imported(pairs):
        (tmp_path / "dev/for_matching.csv").write_text(HEADER + "".join(f"g{one},p{other}\n" for one, other in pairs))
        import_set("bob", str(tmp_path), str(tmp_path / "faces.csv"), Options(images=str(Path(small_set).parent)))
        return {"manifest": tmp_path / "faces.csv", "eyes": "marked", "committees": "single"}

    return imported


def test_a_run_makes_only_the_listed_comparisons(imported, client, tmp_path):
    results = evaluate(imported(LISTED + LISTED[:1]), tmp_path / "out", client)
    made = pd.read_csv(f"{results.url}/pairs.csv")
    assert sorted(zip(made["gallery"].str[-9:-4], made["probe"].str[-9:-4], strict=True)) == sorted(
        (f"{one}-00", f"{other}-0{sitting}") for one, other in LISTED for sitting in (1, 2)
    )
    assert made["distance"].notna().all()
    assert made["same"].sum() == 6


def test_a_list_of_every_comparison_still_ranks(imported, tmp_path):
    manifest = imported([(one, other) for one in range(12, 24) for other in range(12, 24)])["manifest"]
    assert "pair_list" not in pd.read_csv(manifest)
    assert not (tmp_path / "faces-pairs.csv").exists()


@pytest.mark.parametrize(
    ("pairs", "message"),
    [([(12, 12), (99, 12)], r"row 3: for_enrolling.csv has no such template_id \('g99'\)"), ([], "no rows")],
)
def test_a_faulty_list_stops_the_import(imported, tmp_path, pairs, message):
    with pytest.raises(InputError, match=f"for_matching.csv.*{message}"):
        imported(pairs)
    assert not (tmp_path / "faces.csv").exists()
