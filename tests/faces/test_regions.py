import cv2
import numpy as np
import pytest
from scipy.spatial import ConvexHull

from faceflow.datasets.landmarks import scheme_for
from faceflow.datasets.synthetic import photographs
from faceflow.errors import ImageError, InputError
from faceflow.faces import regions
from faceflow.faces.alignment import as_points

SCHEME = scheme_for(58)
SHOT = next(photographs(0, 1, size=(360, 480)))
SHAPE = regions.in_eyes_frame(SHOT.landmarks, SHOT.eyes)


def case(number):
    return regions.define(SCHEME, number, *regions.CASES[number])


def beyond(outline, points):
    """How far each point lies outside a convex outline, by Qhull. Negative inside."""
    planes = ConvexHull(as_points(outline)).equations
    return (as_points(points) @ planes[:, :2].T + planes[:, 2]).max(axis=-1)


@pytest.mark.parametrize(("number", "brows", "chin"), [(1, 0, 0), (2, 1, 0), (3, 0, 1), (4, 1, 1)])
def test_each_case_holds_its_parts_with_a_margin(number, brows, chin):
    distances = beyond(case(number).outline(SHAPE), SHAPE)
    assert distances[np.concatenate(case(number).members)].max() == pytest.approx(-0.05, abs=0.002)
    assert (distances[list(SCHEME.groups["eyebrows"])].max() < 0) == brows
    assert (distances[list(SCHEME.groups["chin"])].max() < 0) == chin


@pytest.mark.parametrize("enlarged", [1, 8])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_cut_pixel_is_the_mean_of_its_part_of_the_bounding_box(axis, enlarged):
    outline = case(3).outline(SHAPE)
    ramp = np.indices((480 * enlarged, 360 * enlarged))[1 - axis] / enlarged / 2
    cut = regions.cut(np.rint(ramp).astype(np.uint8), SHOT.eyes * enlarged, outline, (28, 42))
    low, extent = as_points(outline).min(axis=0), np.ptp(as_points(outline), axis=0)
    y, x = np.mgrid[:42, :28] + 0.5
    centres = low[0] + x / 28 * extent[0] + 1j * (low[1] + y / 42 * extent[1])
    inner = beyond(outline, centres) < -0.05
    expected = regions.in_image(centres, SHOT.eyes)[..., axis] / 2
    np.testing.assert_allclose(cut[inner], expected[inner], atol=0.5)
    assert np.isnan(cut[beyond(outline, centres) > 0.02]).all()


def test_what_lies_outside_the_outline_does_not_reach_the_region():
    grey, outline = cv2.cvtColor(SHOT.image, cv2.COLOR_BGR2GRAY), case(1).outline(SHAPE)
    pixels = regions.in_eyes_frame(np.indices(grey.shape)[::-1].transpose(1, 2, 0), SHOT.eyes)
    outside = beyond(outline, pixels)
    painted = np.where(outside > 0.035, 255, grey).astype(np.uint8)
    np.testing.assert_array_equal(*(regions.cut(image, SHOT.eyes, outline, (28, 28)) for image in (grey, painted)))
    blanked = regions.blank(SHOT.image, SHOT.eyes, outline)
    assert not blanked[outside > 0.02].any()
    np.testing.assert_array_equal(blanked[outside < -0.02], SHOT.image[outside < -0.02])


def test_missing_points_are_left_out_but_a_missing_group_fails():
    shape = SHAPE.copy()
    shape[4] = np.nan
    assert np.isfinite(case(3).outline(shape)).all()
    shape[4:9] = np.nan
    with pytest.raises(ImageError, match="chin"):
        case(3).outline(shape)
    with pytest.raises(ImageError, match="two eyes"):
        regions.in_eyes_frame(SHOT.landmarks, np.full((2, 2), np.nan))


def test_a_users_region_takes_its_size_from_its_shape():
    width, height = regions.define(SCHEME, "band", ["eyes"]).size_for(SHAPE)
    assert 24 <= width <= 32
    assert height < width / 3
    with pytest.raises(InputError, match=r"'brows' needs the landmark group 'eyebrow'.*Did you mean 'eyebrows'"):
        regions.define(SCHEME, "brows", ["eyebrow"])


def test_standardising_ignores_the_background_and_survives_a_flat_region():
    rows = regions.standardise(np.array([(1, 3, np.nan), (5, 5, np.nan)], np.float32))
    np.testing.assert_array_equal(rows, [(-1, 1, np.nan), (0, 0, np.nan)])
