"""Writes store.tar.xz: generated faces, an experiment for each study, and the store of their runs.

The archive stands for what labs already hold, so it was made once, by commit 07343ce, and is never made by newer code:
PYTHONPATH=CHECKOUT_OF_07343ce python make_store.py
"""

import json
import os
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from faceflow.studies.export import export

import faceflow
from faceflow.datasets.synthetic import generate
from faceflow.human.reporting import write_report
from faceflow.human.roster import numbered_roster
from faceflow.human.run import find_run
from faceflow.human.session import Response, Session
from faceflow.human.study import Study

SUBJECTS, TRAINING = 20, 8
COMMON = 'manifest = "faces.csv"\neyes = ["marked"]\n'
PCA = 'recognizers = [{name = "pca", components = 3}]\n'  # each eigenface takes 60 kB
GRID = 'committees = ["single", "nearest"]\n[perturbation]\npoints = 5\nwindow = 0.04\n'
EXPERIMENTS = {
    "binned": COMMON + PCA + GRID + "[storage]\nmatrix_pairs = 0\n",
    "matrix": COMMON + PCA + GRID,
    "sensitivity": COMMON + PCA + 'study = "sensitivity"\n[sensitivity]\nstride = 8\n',
    "pairs": COMMON + PCA + 'pairs = "pairs.txt"\n' + GRID,
    "components": 'manifest = "faces.csv"\nstudy = "components"\n[components]\nlandmarks = "marked"\ncases = [1, 2]\n',
}


def pair_list():
    names = [f"synthetic-{number:04d}" for number in range(TRAINING, SUBJECTS)]
    lines = ["2 12"]
    for fold in (names[:6], names[6:]):
        lines += [f"{name} 0 {sitting}" for name in fold for sitting in (1, 2)]
        lines += [f"{name} 0 {fold[at - sitting]} {sitting}" for at, name in enumerate(fold) for sitting in (1, 2)]
    return "\n".join(lines) + "\n"


def answer():
    """Three scripted participants, of whom each errs in a rhythm of their own, and a fourth who has not begun."""
    run = find_run("store", "main")
    study = Study.begin_or_resume(run, "main", {"pairs": 4, "practice": 0, "match": ["none"], "seed": 1})
    study.invite(numbered_roster(4))
    for participant in study.participants[:3]:
        session = Session(study, participant)
        session.consent(scripted=True)
        for index, trial in enumerate(participant.trials):
            says_same = trial.same == bool(index % (participant.number + 2))
            session.show(index)
            session.answer(index, Response(answer="same" if says_same else "different", response_ms=600 + 50 * index))
    write_report(run, "main", [], None)
    return {participant.name: study.token(participant) for participant in study.participants}


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("store.tar.xz")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        generate(".", subjects=SUBJECTS, sittings=3, size=(60, 80), train=TRAINING)
        Path("pairs.txt").write_text(pair_list())
        runs = {}
        for name, text in EXPERIMENTS.items():
            Path(f"{name}.toml").write_text(text)
            runs[name] = faceflow.evaluate(f"{name}.toml", "store", workers=1)
        export(runs["matrix"].arrays, "bob", "scores.csv", {"committee": "single"})
        runs["scores"] = faceflow.evaluate_scores("scores.csv", "store")
        Path("runs.json").write_text(json.dumps({name: results.run for name, results in runs.items()}))
        Path("links.json").write_text(json.dumps(answer()))
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for entry in sorted(Path().iterdir()):
                tar.add(entry, filter=anonymous)
