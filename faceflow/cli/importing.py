"""`faceflow import`: write the manifest of a face set that is laid out for another tool."""

import shlex
from collections import Counter
from typing import Annotated, Any

import typer


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def register(app: typer.Typer) -> None:
    @app.command("import")
    def import_command(
        format_name: Annotated[
            str, typer.Argument(metavar="FORMAT", help="folders, files, bin, ijb, muct, imm, csu, bob or bee.")
        ],
        source: Annotated[
            str, typer.Argument(metavar="SOURCE", help="The set's folder, a pack, CSU's coordinates or a BEE sigset.")
        ],
        out: Annotated[str, typer.Option("--out", "-o", metavar="MANIFEST.csv", help="The manifest to write.")],
        force: Annotated[bool, typer.Option("--force", help="Replace a manifest that exists.")] = False,
        accept: Annotated[bool, typer.Option("--accept", help="Write subjects that the import questions.")] = False,
        pattern: Annotated[
            str | None, _option("TEXT", 'files: the paths, such as "{sitting}/{subject}_*.jpg".')
        ] = None,
        join: Annotated[str | None, _option("FILE", "files: a table of people, whose columns are added.")] = None,
        key: Annotated[str | None, _option("COLUMN", "files: the column of subjects in that table.")] = None,
        images: Annotated[
            str | None, _option("FOLDER", "csu, bob, bee, ijb: where the images are, if not at SOURCE.")
        ] = None,
        train: Annotated[str | None, _option("FILE", "csu, bee: the list of training images.")] = None,
        gallery: Annotated[str | None, _option("FILE", "csu, bee: the list of gallery (target) images.")] = None,
        probe: Annotated[str | None, _option("FILE", "csu, bee: the list of probe (query) images.")] = None,
        subjects: Annotated[str | None, _option("FILE", "csu: an .srt list with one subject's images a line.")] = None,
        group: Annotated[str | None, _option("NAME", "bob: dev (the default) or eval.")] = None,
        split: Annotated[
            str | None,
            _option("NAME", "muct: 'reference' (one probe a subject, as documented) or 'subjects' (all their images)."),
        ] = None,
        cameras: Annotated[
            str | None, _option("LETTERS", "muct: the cameras to use, the gallery's first. A split's default is ad.")
        ] = None,
        probe_camera: Annotated[str | None, _option("LETTER", "muct: the camera of the probes.")] = None,
        channels: Annotated[str | None, _option("ORDER", "bin: rgb or bgr, for a pack of decoded pixels.")] = None,
    ) -> None:
        """Write a manifest for a public face set or another tool's lists."""
        from faceflow.datasets.importers import Options, import_set

        options = Options(
            images, train, gallery, probe, subjects, group, split, cameras, probe_camera, channels, pattern, join, key
        )
        imported = import_set(format_name, source, out, options, force=force, accept=accept)
        table = imported.table
        roles = Counter(filter(None, table.get("role", ())))
        unassigned = "a run will score the listed pairs" if "pair_list" in table else "a run will assign the roles"
        counts = ", ".join(f"{count:,} {role}" for role, count in roles.items()) or unassigned
        for note in imported.notes:
            print(note)
        print(f"Wrote {out}: {len(table):,} images of {table['subject'].nunique():,} subjects ({counts}).")
        if imported.settings:
            settings = [word for setting in imported.settings for word in ("--set", setting)]
            print(f"Run it with:\n  {shlex.join(['faceflow', 'run', out, *settings, '--out', 'results'])}")
