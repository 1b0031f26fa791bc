import io
import os
import pickle
import struct

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from faceflow import InputError
from faceflow.datasets.importers import Options, import_set, pickles
from faceflow.datasets.manifest import read_manifest
from faceflow.datasets.pairs import own_pair_list, read_pairs

PAIRS = [(0, 1, True), (1, 2, True), (3, 4, False), (0, 2, False), (4, 4, True), (3, 5, True), (0, 5, False)] * 2
FLAGS = [same for *_, same in PAIRS]
ORDER = [image for *pair, _ in PAIRS for image in pair]
SKIN = (np.random.default_rng(0).integers(0, 60, (6, 8, 10, 3)) + np.array([170, 120, 90])).astype(np.uint8)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.fixture
def unpack(tmp_path):
    def unpack(pack, name="set", **options):
        (tmp_path / "pack.bin").write_bytes(pack if isinstance(pack, bytes) else pickle.dumps(pack))
        import_set("bin", str(tmp_path / "pack.bin"), str(tmp_path / f"{name}.csv"), Options(**options))
        pairs = pd.read_csv(tmp_path / f"{name}-pairs.txt")
        paths = pairs[["gallery_image", "probe_image"]].to_numpy().ravel()
        pixels = [np.asarray(Image.open(io.BytesIO((tmp_path / path).read_bytes()))) for path in paths]
        return pd.read_csv(tmp_path / f"{name}.csv"), pairs, np.stack(pixels)

    return unpack


def test_a_pack_gives_each_image_once_with_its_subject_and_folds(unpack):
    manifest, pairs, _ = unpack(([png(SKIN[image]) for image in ORDER], FLAGS))
    assert pd.factorize(manifest["subject"])[0].tolist() == [0, 0, 0, 1, 2, 1]
    assert manifest[["aligned", "pair_list"]].drop_duplicates().to_numpy().tolist() == [["yes", "set-pairs.txt"]]
    folds = [np.flatnonzero(pairs["fold"] == fold).tolist() for fold in range(1, 11)]
    assert folds == [[0, 1], [2, 3], [4, 5], [6, 7], [8], [9], [10], [11], [12], [13]]  # KFold puts the longer first
    other, *_ = unpack(([png(SKIN[image]) for image in ORDER], FLAGS[::-1]), "other")
    assert not set(other["subject"]) & set(manifest["subject"])


def test_a_run_takes_the_flags_of_odd_pairs(unpack, tmp_path):
    unpack(([png(SKIN[image]) for image in ORDER], FLAGS))
    pairs = read_pairs(own_pair_list(str(tmp_path / "set.csv")), read_manifest(tmp_path / "set.csv"))
    assert (pairs.images.ravel().tolist(), pairs.same.tolist()) == (ORDER, FLAGS)


FORMS = {
    "bytes": lambda: ([png(SKIN[image]) for image in ORDER], FLAGS),
    "bytearrays": lambda: [[bytearray(png(SKIN[image])) for image in ORDER], list(map(int, FLAGS))],
    "columns": lambda: ([np.frombuffer(png(SKIN[image]), np.uint8)[:, None] for image in ORDER], np.array(FLAGS)),
    "rgb": lambda: ([np.asfortranarray(SKIN[image]) for image in ORDER], list(np.array(FLAGS))),
    "bgr": lambda: (SKIN[ORDER][..., ::-1], np.array(FLAGS, ">i4")),
    "planes": lambda: ([SKIN[image].transpose(2, 0, 1) for image in ORDER], tuple(FLAGS)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_protocol_gives_the_same_pixels(unpack, form):
    packs = [pickle.dumps(FORMS[form](), protocol) for protocol in range(6)]
    packs.append(packs[2].replace(b"numpy._core", b"numpy.core"))
    for number, pack in enumerate(packs):
        _, pairs, pixels = unpack(pack, f"set{number}")
        np.testing.assert_array_equal(pixels, SKIN[ORDER])
        assert pairs["same"].tolist() == FLAGS


def test_the_stated_channel_order_wins(unpack):
    np.testing.assert_array_equal(unpack((SKIN[ORDER], FLAGS), channels="BGR")[2], SKIN[ORDER][..., ::-1])


def test_packs_of_python_2(unpack):
    first, second = png(SKIN[0]), png(SKIN[1])
    text = b"((lp0\nS" + repr(first)[1:].encode() + b"\naS" + repr(second)[1:].encode() + b"\na(lp1\nI01\natp2\n."
    size = struct.pack("<i", len(second))
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1J" + size + b"\x85"
        b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb\x89T"
        + size
        + second
        + b"tb"
    )
    binary = b"\x80\2](T" + struct.pack("<i", len(first)) + first + array + b"e]\x88a\x86."
    for name, pack in (("text", text), ("binary", binary)):
        np.testing.assert_array_equal(unpack(pack, name)[2], SKIN[:2])


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("protocol", [0, 5])
def test_nothing_that_a_pack_names_is_run(unpack, tmp_path, protocol):
    with pytest.raises(InputError, match=r"a call of '\w+\.mkdir'"):
        unpack(pickle.dumps(([MakesAFolder(str(tmp_path / "made"))] * 2, [True]), protocol))
    assert [path.name for path in tmp_path.iterdir()] == ["pack.bin"]


@pytest.mark.parametrize(
    ("pack", "message"),
    [
        ((np.array([b"a", b"b"], dtype=object), [True]), "an array of the type 'O"),
        ({"images": []}, "another kind"),
        ([1, 2, 3], "a list of images and a list of flags"),
        (([png(SKIN[0])] * 3, [True]), "3 images for 1 flags"),
        (([png(SKIN[0])] * 2, [2]), "flag of pair 0"),
        (([png(SKIN[0]), b"text"], [True]), "image 1 is no JPEG"),
        ((SKIN[:2] / 255, [True]), "image 0 is neither bytes nor an array of uint8"),
        (([], []), "no images"),
        (pickle.dumps(([png(SKIN[0])] * 2, [True]), 2)[:-40], "not a whole InsightFace pack"),
        (b"\x80\5\x96" + struct.pack("<Q", 2**40), "not a whole InsightFace pack"),
        (b"version https://git-lfs", "not a pickle"),
        (b"]" * 2000, "more than 1,000 parts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_pack_is_refused(unpack, monkeypatch, pack, message):
    monkeypatch.setattr(pickles, "MAX_STEPS", 1000)
    with pytest.raises(InputError, match=message):
        unpack(pack)
