"""Draw a few faces with their regions. This runs on a worker, where there is one."""

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.faces.alignment import Crop, Face
from faceflow.faces.regions import Blanking, Layout, in_image
from faceflow.pipeline.shots import Shots
from faceflow.report.names import region as region_name
from faceflow.results.pictures import GREEN, ORANGE, PictureRow, PictureSection, picture, with_points

VIEW = Crop(320, 380, template=((112, 140), (208, 140)), colour=True)


def draw_regions(shots: Shots, names: list[str], layout: Layout, crops: dict[str, Crop]) -> PictureSection:
    labels, cases = [region_name(one.name, one.groups) for one in layout.regions], range(len(layout.regions))
    rows: list[PictureRow] = []
    for colour, grey, eyes, landmarks, name in zip(
        shots.images(colour=True), shots.images(), shots.points, shots.landmarks, names, strict=True
    ):
        outlines = [layout.outline(case, landmarks, eyes) for case in cases]
        stimuli = layout.stimuli([cut[None] for cut in layout.cut(grey, landmarks, eyes)])[:, 0]
        pictures = [picture(_outlined(colour, eyes, landmarks, outlines), "Hulls", name, 168)]
        pictures += [picture(stimulus, label, height=168) for stimulus, label in zip(stimuli, labels, strict=True)]
        rows.append(PictureRow(label=f"Face {len(rows) + 1}", pictures=pictures))
    for label, crop in crops.items():  # on the last face
        blanked = (Blanking(layout, case).picture(colour if crop.colour else grey, eyes, landmarks) for case in cases)
        seen = [Face(image, eyes, crop).crops()[0] for image in blanked]
        rows.append(PictureRow(label=f"As {label} sees it", pictures=list(map(picture, seen, labels))))
    caption = "A few test faces with the hull of each region, and the regions as PCA and the participants see them."
    return PictureSection(title="The regions of the face", caption=caption, rows=rows)


def _outlined(image: Pixels, eyes: Array, landmarks: Array, outlines: list[Array]) -> Pixels:
    face = Face(image, eyes, VIEW)
    view = face.crops()[0]
    for outline in outlines:
        corners = np.rint(16 * face.to_crop(in_image(outline, eyes))).astype(np.int32)
        cv2.polylines(view, [corners], True, GREEN, 1, cv2.LINE_AA, shift=4)
    return with_points(view, face.to_crop(landmarks), ORANGE)
