"""AWS credentials and Signature Version 4, both from botocore."""

from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from yarl import URL

from bedside.core.errors import BedsideError
from bedside.models.extras import missing_extra
from bedside.models.remote.credentials.login import Login, Token

_SIGN_IN = "Sign in with `aws sso login`, set AWS_PROFILE, or put a Bedrock API key in AWS_BEARER_TOKEN_BEDROCK."


def _session() -> Any:
    import botocore.session

    return botocore.session.Session()


def region_of_profile() -> str | None:
    """The region in the user's AWS configuration file, if botocore is there to read it."""
    if not find_spec("botocore"):
        return None
    from botocore.exceptions import BotoCoreError

    try:
        return _session().get_config_variable("region") or None
    except BotoCoreError as error:
        raise BedsideError(
            f"Your AWS configuration cannot be read ({type(error).__name__}). Check AWS_PROFILE and ~/.aws/config."
        ) from None


def _signed(keys: Any, region: str, method: str, url: URL, body: bytes | None) -> Mapping[str, str]:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    request = AWSRequest(method=method, url=str(url), data=body, headers={"Content-Type": "application/json"})
    SigV4Auth(keys, "bedrock", region).add_auth(request)
    return dict(request.headers.items())


class AwsLogin(Login):
    """The credentials that the AWS command line would use: variables, a profile, single sign-on or a role."""

    advice = "Sign in again, and check that your role has bedrock:InvokeModel for this model in this region."
    # botocore renews its credentials ten minutes before they expire at the latest, if it is asked.
    longest_use = 60

    def __init__(self, region: str) -> None:
        self._region = region
        self._credentials: Any = None

    def token(self, was_refused: bool) -> Token:
        if not find_spec("botocore"):
            raise missing_extra("Signing in to AWS", "bedrock")
        try:
            if was_refused or self._credentials is None:  # A new session reads the files again.
                session = _session()
                if not session.get_config_variable("region"):  # For STS, if the profile assumes a role.
                    session.set_config_variable("region", self._region)
                self._credentials = session.get_credentials()
            keys = self._credentials and self._credentials.get_frozen_credentials()
        except Exception as error:  # Its words may quote what a credential process printed.
            raise BedsideError(f"botocore could not get them ({type(error).__name__}). {_SIGN_IN}") from None
        if not keys:
            raise BedsideError(f"botocore found none. {_SIGN_IN}")
        return Token(
            value=keys.secret_key,
            other_secrets=(keys.access_key, keys.token or ""),
            signer=partial(_signed, keys, self._region),
        )
