import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from netlet import NetletError
from netlet.data.downloads import DATA_SETS, DataSet, RemoteFile, fetch

CONTENT = b"x,y\n1,2\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The folder of a server on loopback, which is the public home of a data set called "toy"."""
    folder = tmp_path / "public"
    folder.mkdir()
    (folder / "toy.csv").write_bytes(CONTENT)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/toy.csv"
        source = RemoteFile(address, f"sha256:{hashlib.sha256(CONTENT).hexdigest()}", ("other.csv",))
        monkeypatch.setitem(DATA_SETS, "toy", DataSet("Made up.", {"toy.csv": source}))
        monkeypatch.setenv("NETLET_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_file_is_downloaded_once(home):
    [path] = fetch("toy")
    (home / "toy.csv").unlink()
    assert fetch("toy") == [path]
    assert path.read_bytes() == CONTENT


def test_a_damaged_copy_is_downloaded_again(home):
    fetch("toy")[0].write_bytes(b"x,y\n1")
    assert fetch("toy")[0].read_bytes() == CONTENT


def test_a_wrong_checksum_is_refused_and_nothing_is_kept(home, tmp_path):
    (home / "toy.csv").write_bytes(b"something else")
    with pytest.raises(NetletError, match="checksum is wrong"):
        fetch("toy")
    assert list((tmp_path / "cache/data/toy").iterdir()) == []


def test_a_failed_download_says_what_to_get_and_where_to_put_it(home, tmp_path):
    (home / "toy.csv").unlink()
    with pytest.raises(NetletError, match=r"toy\.csv from http://127\.0\.0\.1") as raised:
        fetch("toy")
    folder = tmp_path / "cache" / "data" / "toy"
    assert str(folder) in str(raised.value)
    (folder / "toy.csv").write_bytes(CONTENT)
    assert fetch("toy") == [folder / "toy.csv"]


def test_a_named_folder_is_used_as_it_is(home, tmp_path):
    with pytest.raises(NetletError, match=r"toy\.csv or other\.csv is missing"):
        fetch("toy", tmp_path)
    (tmp_path / "other.csv").write_bytes(b"my own edition")
    assert fetch("toy", tmp_path) == [tmp_path / "other.csv"]


def test_otto_asks_for_a_login(tmp_path, monkeypatch):
    monkeypatch.setenv("NETLET_CACHE", str(tmp_path))
    with pytest.raises(NetletError, match=r"(?s)needs a login.*train\.csv\.zip from https://www\.kaggle\.com"):
        fetch("otto")
