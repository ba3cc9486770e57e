"""What differs on Windows, tried here with the values and errors that Windows gives."""

from pathlib import Path

from bedside.files.output import replacing
from bedside.models.remote import transport
from bedside.models.settings import split_command


def test_windows_paths_keep_their_backslashes():
    command = r'C:\llama\llama-server.exe -m "D:\my models\a.gguf" --port {port}'
    words = [r"C:\llama\llama-server.exe", "-m", r"D:\my models\a.gguf", "--port", "{port}"]
    assert split_command(command, windows=True) == words


def test_a_refused_connection_is_called_so_whatever_its_errno():
    assert (
        transport._why_not_connected(ConnectionRefusedError(22, "The remote computer refused")) == "connection refused"
    )


def test_a_file_that_is_open_for_a_moment_is_replaced_once_it_is_closed(monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")]

    def as_on_windows(scratch, path):
        if refusals:
            raise refusals.pop()
        return replace(scratch, path)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr("bedside.files.output._WAITS_FOR_READERS", 2)
    with replacing(Path("scores.txt"), private=False) as scratch:
        scratch.write_text("new")
    assert Path("scores.txt").read_text() == "new"
