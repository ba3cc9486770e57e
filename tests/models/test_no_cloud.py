"""No test can reach a metadata address or the user's credentials through a vendor's library."""

import subprocess
import sys

import pytest

LOOK_FOR_CREDENTIALS = """
import sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        sys.exit(f"{event}: {arguments}")

sys.addaudithook(refuse)
import botocore.session, google.auth

assert botocore.session.Session().get_credentials() is None
try:
    google.auth.default()
except google.auth.exceptions.DefaultCredentialsError:
    print("none")
"""


@pytest.mark.slow
def test_a_subprocess_finds_no_credentials_and_opens_no_socket(tmp_path, monkeypatch):
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/credentials").write_text("[default]\naws_access_key_id = A\naws_secret_access_key = B\n")
    (tmp_path / ".config/gcloud").mkdir(parents=True)
    (tmp_path / ".config/gcloud/application_default_credentials.json").write_text(
        '{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "c"}'
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    ended = subprocess.run([sys.executable, "-c", LOOK_FOR_CREDENTIALS], capture_output=True, text=True)
    assert ended.stdout == "none\n", ended.stderr
