"""The last two stages of every study: judge the gates and draw the report, then publish the run."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from faceflow.engine import documents, publishing
from faceflow.engine.fingerprints import fingerprint, source_digest, subject_tag
from faceflow.engine.pool import Call
from faceflow.engine.run import Job, Run
from faceflow.engine.store import FORMAT
from faceflow.experiment.settings import Experiment
from faceflow.locations import without_query
from faceflow.pipeline.versions import reported_versions
from faceflow.plugins import BUILT_IN
from faceflow.redaction import without_secrets
from faceflow.report import build
from faceflow.report.markup import Drawn
from faceflow.results.gates import judge
from faceflow.results.score_scale import with_own_scale
from faceflow.results.zarr_files import dataset_files
from faceflow.studies.index import Index
from faceflow.studies.plan import Findings
from faceflow.studies.results import Results, open_results

TREND_RUNS = 60


@dataclass(frozen=True)
class Publication:
    experiment: Experiment
    started: datetime
    announce: Callable[[str], None]
    run_id: str = field(default_factory=publishing.new_run_id)
    more_files: dict[str, Callable[[], bytes]] = field(default_factory=dict)  # made last of all

    def publish(self, run: Run, findings: Findings) -> Results:
        index = Index(run.store.url)
        summary, earlier, drawn = run.stage("report", self._draw, run, findings, index)

        def write() -> Results:
            whole = summary | _progress(run)
            files = findings.files | build.pages(whole, earlier, drawn, findings.pictures)
            files |= {name: make() for name, make in self.more_files.items()}
            for name, dataset in findings.datasets.items():
                files |= dataset_files(name, dataset)
            publishing.publish(run.store, whole, files, run.used, map(subject_tag, findings.subjects))
            self._update(index, run.store.url)
            return Results(run.store.url, whole, dict(findings.datasets))

        return run.stage("publish", write)

    def _update(self, index: Index, url: str) -> None:
        """The run is published by now, so nothing that happens to the index may fail it."""
        try:
            problem = "" if index.write() else "it is not faceflow's. Move it away to get a list of the runs"
        except Exception as error:
            problem = f"{str(error).rstrip('.') or repr(error)}. The next run tries again"
        if problem:
            self.announce(without_secrets(f"The run is published, but {url}/index.html was not written: {problem}."))

    def _draw(self, run: Run, findings: Findings, index: Index) -> tuple[dict[str, Any], list[dict[str, Any]], Drawn]:
        """The summary, the earlier ones that its trend may join, and the figures."""
        experiment, url = self.experiment, run.store.url
        summary: dict[str, Any] = {"format": FORMAT, "run": self.run_id, "study": experiment.kind}
        summary |= {"started": _stamp(self.started)}
        summary |= {"results": [], "synthetic": False, "settings": experiment.public(), "versions": reported_versions()}
        summary = with_own_scale(summary | findings.summary | _progress(run))
        summary["models"] = [*summary.get("models", ()), *_model_files(run, experiment)]
        plugins = {one.name: one.code for one in run.checksums if one.code and not one.code.hidden_python}
        summary["versions"] |= {f"code of {name}": code.digest[:12] for name, code in plugins.items()}
        if experiment.gates.rules:
            results, baseline = (
                Results(url, summary, findings.datasets).measured(),
                f"{url}/runs/{experiment.gates.baseline}",
            )
            summary["gates"] = judge(experiment.gates, summary, results, lambda: open_results(baseline).measured())
        earlier = [] if "sample" in summary else index.before(summary, TREND_RUNS)
        figures, version = build.figures(summary, earlier), source_digest(Path(build.__file__).parent)
        jobs = [Job(fingerprint(version, figure.name, figure.data), Call(build.draw, (figure,))) for figure in figures]
        drawn = documents.files(run, "figure", jobs)
        return summary, earlier, {figure.name: files for figure, files in zip(figures, drawn, strict=True)}


def _model_files(run: Run, experiment: Experiment) -> Iterator[dict[str, str]]:
    """The checksums of what was copied to the workers. The options of a user's plug-in may be secret, so stay so."""
    read = {(one.kind, one.name, one.options, one.flip): files for one, files in run.checksums.items()}
    for kind, choices in (("recognizer", experiment.recognizers), ("locator", experiment.locators)):
        own = {one.label: (kind, one.name, json.dumps(one.options, sort_keys=True), one.flip) for one in choices}
        by_name = {name: (kind, name, "{}", False) for name in BUILT_IN[kind]}  # a locator needs no entry
        by_name = {name: model for name, model in by_name.items() if model not in own.values()}
        for label, model in (by_name | own).items():
            for key, url, checksum in read.get(model, ()):
                file = PurePosixPath(without_query(url).replace("\\", "/")).name if model[1] in BUILT_IN[kind] else key
                yield {"kind": kind, "label": label, "file": file, "sha256": checksum}


def _progress(run: Run) -> dict[str, Any]:
    stages = [asdict(log) for log in run.stages.values() if log.name != "publish"]
    return {"finished": _stamp(datetime.now(UTC)), "stages": stages}


def _stamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
