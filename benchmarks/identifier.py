"""An Identifier with 100,000 entries, on one core: a search beyond the locator and the model, enrolling and loading."""

import sys
import time

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from threadpoolctl import threadpool_limits

from benchmarks.running import FACEFLOW, figure, timed
from faceflow import Identifier
from faceflow.datasets.synthetic import generate, photographs

ENTRIES = 100_000
SYSTEMS = {"cosine128": (128, "cosine"), "euclidean128": (128, "euclidean"), "cosine512": (512, "cosine")}
LOADING = """
import sys, time
started = time.perf_counter()
from faceflow import Identifier
for _ in range(2):
    print(time.perf_counter() - started)
    started = time.perf_counter()
    Identifier.load(sys.argv[1]).identify(sys.argv[2])
print(time.perf_counter() - started)
"""


def measure(data, scratch):
    manifest = generate(scratch / "faces", subjects=6, sittings=2, train=0)
    lines = [f'manifest = "{manifest.as_posix()}"', 'eyes = "aligned"', 'committees = "single"']
    for label, (length, distance) in SYSTEMS.items():
        (scratch / f"{label}.onnx").write_bytes(_projection(length))
        lines += ["[[recognizers]]", 'name = "onnx"', f'label = "{label}"', f'model = "{label}.onnx"']
        lines += ['preset = "arcface"', f'distance = "{distance}"']
    (scratch / "gate.toml").write_text("\n".join(lines))
    timed(*FACEFLOW, "run", scratch / "gate.toml", "--out", scratch / "results", "--workers", 1)
    images = [shot.image for subject in range(10) for shot in photographs(subject, 1)]
    for label, (length, distance) in SYSTEMS.items():
        app, what = _filled(Identifier.from_run(scratch / "results", label), images), f"{length} numbers, {distance}"
        with threadpool_limits(1):
            model = _milliseconds(app.embed, images)
            search = _milliseconds(app.identify, images) - model
            enrolling = _milliseconds(lambda image, app=app: app.enrol("new", image), images) - model
            templates = app._entries.present()[1]
            product = _milliseconds(lambda _, templates=templates: (templates @ templates[0]).argmax(), images)
        yield figure(f"identify beyond the model, {what}", "ms", search, "a float32 product", product, "<= 3")
        yield figure(f"enrol beyond the model, {what}", "ms", enrolling)
        app.save(scratch / label)
        command = (sys.executable, "-c", LOADING, scratch / label, next((scratch / "faces").rglob("*.jpg")))
        importing, first, again = np.min([[*map(float, timed(*command).output.split())] for _ in range(2)], axis=0)
        yield figure(f"load and first identify, {what}", "s", again, target="<= 1")
        yield figure(f"the same while ONNX Runtime and numba start, {what}", "s", first)
    yield figure("import Identifier", "s", importing)


def _projection(length):
    """A model that takes next to no time: a coarse picture times a random matrix."""
    weights = np.random.default_rng(0).standard_normal((3 * 8 * 8, length), np.float32)
    nodes = [
        helper.make_node("AveragePool", ["picture"], ["coarse"], kernel_shape=(14, 14), strides=(14, 14)),
        helper.make_node("Flatten", ["coarse"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["embedding"]),
    ]
    shapes = {"picture": ["n", 3, 112, 112], "embedding": ["n", length]}
    picture, embedding = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shapes[name]) for name in shapes)
    graph = helper.make_graph(nodes, "faces", [picture], [embedding], [numpy_helper.from_array(weights, "weights")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()


def _filled(app, images):
    """With random entries as long as a real one. No probe has a mate, which leaves the most entries in doubt."""
    real = app.embed(images[0])
    templates = np.random.default_rng(1).standard_normal((ENTRIES, len(real)), np.float32)
    templates *= np.linalg.norm(real) / np.linalg.norm(templates, axis=1, keepdims=True)
    subjects = [f"person {at}" for at in range(ENTRIES)]
    return Identifier(app.row, app.threshold, app.search_threshold, app._system, subjects, [templates])


def _milliseconds(step, images):
    """The median."""
    times = []
    for image in images * 10:
        started = time.perf_counter()
        step(image)
        times.append(time.perf_counter() - started)
    return 1e3 * np.median(times)
