import numpy as np
import pytest
import zarr

from faceflow.engine.blocks import expected_blocks, item_keys, partition
from faceflow.engine.listing import read_ahead
from faceflow.engine.store import Block, DamagedBlockError


def blocks_of(names, **options):
    return {frozenset(names[i] for i in block) for block in partition(item_keys(names), 8, 128, **options)}


@pytest.mark.parametrize("count", [1, 9, 200, 256, 5000])
def test_a_new_item_disturbs_one_block_wherever_its_row_is(count):
    names = [f"image {number}" for number in range(count)]
    before, after = blocks_of(names), blocks_of(["new", *names[::-1]])
    assert sorted(name for block in before for name in block) == sorted(names)
    assert len(before - after) <= 1
    assert len(before) / 2 <= expected_blocks(count, 8, 128) <= 2 * len(before)


def test_items_that_belong_together_share_a_block():
    names = [str(number) for number in range(600)]
    blocks = blocks_of(names, together=item_keys([str(int(name) // 20) for name in names]))
    assert sum(len({int(name) // 20 for name in block}) for block in blocks) == 30 < 2 * len(blocks)


@pytest.mark.parametrize("ahead", [0, 1, 3])
def test_reading_ahead_keeps_the_order_and_a_bounded_lead(ahead):
    started = []
    for position, item in enumerate(read_ahead(lambda item: started.append(item) or -item, range(20), ahead)):
        assert item == -position and len(started) <= position + 1 + ahead
    assert sorted(started) == list(range(20))


@pytest.fixture
def block(tmp_path):
    block = Block(str(tmp_path), "test", "key")
    block.write({"bulk": np.zeros((4, 3), np.float32), "names": np.array([b"a", b"bc"]), "none": np.zeros((0, 2))})
    return block


def test_a_block_is_a_zarr_array_with_small_ones_beside_it(block, tmp_path):
    arrays = block.read()
    assert arrays["names"].tolist() == [b"a", b"bc"] and arrays["none"].shape == (0, 2)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / block.path / "bulk", mode="r")[...], np.zeros((4, 3)))


def test_no_damage_to_any_file_is_read_as_a_number(block, tmp_path):
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        sound = path.read_bytes()
        flips = [sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :] for at in range(0, len(sound), 7)]
        for damaged in (None, b"", sound[:-1], *flips):
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(DamagedBlockError):
                block.read()
        path.write_bytes(sound)
    assert block.is_sound()
