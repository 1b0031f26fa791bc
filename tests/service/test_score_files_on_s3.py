import pytest
import s3fs

from faceflow import InputError
from faceflow.datasets.score_files import bob, read_scores
from tests.studies.made_up_results import export, random_results


@pytest.mark.parametrize("streamed_from", [0, bob.STREAMED_FROM])
def test_exports_are_written_to_a_bucket_and_read_back(s3, monkeypatch, streamed_from):
    monkeypatch.setattr(bob, "STREAMED_FROM", streamed_from)
    s3fs.S3FileSystem().makedirs("exports", exist_ok=True)
    dataset = random_results(10)
    for format_name in ("bob", "bee"):
        file = export(dataset, format_name, f"s3://exports/run[1]/{format_name}").files[0]
        (block,) = read_scores(file).blocks()
        assert (block.distance.astype("f4") == dataset.distance.values).all()
    with pytest.raises(InputError, match="cannot be written"):
        export(dataset, "csv", "s3://no-such-bucket/out.csv")
    with pytest.raises(InputError, match="does not exist"):
        read_scores("s3://exports/none.csv")
