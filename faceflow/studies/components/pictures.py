"""What cases.html shows: fits, regions, and the images that failed."""

from collections.abc import Sequence

import numpy as np

from faceflow.engine.documents import documents
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.faces.alignment import Crop
from faceflow.faces.regions import Layout
from faceflow.pipeline.crops import crops_of
from faceflow.pipeline.enrolment import Gallery
from faceflow.pipeline.inputs import Inputs
from faceflow.pipeline.located import Located
from faceflow.pipeline.versions import code_version
from faceflow.results.exhibits import draw
from faceflow.results.pictures import (
    BLUE,
    ORANGE,
    PictureSection,
    failure_section,
)
from faceflow.results.views import Dots, Example, Sheet, View
from faceflow.studies.components.drawing import VIEW, draw_regions
from faceflow.studies.components.fitting import FAILED_FIT, Fits, mean_by_face
from faceflow.studies.components.landmarks import Landmarked
from faceflow.studies.components.recognizing import Take
from faceflow.studies.components.regions import Regions

IN_A_ROW, REGION_FACES = 5, 4


def sections(
    run: Run, inputs: Inputs, landmarked: Landmarked, regions: Regions, takes: Sequence[Take], tested: Sequence[Gallery]
) -> list[PictureSection]:
    """`tested` goes through the takes."""
    test = regions.test.faces
    crops = crops_of(run, {take.recognizer: take.model for take in takes if take.blanking})
    fits = draw(run, test.images, [_fits(landmarked.fits)]) if landmarked.fits else []
    shown = documents(run, "cases", [_regions_job(test, regions.layout, crops)], test.images.are_small)
    for take, gallery in zip(takes, tested, strict=True):
        test = test.failing(gallery.faces.failures != b"", f"{take.recognizer} refused it".encode())
    sets = (regions.teaching.faces, regions.held_out.faces, test)
    failed = [one.take(one.failures != b"") for one in sets]
    listing = [
        (name, str(inputs.manifest.table["row"].iloc[row]), inputs.roles.names[row], reason.decode())
        for one in failed
        for name, row, reason in zip(one.names, one.rows, one.failures, strict=True)
    ]
    return [*fits, *shown, failure_section(("Image", "Row", "Role", "Reason"), listing, len(listing))]


def _fits(fits: Fits) -> Sheet:
    """Typical, worst and failed fits: by their error where there are marks, and else by their likeness."""
    assert fits.marks is not None
    faces, marks, names = fits.faces, fits.marks.landmarks, fits.faces.names
    errors, passed = mean_by_face(fits.errors(faces.landmarks)), faces.usable
    measured = passed[~np.isnan(errors[passed])]
    ranked = measured[np.argsort(errors[measured])] if len(measured) else passed[np.argsort(-fits.likeness[passed])]
    middle = max(len(ranked) - IN_A_ROW, 0) // 2
    chosen = {
        "Typical": ranked[middle : middle + IN_A_ROW],
        "Worst that passed": ranked[::-1][:IN_A_ROW],
        "Failed": np.flatnonzero(faces.failures == FAILED_FIT)[:IN_A_ROW],
    }

    def view(at: int) -> View:
        label = f"likeness {fits.likeness[at]:.2f}" + ("" if np.isnan(errors[at]) else f", error {errors[at]:.3f}")
        dots = [Dots(marks[at], BLUE), Dots(faces.landmarks[at], ORANGE)]
        return View(label, names[at], faces.points[at], VIEW, dots=dots, height=200)

    caption = (
        "Test images with the appearance model's points in orange, and any marked ones in blue. The error is the mean "
        "distance between the two, in eye distances. The likeness is that of the fitted appearance to the mean face's."
    )
    return Sheet(
        "Fitted landmarks", caption, [Example(title, [*map(view, own)]) for title, own in chosen.items() if len(own)]
    )


def _regions_job(faces: Located, layout: Layout, crops: dict[str, Crop]) -> Job:
    """`crops` are those of the recognizers that see a blanked picture."""
    faces = faces.take(faces.usable)
    faces = faces.take(np.argsort(faces.keys()))
    faces = faces.take(np.sort(np.unique(faces.subjects, return_index=True)[1])[:REGION_FACES])
    key = fingerprint(code_version(draw_regions), faces.keys(), faces.names, layout, list(crops.items()))
    return faces.job(key, Call(draw_regions, (faces.shots(), faces.names.tolist(), layout, crops)))
