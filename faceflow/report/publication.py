"""The last two stages of every study: draw the report, and publish the run."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faceflow.engine import documents, publishing
from faceflow.engine.fingerprints import fingerprint, source_digest, subject_tag
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import FORMAT, Store
from faceflow.experiment.settings import Experiment
from faceflow.studies.results import Results, dataset_files, history

if TYPE_CHECKING:
    from faceflow.studies.study import Findings, Stages

TREND_RUNS = 60


class Publication:
    results: Results  # once published

    def __init__(self, study: str, experiment: Experiment | None, started: datetime) -> None:
        """A score file from another system has no experiment."""
        self._experiment = experiment
        self._head = {"format": FORMAT, "run": publishing.new_run_id(), "study": study, "started": _stamp(started)}
        self.performance: Callable[[], bytes] | None = None

    def validate(self, store: Store) -> None:
        if self._experiment and self._experiment.gates.rules:
            from faceflow.studies import gates

            gates.validate(self._experiment.gates, store.url)

    def stages(self, run: Run, findings: "Findings") -> "Stages":
        return {"report": lambda: self._draw(run, findings), "publish": lambda: self._publish(run, findings)}

    def _summary(self, run: Run, findings: "Findings") -> dict[str, Any]:
        from faceflow.studies.versions import reported_versions

        stages = [asdict(log) for log in run.stages.values() if log.name != "publish"]
        summary = self._head | {"finished": _stamp(datetime.now(UTC)), "results": [], "synthetic": False}
        summary |= {"settings": self._experiment.public() if self._experiment else {}, "versions": reported_versions()}
        return summary | findings.summary | {"stages": stages}

    def _draw(self, run: Run, findings: "Findings") -> None:
        from faceflow.report import build

        if self._experiment and self._experiment.gates.rules:
            from faceflow.studies.gates import judge

            arguments = (self._summary(run, findings), findings.datasets["results"], run.store.url)
            findings.summary["gates"] = judge(self._experiment.gates, *arguments)
        self._history = history(run.store.url, TREND_RUNS)
        figures = build.figures(self._summary(run, findings), self._history)
        version = source_digest(Path(__file__).parent)
        jobs = [Job(fingerprint(version, figure.name, figure.data), Call(build.draw, (figure,))) for figure in figures]
        self._drawn = dict(zip((figure.name for figure in figures), documents.files(run, "figure", jobs), strict=True))

    def _publish(self, run: Run, findings: "Findings") -> None:
        from faceflow.report import build

        summary = self._summary(run, findings)
        files = findings.files | build.pages(summary, self._history, self._drawn, findings.cases)
        for name, dataset in findings.datasets.items():
            files |= dataset_files(name, dataset)
        if self.performance:
            files["dask-performance.html"] = self.performance()
        publishing.publish(run.store, summary, files, run.used, map(subject_tag, findings.subjects))
        self.results = Results(run.store.url, summary, dict(findings.datasets))


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
