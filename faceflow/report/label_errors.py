"""The sentence on likely label errors, for the report and the terminal. It names nobody."""

from faceflow.report.parts import Summary
from faceflow.report.wording import counted
from faceflow.results.label_errors import FILE

_PHRASES = {
    "mislabelled": ("probe", "that may be mislabelled"),
    "two_names": ("subject", "who may also go by another name"),
    "not_same": ("genuine pair", "that may show two people"),
    "not_different": ("impostor pair", "that may show one person"),
}


def label_notice(summary: Summary) -> str:
    """Empty where there are none."""
    counts = summary.get("label_errors") or {}
    parts = [f"{counted(counts[kind], noun)} {rest}" for kind, (noun, rest) in _PHRASES.items() if counts.get(kind)]
    return f"Likely label errors, which the rates include: {' and '.join(parts)}. See {FILE}." if parts else ""
