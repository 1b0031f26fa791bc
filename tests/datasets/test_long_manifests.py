"""A long, plain manifest goes through pandas' parser, and must read as it does row by row."""

import numpy as np
import pandas as pd
import pytest

from faceflow.datasets import tables
from faceflow.datasets.manifest import read_manifest
from faceflow.errors import InputError

HEADER = "image,subject,eye1_x,eye1_y,eye2_x,eye2_y,site"
ODD_ROWS = {
    "a.jpg,007,1.234,20,50,20,NA": True,
    " a.jpg , NA ,,,,, 1e3 ": True,
    "../a.jpg,nan,1e1, 20 ,50.,20,": True,
    "a.jpg,s,NA,NA,NA,NA,x": False,
    "a.jpg,s,inf,20,50,20,x": False,
    "a.jpg,s,10,20,50,20,x,y": False,
    "a.jpg,s,10,20,50,20,x,y\nb.jpg,s,10,20,50,20": False,
    "a.jpg,s,10,20,50": False,
    'a.jpg,"s,t",10,20,50,20,x': False,
    "a.jpg,Zo\u00eb,10,20,50,20,x": False,
    ",,,,,,": False,
    "": False,
    HEADER: False,
}


def outcome(path):
    try:
        manifest = read_manifest(path)
    except InputError as error:
        return str(error)
    frames = manifest.table, manifest.groups, pd.DataFrame(manifest.sources["marked"].reshape(-1, 4))
    return [frame.to_csv() for frame in frames], manifest.table.dtypes.tolist()


@pytest.mark.parametrize(("delimiter", "end", "place"), [(",", "\n", 0), (";", "\r\n", 700)])
@pytest.mark.parametrize(("odd", "is_plain"), ODD_ROWS.items())
def test_both_readers_agree(odd, is_plain, delimiter, end, place, tmp_path, monkeypatch):
    eyes = np.random.default_rng(0).normal([30, 40, 70, 40], 3, (1100, 4)).round(3).astype(str)
    rows = [f"{at}.jpg,{at // 3:03},{','.join(own)},{at % 2}" for at, own in enumerate(eyes)]
    rows.insert(place, odd)
    (path := tmp_path / "faces.csv").write_bytes(end.join([HEADER, *rows, ""]).replace(",", delimiter).encode())
    taken, plain = [], tables._plain_table
    monkeypatch.setattr(tables, "_plain_table", lambda *given: taken.append(plain(*given)) or taken[0])
    fast = outcome(path)
    monkeypatch.setattr(tables, "_plain_table", lambda *_: None)
    assert (fast, taken[0] is not None) == (outcome(path), is_plain)


def test_a_point_that_may_mark_thousands_is_still_questioned(tmp_path):
    rows = [f"{at}.jpg,{at},1.000,400,1100,400,x" for at in range(1100)]
    (tmp_path / "faces.csv").write_text("\n".join([HEADER, *rows]))
    assert "thousands separator" in outcome(tmp_path / "faces.csv")
