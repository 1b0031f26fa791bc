"""Paint a face from the front: skin and features, lit over its relief, with hair, neck and shirt."""

from dataclasses import replace

import cv2
import numpy as np

from faceflow.arrays import Array, Pixels
from faceflow.datasets.synthetic.anatomy import CROWN, SIDES, Anatomy, oval
from faceflow.datasets.synthetic.canvas import Canvas, ramp
from faceflow.datasets.synthetic.traits import Identity, Sitting

AMBIENT = 0.42


def portrait(who: Identity, when: Sitting, face: Anatomy, scale: float) -> Pixels:
    """(rows, columns, 3) BGR over the canvas's extent, with `scale` pixels between the eyes."""
    canvas = Canvas(scale, when.wall)
    head = face.head(canvas.x, canvas.y)
    inside = ramp((1 - head) * (scale / 2.5))
    strands = _strands(canvas, who, when)
    _paint_behind(canvas, who, when, face, strands)
    canvas.cover(inside, who.skin, 1 + canvas.blobs(np.vstack([who.complexion, when.blemishes, _shadows(who, when)])))
    if who.beard:
        lowest = [(0, who.chin, 0.6, 0.3, 1.1), (0, who.nose_length + 0.2, 0.3, 0.06, 1)]
        sides = [(side * 0.8, 1.2, 0.2, 0.35, 0.8) for side in SIDES]
        canvas.cover(np.minimum(canvas.blobs(lowest + sides), 1) * inside * who.beard, who.hair * 0.8, strands)
    _paint_eyes(canvas, who, when, face)
    _paint_nose_and_mouth(canvas, who, when, face)
    canvas.planes *= 1 + inside * (_shading(canvas, who, when, face, head) - 1)
    hairline = who.hairline + who.parting * canvas.x + 0.85 * np.abs(canvas.x / who.half_width) ** 4
    fringe = ramp((hairline - canvas.y[:, None]) * 9 + (strands - 1) * 2)
    canvas.cover(fringe * ramp((1.15 - head) * 10), who.hair, strands)
    return canvas.pixels(when.exposure)


def _strands(canvas: Canvas, who: Identity, when: Sitting) -> Array:
    """The streaks and the sheen of hair, around 1."""
    angle = (canvas.x - who.parting) / np.sqrt(canvas.y[:, None] - CROWN + 0.6)
    sheen = canvas.blobs([(when.light[0] * 1.5, -1.3, 0.6, 0.3, 0.5)])
    return np.asarray(0.9 + sheen + 0.12 * np.sin(47 * angle) * np.sin(17 * angle + 9 * who.hairline))


def _paint_behind(canvas: Canvas, who: Identity, when: Sitting, face: Anatomy, strands: Array) -> None:
    x, y = canvas.x, canvas.y[:, None]
    dome = (x / (who.half_width + 0.17)) ** 2 + np.abs(np.minimum(y + 0.2, 0) / (CROWN - 0.02)) ** 2.3
    canvas.cover(ramp((1 - dome) * 14) * ramp((who.hair_length - y) * 5), who.hair, strands)
    neck = ramp((0.72 * who.half_width - np.abs(x)) * canvas.scale) * (y > 0)
    canvas.cover(neck, who.skin, 0.5 + 0.25 * ramp((y - face.chin - 0.2) * 2) + 0.3 * float(when.light[0]) * x)
    collar = face.chin + np.maximum(0.5 - 0.7 * x * x, 0.35 * np.abs(x) - 0.2)
    canvas.cover(ramp((y - collar) * canvas.scale), when.shirt)
    for side in SIDES:
        ear = oval(side * (who.half_width + 0.02), 0.32, 0.14, 0.36)
        canvas.paint(ear, who.skin * (0.68 + 0.3 * side * when.light[0]))
        canvas.paint(oval(ear.x + side * 0.02, 0.3, 0.06, 0.2), who.skin * 0.45, blur=0.1)


def _shadows(who: Identity, when: Sitting) -> Array:
    """Blobs where little light reaches: the eye sockets, beside and under the nose, under the lips."""
    nose, mouth = who.nose_length, who.nose_length + who.mouth_drop
    half = np.array(
        [
            (0.48, -0.04, 0.22, 0.12, -0.3),
            (0.25, -0.02, 0.06, 0.12, -0.14),
            (who.nose_width + 0.02, nose - 0.1, 0.035, 0.08, -0.22),
            (who.nose_width + 0.17, nose + 0.16, 0.05, 0.12, -0.07 - 0.12 * when.smile),
            (0.06, nose + 0.03, 0.14, 0.045, -0.12),
            (0.08, mouth + who.lips + 0.13 + when.gape, 0.16, 0.045, -0.09),
        ]
    )
    cast = (-0.55 * when.light[0], nose - 0.2, 0.09, 0.2, -0.45 * abs(when.light[0]))
    return np.vstack([half, half * (-1, 1, 1, 1, 1), cast])


def _shading(canvas: Canvas, who: Identity, when: Sitting, face: Anatomy, head: Array) -> Array:
    """Lambert's law over the head's relief."""
    half = np.array(
        [
            (0.48, 0.0, 0.22, 0.15, -0.09),
            (0.58, 0.5 - 0.06 * when.smile, 0.24, 0.24, 0.05 + 0.03 * when.smile),
            (0.65 * who.nose_width, who.nose_length - 0.1, 0.07, 0.07, 0.05),
        ]
    )
    middle = [
        (0, 0.5 * who.nose_length, 0.1, 0.28, 0.6 * who.nose_height),
        (0, who.nose_length - 0.14, 0.45 * who.nose_width, 0.11, 0.55 * who.nose_height),
        (0, face.mouth.y, 0.3, 0.16, 0.06),
        (0, face.chin - 0.28, 0.26, 0.15, 0.09),
    ]
    relief = canvas.blobs(np.vstack([half, half * (-1, 1, 1, 1, 1), middle, who.bones]))
    relief += 0.75 * np.sqrt(np.maximum(1.1 - head, 0.01))
    slope_x, slope_y = (cv2.Sobel(relief, -1, *axis, ksize=1, scale=canvas.scale / 2) for axis in ((1, 0), (0, 1)))
    towards_x, towards_y, towards_z = when.light.tolist()
    facing = (towards_z - towards_x * slope_x - towards_y * slope_y) / np.sqrt(1 + slope_x**2 + slope_y**2)
    return np.asarray(AMBIENT + (1.04 - AMBIENT) * np.maximum(facing, 0))


def _paint_eyes(canvas: Canvas, who: Identity, when: Sitting, face: Anatomy) -> None:
    for eye, brow in zip(face.eyes, face.brows, strict=True):
        canvas.paint(brow, np.minimum(who.hair, who.skin * 0.4), 0.9, blur=0.05)
        crease = replace(eye, half_width=eye.half_width + 0.03, above=eye.above + 0.075, below=-eye.above - 0.05)
        canvas.paint(crease, who.skin * 0.4, 0.6, blur=0.03)
        lashes = replace(eye, half_width=eye.half_width + 0.02, above=eye.above + 0.03, below=eye.below + 0.008)
        canvas.paint(lashes, who.skin * 0.16, 0.9, blur=0.015)
        canvas.paint(eye, 0.42 + 0.35 * who.skin.mean())
        pupil = eye.x + when.gaze
        canvas.paint(oval(pupil, -0.005, 0.098, 0.098), who.iris, within=eye)
        canvas.paint(oval(pupil, -0.005, 0.042, 0.042), 0.03, within=eye)
        canvas.paint(oval(pupil + 0.06 * when.light[0], -0.03, 0.016, 0.016), 1.0, 0.7)
    if who.glasses:
        x, y = np.abs(canvas.x), canvas.y[:, None]
        rim = np.sqrt(np.sqrt(((x - 0.53) / 0.41) ** 4 + np.square(np.square((y - 0.05) / 0.27))))
        frame = ramp((0.05 - np.abs(rim - 1)) * canvas.scale / 3)
        bar = ramp((0.016 - np.abs(y + 0.05)) * canvas.scale) * (rim > 1) * (x < who.half_width)
        canvas.cover(0.7 * np.maximum(frame, bar), who.hair * 0.6)


def _paint_nose_and_mouth(canvas: Canvas, who: Identity, when: Sitting, face: Anatomy) -> None:
    for side in SIDES:
        nostril = oval(side * 0.5 * who.nose_width, who.nose_length - 0.025, 0.27 * who.nose_width, 0.028)
        canvas.paint(nostril, who.skin * 0.22, 0.85, blur=0.03)
    canvas.paint(face.mouth, who.skin * (0.66, 0.58, 0.78), 0.9, blur=0.025)
    gap = replace(face.mouth, above=when.gape / 2 + 0.012, below=when.gape / 2 + 0.012, taper=0.5)
    canvas.paint(gap, who.skin * 0.18, 0.9)
    if when.expression == "smiling":
        teeth = replace(gap, half_width=0.75 * gap.half_width, above=when.gape / 2, below=when.gape / 4)
        canvas.paint(replace(teeth, droop=0.56 * gap.droop), 0.78)
