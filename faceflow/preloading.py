"""What a study's workers all load. Local workers are forked once this is imported, and so pay for it only once."""

from importlib import import_module

from numba.core.registry import cpu_target

_STAGES = (f"faceflow.pipeline.{name}" for name in ("eyes", "training", "enrolment", "reducers.committees"))

for _module in (*_STAGES, "onnx", "onnxruntime", "faceflow.report.drawing"):
    import_module(_module)
cpu_target.target_context.refresh()  # numba would do this at the first call of a kernel, even of a cached one
