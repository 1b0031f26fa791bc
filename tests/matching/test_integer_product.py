import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

from faceflow.matching.integer_product import IntegerProduct

WORST_CASE = """
import numpy as np
from faceflow.matching.integer_product import IntegerProduct, needs_widening
right = np.full((17244, 20), 127, np.int8) * np.array([1, -1] * 10, np.int8)
product = IntegerProduct(right)(np.full((7, 17244), 255, np.uint8))
print(needs_widening(), (product == 255 * right.sum(0, np.int64)).all())
"""


def test_products_are_exact():
    rng = np.random.default_rng(0)
    left, right = rng.integers(0, 256, (33, 17244), np.uint8), rng.integers(-127, 128, (17244, 45), np.int8)
    np.testing.assert_array_equal(IntegerProduct(right)(left), left.astype(np.int64) @ right)


@pytest.mark.skipif(not shutil.which("valgrind") or platform.machine() != "x86_64", reason="needs valgrind on x86")
def test_products_are_exact_without_vnni():
    """valgrind's CPU stops at AVX2."""
    done = subprocess.run(
        ["valgrind", "-q", "--tool=none", sys.executable, "-c", WORST_CASE], capture_output=True, text=True
    )
    assert done.stdout.split() == ["True", "True"], done.stderr
