"""`serve`: the local viewer of runs and reviews."""

from collections.abc import Sequence
from typing import Self

from bedside.files.paths import PathLike, expand_path
from bedside.viewer.server import Server


class Viewer:
    """A running viewer. `url` opens it, and holds its token. It serves until `close`, or until Python ends.

    `rater_urls` has each rater's address, which opens that rater's blinded pages and nothing else. In a browser in
    which someone's sign-in has ended, they need their `passcode`, or their entry in `rater_passcodes`.
    `rater_standings` says of each rater "new", or how many items they had rated when the viewer started.
    """

    url: str
    rater_urls: dict[str, str]
    passcode: str
    rater_passcodes: dict[str, str]
    rater_standings: dict[str, str]

    def __init__(self, server: Server) -> None:
        self._server = server
        self.url = server.url_of(server.owner)
        self.rater_urls = {rater: server.url_of(guest) for rater, guest in server.guests.items()}
        self.passcode = server.owner.passcode
        self.rater_passcodes = {rater: guest.passcode for rater, guest in server.guests.items()}
        self.rater_standings = server.standings

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        # Without the token, since a notebook keeps its outputs.
        return f"<Viewer on {self._server.origin}; open its .url>"


def serve(path: PathLike = "runs", *, port: int = 0, raters: Sequence[str] = ()) -> Viewer:
    """Start the viewer on loopback for a run, a review or a folder of them, and return at once.

    Port 0 is any free one. With `raters`, `path` is a review, and each of them gets an address of their own.
    """
    return Viewer(Server(expand_path(path), port, [raters] if isinstance(raters, str) else raters))
