"""The environment's proxy and certificates, as each HTTP client meets them."""

import contextlib
import os
import socket
import ssl
import subprocess
import sys
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.providers.servers import PROVIDERS, request, serving
from towpath.connectors import qdrant_server
from towpath.connectors.embedder_openai import OpenAIEmbedder
from towpath.connectors.mcp_pool import list_tools
from towpath.connectors.outbound import proxy_for
from towpath.connectors.registry import Registry
from towpath.errors import ProjectError, TowpathError
from towpath.settings.mcp import McpServer
from towpath.settings.search import EmbeddingSettings, QdrantSettings
from towpath.settings.servers import RegistrySettings

UNUSABLE = ["socks5://ada:sesame@{}", "socks://{}", "http://ada:sesame@{}x"]


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def nowhere():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unlistening.getsockname()[1]}"


@pytest.fixture(params=PROVIDERS)
async def server(request):
    async with serving(request.param) as server:
        yield server


async def embed(url):
    model = OpenAIEmbedder(EmbeddingSettings(provider="openai", model="m", base_url=url))
    try:
        await model.load()
    finally:
        await model.close()


async def search(url):
    client = qdrant_server.connect(QdrantSettings(url=url))
    try:
        await qdrant_server.ServerIndex(client, "topic", "m", 4).count()
    finally:
        await client.close()


async def list_its_tools(url):
    await list_tools(McpServer(url=url), None)


@pytest.mark.parametrize("proxy", UNUSABLE)
async def test_a_proxy_that_cannot_be_used_is_named_unless_the_model_is_exempt(server, nowhere, monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy.format(nowhere))
    with pytest.raises(ProjectError, match=r"ALL_PROXY.*add 127\.0\.0\.1 to NO_PROXY") as refused:
        server.model()
    assert "sesame" not in str(refused.value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    assert (await server.model().complete(request())).parts


async def test_a_model_is_reached_by_an_http_proxy_that_is_set_beside_a_socks_one(server, nowhere, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks://{nowhere}")
    monkeypatch.setenv("HTTP_PROXY", server.url)  # the server answers as its own proxy
    elsewhere = server.settings()["base_url"].replace(server.url, f"http://{nowhere}")
    assert (await server.model(base_url=elsewhere).complete(request())).parts


@pytest.mark.parametrize("use", [embed, search, list_its_tools])
async def test_the_other_clients_follow_the_same_rules(nowhere, monkeypatch, use):
    hosts = set()

    async def refuse(incoming):
        hosts.add(incoming.headers["Host"])
        return web.Response(status=400)

    async with RawTestServer(refuse) as front:
        here = f"127.0.0.1:{front.port}"
        monkeypatch.setenv("ALL_PROXY", f"socks5://{nowhere}")
        with pytest.raises(ProjectError, match="ALL_PROXY"):
            await use(f"http://{here}")
        monkeypatch.setenv("HTTP_PROXY", here)
        with contextlib.suppress(TowpathError):
            await use(f"http://{nowhere}")
        monkeypatch.delenv("HTTP_PROXY")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with contextlib.suppress(TowpathError):
            await use(f"http://{here}")
    assert hosts == {here, nowhere}


@pytest.mark.parametrize("proxy", UNUSABLE)
def test_the_registry_names_a_proxy_that_its_client_cannot_set_up(nowhere, monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", proxy.format(nowhere))
    with pytest.raises(ProjectError, match="ALL_PROXY"):
        Registry(RegistrySettings(url=f"http://{nowhere}"))


def test_so_does_a_download(nowhere, tmp_path):
    script = "from towpath.connectors.hub import model_file; model_file('some/model', 'config.json')"
    own = {"ALL_PROXY": f"socks5://{nowhere}", "HF_ENDPOINT": f"http://{nowhere}", "HF_HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | own, capture_output=True, text=True)
    assert "ProjectError: ALL_PROXY" in done.stderr.splitlines()[-1]


EXEMPT_AND_NOT = {
    "shop.example": ("https://api.shop.example", "https://workshop.example"),
    "*.shop.example": ("https://api.shop.example", "https://workshop.example"),
    "shop.example:443": ("https://shop.example", "https://shop.example:8443"),
    "https://shop.example": ("https://shop.example/v1", "http://shop.example"),
    "192.0.2.0/24": ("http://192.0.2.7:8000", "http://198.51.100.7"),
    "::1": ("http://[::1]:8000", "http://[::2]:8000"),
    "[::1]": ("http://[::1]:8000", "http://127.0.0.1"),
}


@pytest.mark.parametrize("entry", EXEMPT_AND_NOT)
def test_no_proxy_takes_names_patterns_and_networks(nowhere, monkeypatch, entry):
    monkeypatch.setenv("ALL_PROXY", nowhere)
    monkeypatch.setenv("NO_PROXY", f"unrelated.example, {entry}")
    assert [*map(proxy_for, EXEMPT_AND_NOT[entry])] == [None, f"http://{nowhere}"]


@pytest.mark.parametrize("name", ["absent.pem", "empty.pem"])
async def test_a_file_of_certificates_that_cannot_be_read_is_named(server, tmp_path, monkeypatch, name):
    (tmp_path / "empty.pem").touch()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))
    with pytest.raises(ProjectError, match="SSL_CERT_FILE"):
        server.model()


async def test_the_certificates_are_read_once_for_all_models(server, monkeypatch):
    server.model()
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", partial(pytest.fail, "they were read again"))
    server.model()
