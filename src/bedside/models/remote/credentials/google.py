"""Google's Application Default Credentials, from google-auth."""

import datetime
import math
from typing import Any

from bedside.core.errors import BedsideError
from bedside.models.extras import missing_extra
from bedside.models.remote.credentials.login import Login, Token

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_SIGN_IN = "Sign in with `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


class GoogleLogin(Login):
    """The credentials that Google's libraries would use: a key file, gcloud's login or the machine's account."""

    advice = "Check that Vertex AI is enabled in the project, and that your account has roles/aiplatform.user there."

    def __init__(self) -> None:
        self._credentials: Any = None

    def token(self, was_refused: bool) -> Token:
        try:
            import google.auth
            from google.auth.transport.requests import Request
        except ImportError:
            raise missing_extra("Signing in to Google Cloud", "vertex") from None
        headers: dict[str, str] = {}
        try:
            if was_refused or self._credentials is None:
                self._credentials, _ = google.auth.default(scopes=_SCOPES)
            self._credentials.refresh(Request())
            self._credentials.apply(headers)  # With the token comes the project that is charged for it.
        except Exception as error:  # Its words may quote a key file, or the token server's reply.
            raise BedsideError(f"google-auth could not get them ({type(error).__name__}). {_SIGN_IN}") from None
        expiry = self._credentials.expiry
        return Token(
            value=self._credentials.token,
            signer=lambda method, url, body: headers,
            expires=expiry.replace(tzinfo=datetime.UTC).timestamp() if expiry else math.inf,
        )
