"""Who gets an answer, what is served, and that the store stays as it was."""

import re
import shutil
import signal

import httpx
import pytest

from faceflow import InputError
from tests.browser import MEDIA, check_layout, chromium_page
from tests.commands import command
from tests.service.processes import FACEFLOW, REPOSITORY, family, listening_hosts, running, until
from tests.viewer.lab import HOSTILE, TOKEN, Seen, viewer


def contents(store):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in store.rglob("*")}


def pages(lab):
    search, wider, captures, pairs = (lab[name].run for name in ("search", "wider", "captures", "pairs"))
    return [
        *("", "compare", f"compare?first={search}&second={wider}"),
        *(f"runs/{search}/probes", f"runs/{search}/probes?show=pictures", f"runs/{search}/probe?number=3"),
        *(f"runs/{captures}/probe?number=3&condition=foggy/clean", f"runs/{pairs}/probes"),
        f"runs/{pairs}/probe?number=5",
    ]


def test_nothing_is_given_without_the_token_or_to_another_hosts_name(lab, web):
    for page in [*pages(lab), f"runs/{lab['search'].run}/report.html", "nothing"]:
        refused = [web.get(f"http://127.0.0.1:1/{start}{page}") for start in ("", f"{TOKEN[:-1]}/", f"{TOKEN}0/", "é/")]
        refused += [web.get(page, headers={"Host": host}) for host in ("other.example", "localhost.other.example:1")]
        assert [reply.status_code for reply in refused] == [403] * 4 + [400] * 2
        assert not any(TOKEN in reply.text or "synthetic" in reply.text for reply in refused)
        for reply in (web.get(page, headers={"Host": "localhost:2"}), refused[0], refused[-1]):
            assert "no-store" in reply.headers["cache-control"] and reply.headers["referrer-policy"] == "no-referrer"
            assert "default-src 'none'" in reply.headers["content-security-policy"]
            assert "set-cookie" not in reply.headers
    assert web.post("").status_code == web.delete(pages(lab)[3]).status_code == 405


def test_only_a_runs_own_pages_and_downloads_are_served(lab, tmp_path):
    run = f"runs/{lab['search'].run}"
    store = shutil.copytree(lab.store, tmp_path / "store")
    client, block = viewer(store), next(store.glob("cache/*/*/done.json")).relative_to(store)
    table = next(store.glob(f"{run}/tables/*.csv")).name
    for name in ("report.html", "cases.html", "probes.csv", "summary.json", f"tables/{table}"):
        assert client.get(f"{run}/{name}").content == (store / run / name).read_bytes()
    for outside in (tmp_path / "secret.csv", store / run / "added.csv"):
        outside.write_text("a secret")
    others = ["cuts.npz", "results.zarr/zarr.json", "added.csv", f"..%2F..%2F{block}", "..%2F..%2F..%2Fsecret.csv"]
    for path in [*(f"{run}/{name}" for name in others), str(block), "runs/%2E%2E/latest.json", "runs/%00/report.html"]:
        assert client.get(path).status_code == 404, path
    (store / run / "probes.csv").unlink()
    (store / run / "probes.csv").symlink_to(tmp_path / "secret.csv")
    (store / run / "results.zarr/rank/c/0/0/0/0").write_bytes(b"")
    for name in ("probes.csv", "probes"):
        reply = client.get(f"{run}/{name}")
        assert reply.status_code == 400 and "missing or damaged" in reply.text and "a secret" not in reply.text


@pytest.mark.parametrize(
    ("page", "status", "told"),
    [
        ("probes?row=grey/shaky/singel", 400, "grey/shaky/single"),
        ("probes?least=-1", 400, "least must be a whole number"),
        ("probes?group.height=2", 400, "no group column"),
        ("probes?page=99", 200, "25 of the 25 probes"),
        ("probes?q=nobody", 200, "0 of the 25 probes"),
        ("probe?number=26", 404, "no such probe"),
        ("probe?name=nobody", 404, "no such probe"),
    ],
)
def test_a_bad_address_is_explained(lab, web, page, status, told):
    reply = web.get(f"runs/{lab['search'].run}/{page}")
    assert reply.status_code == status and told in reply.text


def test_a_folder_that_is_no_store_is_refused(tmp_path):
    with pytest.raises(InputError, match="is not a faceflow store"):
        command("view", tmp_path / "mistyped")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def served(lab, tmp_path_factory):
    """The real command. Afterwards it must end cleanly, and have changed nothing and run none of the lab's code."""
    pages(lab)
    before, folder = contents(lab.folder), tmp_path_factory.mktemp("viewing")
    with running([*FACEFLOW, "view", lab.store], folder, {"PYTHONPATH": str(REPOSITORY)}) as process:
        (link,) = until(lambda: re.findall(r"http://\S+", process.output()))
        yield link, process
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0 and len(process.output().splitlines()) == 2
    assert contents(lab.folder) == before


def test_the_printed_link_serves_a_plain_client_on_loopback_only(lab, served):
    link, process = served
    with httpx.Client(base_url=link, follow_redirects=True, trust_env=False, timeout=120) as client:
        assert HOSTILE in Seen(client, link.rstrip("/")).text
        assert all('<b id="x">' not in Seen(client, page).html for page in pages(lab))
    assert listening_hosts(family(process.pid)) == ["127.0.0.1"]


def test_every_page_fits_a_desktop_a_phone_and_paper(lab, served):
    with chromium_page() as page:
        for address in pages(lab):
            for medium in MEDIA:
                check_layout(page, served[0] + address, medium)
            assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
            assert not page.locator("#x, script").count()
            assert len({image.bounding_box()["y"] for image in page.locator(".together img").all()[:3]}) <= 1


def test_a_probe_is_found_by_clicking_with_scripts_off(lab, served):
    with chromium_page(java_script_enabled=False, viewport={"width": 375, "height": 740}) as page:
        page.goto(served[0])
        page.locator(f"#run-{lab['search'].run}").get_by_role("link", name="Probes", exact=True).click()
        page.get_by_label("Result row").select_option("grey/shaky/nearest")
        page.get_by_label("Name or subject").fill(HOSTILE)
        page.get_by_label("site").select_option("north")
        page.get_by_role("button", name="Show").click()
        page.get_by_role("link", name=f"{HOSTILE}.jpg").click()
        assert page.inner_text("h1") == f"{HOSTILE}.jpg" and "grey/shaky/nearest" in page.inner_text(".verdict")
        assert [image.get_attribute("alt")[:8] for image in page.locator(".together img").all()[:3]] == [
            "Probe",
            "Its mate",
            "Best mat",
        ]
