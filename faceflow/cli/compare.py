"""`faceflow compare`: what changed between two runs, or between two result rows."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from faceflow.results.comparison import ProbeChange, RowComparison

REGRESSION = 3
_PROBES_SHOWN = 10


def register(app: typer.Typer) -> None:
    @app.command("compare")
    def compare_command(
        first: Annotated[
            str, typer.Argument(metavar="URL", help="A store or URL/runs/ID. Alone, against the run before it.")
        ],
        second: Annotated[str | None, typer.Argument(metavar="[URL]", help="The run to judge against it.")] = None,
        rows: Annotated[
            tuple[str, str] | None,
            typer.Option(metavar="FIRST SECOND", help="Two result rows, such as pca/marked/single pca/marked/nearest."),
        ] = None,
        rate: Annotated[
            list[str] | None,
            typer.Option(
                metavar="NAME",
                help="A rate to judge; repeatable. Default: rank1 or accuracy, eer, fnmr@1e-3, the failure rates.",
            ),
        ] = None,
        as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every probe that changed.")] = False,
    ) -> None:
        """Paired differences of two runs or result rows. Exit status 3 if the second is significantly worse."""
        from faceflow.studies.comparison.runs import compare_runs, two_runs

        before, after = two_runs(first, second, within_one=rows is not None)
        comparison = compare_runs(before, after, rows=rows, rates=tuple(rate or ()))
        runs = {"first": before.summary["run"], "second": after.summary["run"]}
        if as_json:
            print(json.dumps(runs | comparison, indent=1))
        else:
            which = " to ".join(dict.fromkeys(runs.values()))
            print(f"Run {which}, on {comparison['common']:,} common {comparison['of']}. Changes are in points.")
            for line in (*(line for row in comparison["rows"] for line in _row_lines(row)), "", *comparison["notes"]):
                print(line)
            print("Regression: a rate is significantly worse." if comparison["regression"] else "No regression.")
        if comparison["regression"]:
            raise typer.Exit(REGRESSION)


def _row_lines(row: "RowComparison") -> Iterator[str]:
    yield "\n" + " to ".join(dict.fromkeys([row["first"], row["second"]]))
    width = max((len(change["rate"]) for change in row["rates"]), default=0)
    for change in row["rates"]:
        low, high = (100 * end for end in change["interval"])
        few = f"(on {change['rests_on']})" if change.get("rests_on") else ""
        yield (
            f"  {change['rate']:<{width}} {100 * change['first']:6.2f} % to {100 * change['second']:6.2f} %"
            f"  {100 * change['difference']:+7.2f} [{low:+6.2f}, {high:+6.2f}]"
            f"  p = {change['p_value']:<8.2g} corrected {change['corrected_p_value']:<8.2g} "
            + " ".join(filter(None, [few, change["verdict"]]))
        ).rstrip()
    yield from _probe_lines("lost", row["lost"])
    yield from _probe_lines("gained", row["gained"])


def _probe_lines(verb: str, probes: list["ProbeChange"]) -> Iterator[str]:
    if probes:
        yield f"  {len(probes):,} {verb} rank 1:"
    for probe in probes[:_PROBES_SHOWN]:
        name = probe["probe"] if probe["probe"].isprintable() else repr(probe["probe"])
        yield f"    {name}: {probe['first'] or 'failed'} to {probe['second'] or 'failed'}"
    if len(probes) > _PROBES_SHOWN:
        yield f"    and {len(probes) - _PROBES_SHOWN:,} more (--json lists all)"
