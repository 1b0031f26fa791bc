"""`faceflow view`: a store in the browser."""

import secrets
from typing import Annotated

import typer


def register(app: typer.Typer) -> None:
    @app.command("view")
    def view_command(
        url: Annotated[str, typer.Argument(metavar="URL", help="A store: the --out of its runs.")],
        port: Annotated[int, typer.Option(min=0, max=65535, show_default=False, help="[default: a free one]")] = 0,
        manifest: Annotated[
            list[str] | None,
            typer.Option(metavar="FILE", help="Where the images are, if they moved or the run is old; repeatable."),
        ] = None,
    ) -> None:
        """Browse a store: find any probe, see it as the recognizer did, and compare two runs. It changes nothing."""
        from faceflow import web
        from faceflow.engine.inventory import open_store
        from faceflow.viewer.app import build_app
        from faceflow.viewer.photos import Album

        viewer = build_app(open_store(url), Album(manifest or ()), token := secrets.token_hex(16))
        with web.listen("127.0.0.1", port, "--port") as listener:
            print(f"Open {web.address(listener)}/{token}/", flush=True)
            print("The link shows faces and names, so keep it to yourself. Ctrl-C stops.", flush=True)
            web.serve(viewer, listener)
