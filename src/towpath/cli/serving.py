"""`towpath serve-models`."""

from pathlib import Path
from urllib.parse import urlsplit

import click

from towpath.cli.signals import until_signalled
from towpath.errors import ProjectError

ROUTES = ("embed", "rerank", "names", "entail", "chat")
DEFAULT_PORT = 8000


@click.command("serve-models")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback needs `serving.api_key`.")
@click.option("--port", type=click.IntRange(1, 65535), help=f"The default is that of `serving.url`, or {DEFAULT_PORT}.")
@click.option("--only", type=click.Choice(ROUTES), multiple=True, help="Serve just this model. May be repeated.")
def serve_models(host: str, port: int | None, only: tuple[str, ...]) -> None:
    """Serve the models on Ray Serve."""
    from towpath.ray_serve.config import Launch, Models, routes_for
    from towpath.ray_serve.launch import serve
    from towpath.settings.loading import STATE_FOLDER, load_settings

    root = Path.cwd()
    settings = load_settings(root)
    if not settings.serving:
        raise ProjectError(
            f"towpath.yaml names no model server; add `serving: {{url: http://127.0.0.1:{DEFAULT_PORT}}}`"
        )
    port = port or urlsplit(settings.serving.url).port or DEFAULT_PORT
    routes = tuple(dict.fromkeys(only or routes_for(settings)))
    launch = Launch(models=Models.of(settings, root), routes=routes, host=host, port=port)
    key = settings.serving.api_key.get_secret_value() if settings.serving.api_key else ""
    log = root / STATE_FOLDER / "serve-models.log"
    ready = f"Serving {', '.join(routes)} on port {port} of {host}. Ctrl-C stops it all."
    click.echo(f"Starting Ray. The first start downloads the models. The log is {log}.", err=True)
    with until_signalled():
        serve(launch, key, log, lambda: click.echo(ready, err=True))


commands: list[click.Command] = [serve_models]
