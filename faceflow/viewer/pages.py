"""The pages of one run: its probes or pairs as a list, and each of them alone. Every link is relative."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from faceflow.errors import InputError, suggestion
from faceflow.report.markup import render
from faceflow.report.parts import Page
from faceflow.report.tables import Link
from faceflow.results.rates import CAPTURE_FACTORS, FACTORS
from faceflow.results.result_set import Row
from faceflow.viewer.listing import GROUP, Listing, Query, whole_number
from faceflow.viewer.pairs import PairListing
from faceflow.viewer.photos import Album
from faceflow.viewer.plates import Darkroom, Wanted
from faceflow.viewer.probes import ProbeListing
from faceflow.viewer.stored import StoredRun

TABLE_ROWS, PICTURE_ROWS = 100, 24  # on a page
_LARGE, _SMALL = 220, 130  # a picture's height in CSS pixels
_OPEN_ROWS = 4


class Paging(NamedTuple):
    """One page of a long list."""

    shown: slice
    total: int
    links: list[Link]

    @classmethod
    def of(cls, path: str, query: Query, total: int, length: int) -> "Paging":
        last = max(-(-total // length), 1)
        number = min(whole_number(query, "page") or 1, last)
        steps = {"First": 1, "Previous": number - 1, "Next": number + 1, "Last": last}
        links = [
            Link(text, address(path, query, page=to)) for text, to in steps.items() if 1 <= to <= last and to != number
        ]
        return cls(slice((number - 1) * length, min(number * length, total)), total, links)


def address(path: str, query: Query, **changes: object) -> str:
    """An empty value is left out."""
    given = urlencode({key: value for key, value in {**query, **changes}.items() if value}, safe="/")
    return f"{path}?{given}" if given else path


def run_path(run: str, page: str) -> str:
    """From the front page."""
    return f"runs/{quote(run)}/{page}"


def html(template: str, title: str, subtitle: str = "", links: Sequence[Link] = (), **values: Any) -> bytes:
    page = Page(title, [], [], subtitle)
    return render(f"viewer/{template}.html", page=page, sections=[], away=links, **values).encode(errors="replace")


class RunPages:
    def __init__(self, album: Album) -> None:
        self._opened = lru_cache(_OPEN_ROWS)(lambda run, row: (_listing(run, row), Darkroom(run, row, album)))

    def many(self, run: StoredRun, query: Query) -> bytes:
        if "probe" not in run.arrays.sizes:
            text = "This study compares every two images, and so has no probes or listed pairs. See its report."
            return html("message", "No probes", _subtitle(run), _links(run), text=text)
        listing, darkroom = self._opened(run, row := _chosen_row(run, query))
        places, pictured = listing.select(query), query.get("show") == "pictures" and not darkroom.obstacle
        paging = Paging.of("probes", query, len(places), PICTURE_ROWS if pictured else TABLE_ROWS)

        def own_page(at: int) -> str:
            return address("probe", query, page=None, number=at + 1)

        shown = places[paging.shown]
        faces = {at: listing.faces(at)[0] for at in shown.tolist() if pictured}
        plates = iter(darkroom.plates([face for own in faces.values() for face in own], _SMALL))
        setups, conditions = (
            [*dict.fromkeys(_part(own, factors) for own in run.rows)] for factors in (FACTORS, CAPTURE_FACTORS)
        )
        return html(
            "list",
            f"{listing.noun.capitalize()}s",
            _subtitle(run),
            _links(run),
            listing=listing,
            query={**query, "row": _part(row, FACTORS), "condition": _part(row, CAPTURE_FACTORS)},
            setups=setups,
            conditions=[*filter(None, conditions)],
            outcomes={key: f"{text} ({own.sum():,})" for key, (text, own) in listing.outcomes.items()},
            orders={key: order.label for key, order in listing.orders.items()},
            group_prefix=GROUP,
            asked=listing.filters(query),
            paging=paging,
            table=None if pictured else listing.table(shown, own_page),
            examples=[(Link(listing.verdict(at), own_page(at)), [next(plates) for _ in faces[at]]) for at in faces],
            notes=darkroom.notes if query.get("show") == "pictures" else [],
        )

    def one(self, run: StoredRun, query: Query) -> bytes:
        if "probe" not in run.arrays.sizes:
            return self.many(run, query)
        listing, darkroom = self._opened(run, row := _chosen_row(run, query))
        at, places = listing.place_of(query), listing.select(query)
        query = {key: value for key, value in query.items() if key not in ("number", "name")}
        beside, further = listing.faces(at)
        probe = beside[0].place
        plates = darkroom.plates(beside, _LARGE)
        if plates[0].source.startswith("data:image/png"):
            plates += darkroom.plates([Wanted("probe", probe, "The probe's whole picture", whole=True)], _LARGE)
        steps, page = [], 1
        for found in (places == at).nonzero()[0].tolist():
            page += found // (PICTURE_ROWS if query.get("show") == "pictures" else TABLE_ROWS)
            near = {f"Previous {listing.noun}": found - 1, f"Next {listing.noun}": found + 1}
            steps = [
                Link(text, address("probe", query, number=places[to] + 1))
                for text, to in near.items()
                if 0 <= to < len(places)
            ]
        return html(
            "one",
            listing.name(at),
            _subtitle(run),
            _links(run),
            steps=[Link("Back to the list", address("probes", query, page=page)), *steps],
            verdict=listing.verdict(at),
            row=row.label,
            groups={column: values[probe] for column, values in listing.columns.items() if values[probe]},
            notes=darkroom.notes,
            beside=plates,
            further=darkroom.plates(further, _SMALL),
            table=listing.elsewhere(at, lambda own: address("probe", {}, row=own.label, number=at + 1)),
        )


def _listing(run: StoredRun, row: Row) -> Listing:
    return PairListing(run, row) if "pair_distance" in run.arrays else ProbeListing(run, row)


def _part(row: Row, factors: Sequence[str]) -> str:
    return "/".join(row.key[factor] for factor in factors if factor in row.key)


def _chosen_row(run: StoredRun, query: Query) -> Row:
    """By its whole label, or by its setup and condition. The first, clean one stands in for what is not given."""
    setup, condition = query.get("row") or _part(run.rows[0], FACTORS), query.get("condition")
    rows = [row for row in run.rows if setup in (row.label, _part(row, FACTORS))]
    exact = [row for row in rows if condition in (None, "", _part(row, CAPTURE_FACTORS))]
    # The form offers every condition with every setup, but marked eyes are never found in a degraded picture.
    if found := exact or [row for row in rows if row.key.get("condition") == str(condition).rpartition("/")[0]]:
        return found[0]
    asked = "/".join(filter(None, (setup, condition)))
    raise InputError(f"The run has no result row {asked!r}. {suggestion(asked, [row.label for row in run.rows])}")


def _subtitle(run: StoredRun) -> str:
    return f"{run.page.title} · run {run.name}"


def _links(run: StoredRun) -> list[Link]:
    own = [Link("Report", "report.html"), Link("Examples", "cases.html")]
    return [Link("All runs", "../../"), *(link for link in own if link.href in run.files)]
