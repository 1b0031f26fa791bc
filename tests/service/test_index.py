"""A store's index lists just the runs that it holds, whatever happens to it or to them."""

import errno
import gzip
import itertools
import re
from functools import cache

import pytest

import faceflow
from faceflow.engine import index_files, maintenance
from faceflow.engine.fingerprints import subject_tag
from faceflow.engine.index_files import ENTRIES, PAGE
from faceflow.engine.publishing import publish
from faceflow.engine.store import Store
from faceflow.report.build import page_of
from faceflow.studies.index import Index
from tests.report.summaries import study, summary_of
from tests.service.test_maintenance import command, files_of

_numbers = itertools.count()


@cache
def _summary():
    return summary_of(study({"pca": [3, 4]}, 10, eyes=("marked",)))


def add_run(store, subjects=(), **more):
    """Published, as if killed before it came to the index."""
    store.create()
    summary = _summary() | {"run": f"20200102-030405-{next(_numbers):07}"} | more
    publish(store, summary, {"report.html": b"<h1>A report</h1>"}, [], map(subject_tag, subjects))
    return summary["run"]


def linked(page):
    return re.findall(r'href="runs/([^/]+)/report\.html"', page.decode())


def listed(folder):
    return linked((folder / PAGE).read_bytes())[::-1]


@pytest.fixture
def runs(tmp_path):
    made = [add_run(Store(tmp_path)) for _ in range(3)]
    Index(tmp_path).write()
    return made


@pytest.fixture
def read(monkeypatch):
    """The runs whose summaries are asked for."""
    get, asked = Store.get, []

    def noting(store, paths):
        asked.extend(path.split("/")[1] for path in paths if path.endswith("/summary.json"))
        return get(store, paths)

    monkeypatch.setattr(Store, "get", noting)
    return asked


def test_a_run_joins_the_index_and_reads_only_the_summaries_of_its_trend(
    experiment, finished_store, undisturbed, client, read
):
    others = [add_run(Store(finished_store)) for _ in range(3)]
    Index(finished_store).write()
    read.clear()
    settings = faceflow.load_experiment(experiment).model_copy(update={"title": "Gate cameras"})
    results = faceflow.evaluate(settings, finished_store, client)
    assert read == [undisturbed.run, results.run]
    assert listed(finished_store) == [*others, undisturbed.run, results.run]
    new, first = Index(finished_store).entries()[:2]
    assert (new.title, new.study, new.data_set) == ("Gate cameras", first.title, "faces.csv, 8 subjects")
    assert (new.headline, new.is_synthetic) == (page_of(results.summary).finding[0], True)
    assert (new.previous, new.changes) == (undisturbed.run, [])
    written = (finished_store / PAGE).read_bytes() + gzip.decompress((finished_store / ENTRIES).read_bytes())
    assert not [name for name in results.arrays["probe_subject"].values if name.encode() in written]


@pytest.mark.parametrize(("name", "told"), [(PAGE, "it is not faceflow's"), (f"{ENTRIES}/file", "directory")])
def test_a_run_says_that_it_could_not_write_the_index(name, told, experiment, finished_store, client):
    (finished_store / name.split("/")[0]).unlink()
    Store(finished_store).put({name: b"<h1>Our lab</h1>"})
    results = faceflow.evaluate(experiment, finished_store, client, announce=(said := []).append)
    assert faceflow.open_results(finished_store).run == results.run
    assert [told in line for line in said if "index.html was not written" in line] == [True]
    assert command("prune", finished_store, "--keep", 1).exit_code == command("verify", finished_store).exit_code == 0
    assert (finished_store / name).read_bytes() == b"<h1>Our lab</h1>"


def test_each_run_is_compared_with_the_last_of_its_kind_on_its_data(tmp_path):
    store, settings = Store(tmp_path), _summary()["settings"]
    first = add_run(store)
    add_run(store, inputs={"probe": "another set"})
    add_run(store, sample={"subjects": 2, "of_subjects": 9}, settings=settings | {"seed": 1})
    add_run(store, settings=settings | {"perturbation": {"points": 25}})
    before = files_of(tmp_path)
    last, trial, other, _ = Index(tmp_path).entries()
    assert (last.previous, last.changes) == (first, ["perturbation.points: 41 → 25"])
    assert (trial.is_trial, trial.previous, other.previous) == (True, None, None)
    assert files_of(tmp_path) == before


def test_a_plug_ins_edit_is_named_as_a_change(experiment, tmp_path, client):
    source = "from faceflow.recognizers.pca import PCA\n\n\nclass Own(PCA):\n    note = {}\n"
    keys = {"manifest": faceflow.load_experiment(experiment).manifest, "folder": str(tmp_path), "eyes": ["marked"]}
    keys |= {"recognizers": ["edited:Own"], "committees": ["single"]}
    for note in (1, 1, 22):
        (tmp_path / "edited.py").write_text(source.format(note))
        faceflow.evaluate(keys, tmp_path / "store", client)
    edit, rerun, _ = Index(tmp_path / "store").entries()
    assert ([change.split()[:3] for change in edit.changes], rerun.changes) == ([["code", "of", "edited:Own"]], [])


def test_results_that_moved_for_no_recorded_cause_are_a_change(runs, tmp_path):
    add_run(Store(tmp_path), results=[row | {"rank1": 0.01} for row in _summary()["results"]])
    Index(tmp_path).write()
    assert [entry.changes for entry in Index(tmp_path).entries()[:2]] == [["only the results"], []]
    assert "only the results, for a cause that left no record" in (tmp_path / PAGE).read_text("utf-8")


@pytest.mark.parametrize("name", [PAGE, ENTRIES])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:20], lambda old: old[:-99], lambda old: old[:-99] + b"?!" + old[-97:]],
)
def test_a_damaged_index_is_found_and_made_again(name, damage, runs, tmp_path):
    before = files_of(tmp_path)
    (tmp_path / name).write_bytes(damage(before[tmp_path / name]))
    assert command("verify", tmp_path).output.startswith(f"{name} is damaged\n")
    Index(tmp_path).write()
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("damage", [lambda old: old[:99], lambda old: old.replace(b'"rank1"', b'"ramk1"')])
def test_a_damaged_summary_is_listed_as_such_until_it_is_restored(damage, runs, tmp_path):
    (tmp_path / ENTRIES).unlink()
    sound = (summary := tmp_path / f"runs/{runs[1]}/summary.json").read_bytes()
    summary.write_bytes(damage(sound))
    Index(tmp_path).write()
    assert listed(tmp_path) == runs
    assert [
        (entry.title == "A run whose summary is damaged", entry.previous) for entry in Index(tmp_path).entries()[:2]
    ] == [
        (False, runs[0]),
        (True, None),
    ]
    summary.write_bytes(sound)
    assert Index(tmp_path).entries()[0].previous == runs[1]


def test_unfinished_runs_and_a_users_folders_are_not_listed(runs, tmp_path):
    Store(tmp_path).put({"runs/mine/summary.json": b"{}"})
    (tmp_path / f"runs/{add_run(Store(tmp_path))}/summary.json").unlink()
    Index(tmp_path).write()
    assert listed(tmp_path) == runs


def test_a_slow_writer_does_not_lose_the_run_of_a_quick_one(runs, tmp_path, monkeypatch):
    write = index_files.write

    def overtaken(*arguments):
        monkeypatch.undo()
        runs.append(add_run(Store(tmp_path)))
        Index(tmp_path).write()
        return write(*arguments)

    monkeypatch.setattr(index_files, "write", overtaken)
    Index(tmp_path).write()
    assert listed(tmp_path) == runs and len(runs) == 4


def test_prune_leaves_no_dead_link_even_while_it_deletes(runs, tmp_path, monkeypatch):
    delete, seen = Store.delete, set()
    monkeypatch.setattr(Store, "delete", lambda *arguments: (seen.update(listed(tmp_path)), delete(*arguments)))
    command("prune", tmp_path, "--keep", 1)
    assert listed(tmp_path) == [*seen] == runs[2:]
    assert runs[1] not in (tmp_path / PAGE).read_text("utf-8")


def test_prune_works_on_a_full_disk(runs, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    remove = maintenance.remove
    monkeypatch.setattr(Store, "put", full)
    monkeypatch.setattr(maintenance, "remove", lambda removal: (remove(removal), monkeypatch.undo())[0])
    assert command("prune", tmp_path, "--keep", 1).exit_code == 0
    assert listed(tmp_path) == runs[2:]


def test_erasure_leaves_nothing_of_the_erased_run(runs, tmp_path):
    erased = add_run(Store(tmp_path), ["ann"], settings={"title": "To be forgotten"})
    Index(tmp_path).write()
    for name in (PAGE, ENTRIES, "latest.json"):  # as a kill leaves them
        (tmp_path / f"{name}.0123abcd.partial").write_bytes((tmp_path / name).read_bytes())
    assert "Erased." in command("prune", tmp_path, "--subject", "ann", "--yes").output
    left = [gzip.decompress(content) if ".gz" in file.name else content for file, content in files_of(tmp_path).items()]
    assert not re.search(f"{erased}|To be forgotten".encode(), b"".join(left))
    assert listed(tmp_path) == runs
