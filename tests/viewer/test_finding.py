"""Any probe or pair can be found, and two runs compare as they do on the command line."""

import json

import numpy as np
import pandas as pd
import pytest

from faceflow.engine.store import Store
from tests.commands import command
from tests.viewer.lab import HOSTILE, PLAIN, Seen, viewer

ROW = "grey/shaky/single"


def probes_of(results, row):
    table = pd.read_csv(f"{results.url}/probes.csv")
    return table[table[["recognizer", "eyes", "committee"]].agg("/".join, axis=1) == row].set_index("probe")


def test_every_missed_probe_is_reached_from_the_front_page(lab, web, monkeypatch):
    monkeypatch.setattr("faceflow.viewer.pages.TABLE_ROWS", 4)
    results, address = lab["search"], f"runs/{lab['search'].run}/probes"
    assert f'href="{address}"' in Seen(web, "").html
    for row in results.summary["results"]:
        table = probes_of(results, label := "/".join(row[key] for key in ("recognizer", "eyes", "committee")))
        missed = table[(table["rank"] != 1) & (table["subject"] != "synthetic-0012")]
        page = Seen(web, address, row=label, outcome="missed")
        assert sorted(page.listed()) == sorted(missed.index) and len(missed) == row["mated"] - row["hits"] > 4
        assert f"{len(missed)} of the 24 probes with a mate" in page.text
        assert f"Listed: {len(missed)} of the 25 probes (Missed rank 1)" in page.text


def test_next_leads_through_the_filtered_probes_worst_first(lab, web):
    ranks = probes_of(lab["search"], ROW)["rank"]
    listing = Seen(web, f"runs/{lab['search'].run}/probes", row=ROW, least=3)
    page, names = listing.follow(*listing.rows()[0][1].values()), listing.listed()
    assert ranks[names].tolist() == sorted(ranks[ranks >= 3], reverse=True) and len(names) > 2
    for name in names:
        assert name in page.shots[0].caption and f"Missed: rank {ranks[name]:.0f} , with {ROW}" in page.text
        page = page.follow(page.links["Next probe"]) if name != names[-1] else page
    assert "Next probe" not in page.links and page.follow(page.links["Back to the list"]).listed() == names


def test_probes_are_found_by_name_subject_rank_failure_and_group(lab, web):
    table = probes_of(lab["search"], ROW).join(lab.faces.set_index("image")[["site", "age"]])
    youngest = next(one for one in lab["search"].summary["breakdowns"] if one["by"] == "age")["groups"][0]
    for query, wanted in [
        ({"q": "0003-02.JPG"}, table.index.str.contains("0003-02")),
        ({"q": "synthetic-0001"}, table["subject"] == "synthetic-0001"),
        ({"q": HOSTILE}, table.index == f"{HOSTILE}.jpg"),
        ({"least": 2, "most": 3}, table["rank"].between(2, 3)),
        ({"outcome": "failed-1"}, table["failure"] == "no face found"),
        ({"outcome": "unmated"}, table["subject"] == "synthetic-0012"),
        (
            {"group.site": HOSTILE, "outcome": "missed"},
            (table["site"] == HOSTILE) & (table["rank"] != 1) & (table["age"] < 32),
        ),
        ({"group.age": 25}, table["age"] == 25),
        ({"group.age": youngest["label"]}, table["age"].rank(method="max") <= youngest["probes"]),
    ]:
        page = Seen(web, f"runs/{lab['search'].run}/probes", row=ROW, order="name", **query)
        assert page.listed() == sorted(table.index[wanted]) != [], query
    assert "Failed: no face found (1)" in page.text


def test_the_reports_ranges_of_time_lapse_are_groups(lab, web):
    for group in next(one for one in lab["search"].summary["breakdowns"] if one["by"] == "time lapse")["groups"]:
        query = {"group.time lapse in days": group["label"].removesuffix(" days")}
        assert len(Seen(web, f"runs/{lab['search'].run}/probes", **query).listed()) == group["probes"]


def test_a_probe_has_its_outcome_in_every_row(lab, web):
    results, name = lab["captures"], lab.faces.at[8, "image"]
    page = Seen(web, f"runs/{results.run}/probe", name=name, row="colour/shaky/nearest", condition="bad/degraded")
    ranks = results.probes.query("probe == @name")["rank"].tolist()
    assert [int(cells[1].split()[-1]) for cells, _ in page.rows()] == ranks and len(ranks) == 14
    assert "with colour/shaky/nearest/bad/degraded" in page.text
    assert "with colour/shaky/single/clean/clean" in Seen(web, page.url, number=1, condition="clean/degraded").text
    cells, links = page.rows()[3]
    assert f"{cells[1]} , with {cells[0]}" in page.follow(*links.values()).text


def test_wrong_pairs_come_first_and_are_those_of_the_runs_own_table(lab, web):
    results = lab["pairs"]
    table = pd.read_csv(f"{results.url}/pairs.csv").query("eyes == 'shaky'").reset_index()
    wrong = (table.index[~table["right"]] + 1).astype(str).tolist()
    assert 2 < len(wrong) < len(table) and table["distance"].isna().any()
    page = Seen(web, f"runs/{results.run}/probes", row=ROW)
    assert sorted(page.listed()[: len(wrong)]) == sorted(wrong) and f"{len(wrong)} of the 48 pairs went" in page.text
    assert Seen(web, page.url, row=ROW, outcome="missed").listed() == page.listed()[: len(wrong)]
    named = table.index[table["probe"].str.contains("0004-0") | table["gallery"].str.contains("0004-0")] + 1
    assert sorted(map(int, Seen(web, page.url, q="0004-0").listed())) == named.tolist()


def test_two_runs_compare_as_on_the_command_line(lab, web):
    first, second = lab["search"], lab["wider"]
    told = json.loads(command("compare", first.url, second.url, "--json"))
    front = Seen(web, "")
    page = front.follow(front.links["Compare with the run before"])
    assert "No regression." in page.text and "perturbation.window" in page.text
    rates = [(row["second"], rate) for row in told["rows"] for rate in row["rates"]]
    for (cells, _), (row, rate) in zip(page.rows(), rates, strict=True):
        assert [*cells[:2], cells[-1]] == [row, rate["rate"], rate["verdict"]]
        assert [*map(float, cells[2:4])] == pytest.approx([100 * rate["first"], 100 * rate["second"]], abs=0.051)
    moved = [(kind, one) for row in told["rows"] for kind in ("lost", "gained") for one in row[kind]]
    assert [cells[1:3] for cells, _ in page.rows(1)] == [[kind.title(), one["probe"]] for kind, one in moved] != []
    cells, links = page.rows(1)[0]
    for (rank, href), run in zip(links.items(), (first, second), strict=True):
        own = page.follow(href)
        assert f"{rank} , with {cells[0]}" in own.text and run.run in own.text and cells[2] in own.shots[0].caption
    rows = {"first_row": "grey/marked/single", "second_row": ROW}
    assert Seen(web, "compare", first=first.run, second=first.run, **rows).rows()[0][0][0] == " to ".join(rows.values())
    assert "in common. Choose one of each" in Seen(web, "compare", first=first.run, second=lab["captures"].run).text
    assert "different studies" in Seen(web, "compare", first=first.run, second=lab["pairs"].run).text


def test_no_matrix_and_nothing_of_the_cache_is_read(lab, monkeypatch):
    run, read, get = lab["search"].run, [], Store.get
    monkeypatch.setattr(Store, "get", lambda store, paths: read.extend(paths) or get(store, paths))
    client = viewer(lab.store)
    assert Seen(client, f"runs/{run}/probes").rows() and Seen(client, f"runs/{run}/probe", number=5).shots
    assert "distance" in lab["search"].arrays and any("/rank/c/" in path for path in read)
    assert [path for path in read if "/distance/c/" in path or path.startswith("cache/")] == []


def test_embeddings_have_numbers_and_say_why_they_have_no_pictures(lab, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(len(lab.faces), 8)))
    keys = {"recognizers": [{"name": "embeddings", "file": str(tmp_path / "x.npy")}], "locators": [], "eyes": None}
    results = lab.evaluate(keys, tmp_path / "store")
    page = Seen(viewer(tmp_path / "store"), f"runs/{results.run}/probe", number=3)
    assert "embeddings came from a file" in page.text and all(shot.pixels is None for shot in page.shots)
    assert f"Cosine {-results.probes['distance'][2]:.4g}" in page.shots[2].caption


def test_pooled_templates_say_why_they_have_no_pictures(lab, tmp_path):
    lab.faces.assign(pool=lab.faces["subject"] + lab.faces["role"]).to_csv(lab.folder / "pooled.csv", index=False)
    results = lab.evaluate(PLAIN | {"manifest": "pooled.csv", "templates": {"column": "pool"}}, tmp_path)
    page = Seen(viewer(tmp_path), f"runs/{results.run}/probes", show="pictures")
    assert "pools several images" in page.text and len(page.rows()) == 13 and not page.shots
