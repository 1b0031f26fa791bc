"""The pictures of cases.html: fits and regions."""

from dataclasses import dataclass

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.engine.fingerprints import fingerprint
from faceflow.engine.pool import Call
from faceflow.engine.run import Job
from faceflow.faces import regions
from faceflow.faces.alignment import Crop, Face
from faceflow.studies.cases import BLUE, GREEN, ORANGE, CaseRow, CaseSection, picture, with_points
from faceflow.studies.components.faces import Faces, Layout
from faceflow.studies.components.landmarks import FAILED_FIT, Fits, mean_by_face, point_errors
from faceflow.studies.images import Images
from faceflow.studies.models import Model
from faceflow.studies.shots import Shots
from faceflow.studies.versions import code_version

VIEW = Crop(320, 380, template=((112, 140), (208, 140)), colour=True)
IN_A_ROW, REGION_FACES = 5, 4


@dataclass(frozen=True)
class Shown:
    """A few faces, as a worker draws them."""

    shots: Shots
    landmarks: Array
    names: list[str]
    subjects: list[str]

    @classmethod
    def of(cls, images: Images, faces: Faces) -> "Shown":
        names = images.manifest.table["image"].to_numpy(object)[faces.rows].tolist()
        return cls(images.shots(faces.rows, faces.points), faces.landmarks, names, images.subjects[faces.rows].tolist())

    @property
    def fingerprint(self) -> str:
        return fingerprint(
            code_version(), self.shots.digests, self.shots.points, self.landmarks, self.names, self.subjects
        )


def fits_job(images: Images, fits: Fits, marks: Faces) -> Job:
    """Typical, worst and failed fits: by their error where there are marks, and else by their likeness."""
    errors = mean_by_face(point_errors(fits.faces.landmarks, marks))
    passed = fits.faces.usable
    measured = passed[~np.isnan(errors[passed])]
    ranked = measured[np.argsort(errors[measured])] if len(measured) else passed[np.argsort(-fits.likeness[passed])]
    middle = max(len(ranked) - IN_A_ROW, 0) // 2
    chosen = {
        "Typical": ranked[middle : middle + IN_A_ROW],
        "Worst that passed": ranked[::-1][:IN_A_ROW],
        "Failed": np.flatnonzero(fits.faces.failures == FAILED_FIT)[:IN_A_ROW],
    }
    rows = {}
    for title, places in chosen.items():
        labels = [
            f"likeness {fits.likeness[at]:.2f}" + ("" if np.isnan(errors[at]) else f", error {errors[at]:.3f}")
            for at in places
        ]
        if labels:
            rows[title] = (Shown.of(images, fits.faces.take(places)), marks.landmarks[places], labels)
    subjects = [subject for shown, *_ in rows.values() for subject in shown.subjects]
    return Job(fingerprint(code_version(), list(rows.items())), Call(_draw_fits, (rows,)), subjects)


def _draw_fits(rows: dict[str, tuple[Shown, Array, list[str]]]) -> CaseSection:
    drawn = []
    for title, (shown, marks, labels) in rows.items():
        pictures = []
        for at, image in enumerate(shown.shots.images(colour=True)):
            face = Face(image, shown.shots.points[at], VIEW)
            view = with_points(face.crops()[0], face.to_crop(marks[at]), BLUE)
            pictures.append(
                picture(with_points(view, face.to_crop(shown.landmarks[at])), labels[at], shown.names[at], 200)
            )
        drawn.append(CaseRow(label=title, pictures=pictures))
    caption = (
        "Test images with the appearance model's points in orange, and any marked ones in blue. The error is the mean "
        "distance between the two, in eye distances. The likeness is that of the fitted appearance to the mean face's."
    )
    return CaseSection(title="Fits", caption=caption, rows=drawn)


def regions_job(images: Images, faces: Faces, layout: Layout, recognizers: dict[str, Model]) -> Job:
    """`recognizers` are those that see a blanked crop."""
    usable = faces.usable[np.argsort(faces.take(faces.usable).keys(images))]
    firsts = np.sort(np.unique(images.subjects[faces.rows[usable]], return_index=True)[1])
    shown = Shown.of(images, faces.take(usable[firsts[:REGION_FACES]]))
    call = Call(_draw_regions, (shown, layout, recognizers))
    parents = [block for model in recognizers.values() for block in model.blocks]
    return Job(fingerprint(shown, layout, list(recognizers.items())), call, shown.subjects, parents)


def _draw_regions(shown: Shown, layout: Layout, recognizers: dict[str, Model]) -> CaseSection:
    labels = [region.label for region in layout.regions]
    rows: list[CaseRow] = []
    both = zip(shown.shots.images(colour=True), shown.shots.images(), strict=True)
    for (colour, grey), eyes, landmarks, name in zip(
        both, shown.shots.points, shown.landmarks, shown.names, strict=True
    ):
        outlines = [layout.outline(case, landmarks, eyes) for case in range(len(labels))]
        stimuli = layout.stimuli([cut[None] for cut in layout.cut(grey, landmarks, eyes)])[:, 0]
        pictures = [picture(_outlined(colour, eyes, landmarks, outlines), "Hulls", name, 168)]
        pictures += [picture(stimulus, label, height=168) for stimulus, label in zip(stimuli, labels, strict=True)]
        rows.append(CaseRow(label=f"Face {len(rows) + 1}", pictures=pictures))
    for label, model in recognizers.items():  # on the last face
        crop = model.open().crop
        blanked = (regions.blank(colour if crop.colour else grey, eyes, outline) for outline in outlines)
        crops = [Face(image, eyes, crop).crops()[0] for image in blanked]
        rows.append(CaseRow(label=f"As {label} sees it", pictures=list(map(picture, crops, labels))))
    caption = "A few test faces with the hull of each region, and the regions as PCA and the participants see them."
    return CaseSection(title="Regions", caption=caption, rows=rows)


def _outlined(image: Pixels, eyes: Array, landmarks: Array, outlines: list[Array]) -> Pixels:
    face = Face(image, eyes, VIEW)
    view = face.crops()[0]
    for outline in outlines:
        corners = np.rint(16 * face.to_crop(regions.in_image(outline, eyes))).astype(np.int32)
        cv2.polylines(view, [corners], True, GREEN, 1, cv2.LINE_AA, shift=4)
    return with_points(view, face.to_crop(landmarks), ORANGE)
