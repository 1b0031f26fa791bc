"""Erasure takes all of a person, under any name and wherever it lies, and nothing of anybody else."""

import shutil
import unicodedata
from itertools import pairwise

import pandas as pd
import pytest
import s3fs

import faceflow
from faceflow.engine.fingerprints import subject_tag
from faceflow.engine.pool import Pool
from faceflow.engine.publishing import new_run_id, publish
from faceflow.engine.run import Run
from faceflow.engine.store import Block, Store
from faceflow.human.records import Records
from faceflow.human.run import studies_in
from faceflow.pipeline import bench
from faceflow.pipeline.inputs import read_inputs
from tests.service.s3 import S3Server
from tests.service.test_maintenance import command, files_of


class Lab:
    """Edits a manifest, and runs it into one store."""

    def __init__(self, manifest, store):
        self.folder, self.store = manifest.parent, store
        self.table = pd.read_csv(manifest, dtype=str)
        self.ann, self.bob = self.table["subject"][self.table["role"] == "gallery"].iloc[:2]

    def rename(self, old, new):
        self.table.loc[self.table["subject"] == old, "subject"] = new

    def drop(self, subject):
        self.table = self.table[self.table["subject"] != subject]

    def experiment(self, **settings):
        self.table.to_csv(manifest := self.folder / f"{new_run_id()}.csv", index=False)
        return faceflow.load_experiment({"manifest": str(manifest), "eyes": "marked", **settings})

    def read(self, roster=True):
        """A run of the first stage alone. Without a roster it is stored as the first releases did."""
        inputs, store = read_inputs(self.experiment(), None), Store(self.store)
        store.create()
        bench.read(run := Run(store, InThisProcess(None)), inputs)
        if not roster:
            shutil.rmtree(self.store / (path := next(path for path in run.used if "/roster/" in path)))
            run.used.remove(path)
        summary = {"format": 1, "run": new_run_id(), "study": "perturbation"}
        publish(store, summary, {"cases.html": b"faces"}, run.used, map(subject_tag, set(inputs.subjects)))
        return summary["run"]

    def erase(self, subject):
        return command("prune", self.store, "--subject", subject, "--yes")

    def assert_erased(self, subject, leaving, also=()):
        erased = self.erase(subject)
        assert (erased.exit_code, "Erased." in erased.output) == (0, True), erased.output
        assert Store(self.store).names("runs") == leaving
        assert command("verify", self.store).exit_code == 0
        tags = [subject_tag(name).encode() for name in (subject, *also)]
        assert [path for path, text in files_of(self.store).items() if any(tag in text for tag in tags)] == []
        return erased.output


class InThisProcess(Pool):
    def map(self, kind, calls, total=0):
        return enumerate(call.run_here() for call in calls)


@pytest.fixture
def lab(small_set, tmp_path):
    return Lab(shutil.copytree(small_set.parent, tmp_path / "data") / small_set.name, tmp_path / "store")


@pytest.mark.parametrize("rosters", [(True, True), (False, False), (False, True)])
def test_a_run_without_the_person_survives_with_its_answers(lab, rosters):
    lab.read(rosters[0])
    lab.drop(lab.ann)
    clean = lab.read(rosters[1])
    Store(lab.store).put(answers := {f"human/{clean}/study/answer.json": b"{}"})
    lab.assert_erased(lab.ann, leaving=[clean])
    assert Store(lab.store).get(list(answers)) == answers
    lab.assert_erased(lab.bob, leaving=[])


def test_a_saved_model_takes_along_the_runs_that_loaded_it_and_no_others(lab, client, tmp_path, no_plots):
    def run(out, **more):
        settings = lab.experiment(study="components", components={"landmarks": "fitted", "cases": [4], **more})
        return faceflow.evaluate(settings, out, client)

    teacher, first = lab.table["subject"][lab.table["role"] == "train"].iloc[0], run(lab.store)
    model = shutil.copy(f"{first.url}/aam.npz", tmp_path / "saved.npz")
    lab.drop(lab.ann)
    clean = run(lab.store)
    assert [stage["computed"] for stage in clean.summary["stages"] if stage["name"] in ("fit", "regions")] == [0, 0]
    lab.assert_erased(lab.ann, leaving=[clean.run])

    lab.rename(teacher, "Dora")
    lab.read()
    lab.drop("Dora")
    run(lab.store, model=str(model))
    old, elsewhere = (shutil.copytree(lab.store, tmp_path / name) for name in ("old", "elsewhere"))
    assert "aam.npz" in lab.assert_erased("Dora", leaving=[], also=[teacher])

    lab.store = elsewhere  # where the model's own run and block are no more
    command("prune", elsewhere, "--keep", 1)
    shutil.rmtree(elsewhere / "cache/aam", ignore_errors=True)
    lab.assert_erased(teacher, leaving=[])

    lab.store = old  # a file that does not say who trained it
    (copy,) = (Block(str(old), "file", key) for key in Store(old).names("cache/file"))
    copy.write(copy.read())
    unknown = shutil.copytree(old, tmp_path / "unknown")
    lab.assert_erased(teacher, leaving=[])

    lab.store = unknown
    shutil.rmtree(unknown / "cache/aam")
    erased = lab.erase(teacher)
    assert (erased.exit_code, "Erased." in erased.output) == (1, False)
    assert "aam.npz does not record" in erased.output


def test_a_pair_list(lab, client, no_plots):
    def run():
        tested = lab.table["subject"][lab.table["role"] == "gallery"].tolist()
        same, different = [f"{one}\t1\t2" for one in tested], [f"{a}\t1\t{b}\t2" for a, b in pairwise(tested)]
        rows = ["2\t4", *same[:4], *different[:4], *same[4:8], *different[4:8]]
        (lab.folder / "pairs.txt").write_text("\n".join(rows))
        settings = lab.experiment(pairs=str(lab.folder / "pairs.txt"), perturbation={"points": 1})
        return faceflow.evaluate(settings, lab.store, client).run

    run()
    lab.rename(lab.ann, "Ann")
    run()
    lab.drop("Ann")
    clean = run()
    lab.assert_erased("Ann", leaving=[clean], also=[lab.ann])


@pytest.mark.parametrize("roster", [True, False])
@pytest.mark.parametrize(
    ("stored", "typed"),
    [("O\u2019Neil", "O'Neil"), ("McKay-van Dam", "mckay\u2011Van Dam"), (unicodedata.normalize("NFD", "Zoë"), "ZOË")],
)
def test_other_spellings_go_too_even_with_other_images(lab, stored, typed, roster):
    lab.rename(lab.ann, stored)
    lab.read(roster)
    lab.drop(stored)
    lab.rename(lab.bob, typed)
    lab.read(roster)
    assert repr(stored) in lab.assert_erased(typed, leaving=[], also=[stored])


@pytest.mark.parametrize("roster", [True, False])
def test_two_subjects_of_one_manifest_are_two_people_however_alike_their_names(lab, roster):
    lab.rename(lab.ann, "Lee")
    lab.rename(lab.bob, "LEE")
    lab.read(roster)
    lab.drop("Lee")
    clean = lab.read(roster)
    with pytest.raises(faceflow.InputError, match="several people: 'LEE', 'Lee'"):
        lab.erase("lee")
    lab.assert_erased("Lee", leaving=[clean])


@pytest.mark.parametrize("rosters", [(True, True), (False, False), (False, True)])
@pytest.mark.parametrize("by_the_earlier_name", [True, False])
def test_the_same_images_go_under_any_name(lab, rosters, by_the_earlier_name):
    lab.read(rosters[0])
    lab.rename(lab.ann, "Ann")
    lab.read(rosters[1])
    lab.drop("Ann")
    clean = lab.read(rosters[1])
    lab.assert_erased(lab.ann if by_the_earlier_name else "Ann", leaving=[clean], also=[lab.ann, "Ann"])


@pytest.mark.parametrize("by_the_earlier_name", [True, False])
def test_an_earlier_name_is_followed_after_its_run_was_pruned(lab, by_the_earlier_name):
    lab.read()
    lab.rename(lab.ann, "Ann")
    lab.read()
    command("prune", lab.store, "--keep", 1)
    lab.assert_erased(lab.ann if by_the_earlier_name else "Ann", leaving=[], also=[lab.ann, "Ann"])


@pytest.mark.parametrize("erasing_its_true_subject", [True, False])
def test_a_corrected_label_does_not_make_two_people_one(lab, erasing_its_true_subject):
    table, stray = lab.table, lab.table.index[lab.table["subject"] == lab.ann][-1]
    table.loc[stray, "subject"] = lab.bob
    lab.table = table[table["subject"] != lab.ann]
    lab.read()
    lab.table = table
    table.loc[stray, "subject"] = lab.ann
    lab.read()
    lab.drop(subject := lab.ann if erasing_its_true_subject else lab.bob)
    lab.assert_erased(subject, leaving=[lab.read()])


def test_images_that_were_merged_into_another_subject_leave_a_doubt(lab):
    lab.read()
    lab.rename(lab.ann, lab.bob)
    merged = lab.read()
    erased = lab.erase(lab.ann)
    assert (erased.exit_code, Store(lab.store).names("runs")) == (1, [merged])
    assert "gives the images that were theirs to another subject" in erased.output


def test_a_run_that_cannot_be_traced_is_named_and_nothing_is_called_erased(lab):
    first = lab.read(roster=False)
    lab.table["subject"] = "new " + lab.table["subject"]
    lab.read(roster=False)
    erased = lab.erase(f"new {lab.ann}")
    assert (erased.exit_code, "Erased." in erased.output) == (1, False)
    assert f"may still be in runs/{first}" in erased.output
    lab.assert_erased(lab.ann, leaving=[])


def test_a_run_without_a_roster_that_lost_its_read_block_is_in_doubt(lab):
    lab.table = lab.table.tail(48)  # few enough for one block
    lab.read(roster=False)
    lab.drop(lab.ann)
    clean = lab.read(roster=False)
    lab.assert_erased(lab.ann, leaving=[clean])
    lab.rename(lab.bob, "Bob")
    lab.read()
    assert f"may still be in runs/{clean}" in lab.erase("Bob").output


@pytest.mark.parametrize("part", ["runs", "runs/*", "runs/*/cases.html", "cache/read", "cache/read/*", "human/*/study"])
def test_what_was_moved_behind_a_link_goes_too(lab, part, tmp_path):
    lab.table = lab.table.tail(48)  # one block: of two, one might hold other people alone, and rightly stay
    run = lab.read()
    Store(lab.store).put({f"human/{run}/study/study.json": b"{}"})
    (lab.store / "runs" / run / "my data").symlink_to(lab.folder)
    data, place = files_of(lab.folder), next(lab.store.glob(part))
    (disk := tmp_path / "disk").mkdir()
    place.symlink_to(place.rename(disk / place.name))
    lab.assert_erased(lab.ann, leaving=[])
    assert files_of(disk) == {}
    assert files_of(lab.folder) == data


def test_a_run_on_another_disk_is_not_pruned_and_not_overlooked(lab, tmp_path):
    place = lab.store / "runs" / lab.read()
    place.symlink_to(place.rename(tmp_path / "disk"))
    lab.read()
    command("prune", lab.store, "--keep", 1)
    assert "Checked 2 runs" in command("verify", lab.store).output
    (tmp_path / "disk").rename(tmp_path / "unmounted")
    with pytest.raises(faceflow.InputError, match="leads nowhere"):
        lab.erase(lab.ann)


@pytest.mark.parametrize("keeps_the_slash", [True, False])
def test_a_store_with_a_doubled_slash_in_its_url(lab, keeps_the_slash, tmp_path, monkeypatch):
    """Amazon keeps it in the keys, as moto does. MinIO drops it."""
    server = S3Server(tmp_path)
    server.is_minio &= not keeps_the_slash
    for name, value in server.settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    lab.read()
    lab.drop(lab.ann)
    clean = lab.read()
    s3fs.S3FileSystem.clear_instance_cache()
    try:
        server.start()
        bucket = server.bucket()
        url = f"{bucket}//r"
        server.files.pipe({f"{url}/{path.relative_to(lab.store)}": text for path, text in files_of(lab.store).items()})
        assert Store(f"{bucket}//new//store/").url == f"{bucket}/new/store"
        assert "Checked 2 runs" in command("verify", url).output
        assert "Erased." in command("prune", url, "--subject", lab.ann, "--yes").output
        assert Store(url).names("runs") == [clean] == [faceflow.open_results(f"{url}/runs/{clean}").run]
        study = Records(f"{Store(url).url}/human/{clean}/pilot")
        assert study.create("study", {}) and study.create("participants/a", {})
        assert (studies_in(Store(url).url), study.names("participants")) == ([(clean, "pilot")], ["participants/a"])
        left = server.files.call_s3("list_objects_v2", Bucket=bucket[5:])["Contents"]
        texts = [server.files.cat_file(f"{bucket}/{item['Key']}") for item in left]
        assert not any(subject_tag(lab.ann).encode() in text for text in texts)
    finally:
        server.kill()
        s3fs.S3FileSystem.clear_instance_cache()
