import functools
import hashlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from towpath.errors import ProjectError, UnreachableError
from towpath.local.cache import cached
from towpath.local.downloads import Jar, fetch_jars, kafka_jars, redis_server
from towpath.local.server import free_ports

JAR = Jar("org.example", "lock-keeper", "1.0", hashlib.sha256(b"genuine").hexdigest())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOWPATH_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def repository(tmp_path):
    """A Maven repository's URL, and the file in it that `JAR` names."""
    served = tmp_path / "maven/org/example/lock-keeper/1.0" / JAR.filename
    served.parent.mkdir(parents=True)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "maven")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", served
        server.shutdown()


def test_a_jar_with_another_checksum_is_refused_and_fetched_again(repository, cache):
    url, served = repository
    fetch = functools.partial(fetch_jars, [JAR], repository=url)
    served.write_bytes(b"altered")
    with pytest.raises(UnreachableError, match="does not match its pinned SHA-256"):
        cached("jars", fetch)
    assert list(cache.rglob("*.jar")) == []

    served.write_bytes(b"genuine")
    assert (cached("jars", fetch) / JAR.filename).read_bytes() == b"genuine"


@pytest.mark.parametrize("fetch", [kafka_jars, redis_server])
def test_an_unreachable_registry_gives_one_line_with_a_remedy(fetch, monkeypatch):
    dead_proxy = f"http://127.0.0.1:{free_ports(1)[0]}"
    for name, value in {"https_proxy": dead_proxy, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    with pytest.raises(UnreachableError, match=r"\ACannot download .* Check the network .*\Z"):
        fetch()


def test_an_interrupted_fill_starts_again_from_an_empty_folder():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", interrupted)
    folder = cached("thing", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_commands_that_start_together_fill_once():
    fills = []

    def fill(folder):
        time.sleep(0.2)
        fills.append(folder)

    with ThreadPoolExecutor(3) as pool:
        folders = list(pool.map(cached, ["thing"] * 3, [fill] * 3))
    assert fills == [folders[0]]


def test_a_cache_that_cannot_be_written_names_the_setting(cache):
    cache.write_text("a file, not a folder")
    with pytest.raises(ProjectError, match="TOWPATH_CACHE_DIR"):
        cached("thing", print)
