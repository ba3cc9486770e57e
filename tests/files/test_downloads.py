import hashlib
from pathlib import Path

import pytest

from bedside import BedsideError
from bedside.files.downloads import Source
from tests.support.scripted import Http

CONTENT = b"id,note\n1,fever\n"


@pytest.fixture
def source(serve, monkeypatch):
    monkeypatch.delenv("BEDSIDE_DATA_MIRROR")
    server = serve(Http(200, CONTENT))
    files = {"part one/cases.csv": hashlib.sha256(CONTENT).hexdigest()}
    return Source(name="cases", address=f"{server.address}/commit/", files=files), server


def test_a_file_is_downloaded_once_and_again_if_the_cache_is_damaged(source):
    cases, server = source
    path = cases.fetch() / "part one/cases.csv"
    cases.fetch()
    assert (path.read_bytes(), [seen.path for seen in server.seen]) == (CONTENT, ["/commit/part%20one/cases.csv"])
    path.write_text("damaged")
    assert (cases.fetch() / "part one/cases.csv").read_bytes() == CONTENT


@pytest.mark.parametrize(
    "reply", [Http(200, b"<html>Log in</html>"), Http(404), Http(200, CONTENT[:5], {"Connection": "close"})]
)
def test_a_wrong_download_is_not_kept_and_the_message_says_what_to_put_where(source, reply):
    cases, server = source
    server.script = reply
    with pytest.raises(BedsideError) as refusal:
        cases.fetch()
    assert f"{server.address}/commit/part%20one/cases.csv\n    as {cases.cache}/part one/cases.csv" in str(
        refusal.value
    )
    assert not [path for path in cases.cache.rglob("*") if path.is_file()]


def test_a_users_own_file_is_not_overwritten(source):
    Path("mine/part one").mkdir(parents=True)
    Path("mine/part one/cases.csv").write_text("my edits")
    with pytest.raises(BedsideError, match="will not overwrite"):
        source[0].fetch(Path("mine"))
