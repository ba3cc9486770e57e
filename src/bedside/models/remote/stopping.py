"""The cause and the remedy of a fault that every call would meet."""

from bedside.core.errors import BedsideError, RunStoppedError
from bedside.models.remote.endpoint import Endpoint, shown
from bedside.models.remote.faults import FaultError, Kind


def stop_for(fault: FaultError, reason: str, name: str, endpoint: Endpoint) -> BedsideError | RunStoppedError:
    """`reason` is as much of the fault as may be printed."""
    server = f"{name} at {shown(endpoint.url)}"
    match fault.kind:
        case Kind.UNREACHABLE:
            return RunStoppedError(f"{server} cannot be reached ({reason}). Start the server, or correct --base-url.")
        case Kind.NO_CREDIT:
            return RunStoppedError(f"The quota or credit for {name} is used up ({reason}). Add to it, or wait.")
        case Kind.RATE_LIMIT:
            return RunStoppedError(
                f"{name} turns every request away ({reason}). Set requests_per_minute, or try later."
            )
        case Kind.BAD_KEY | Kind.FORBIDDEN:
            what = "does not accept the key" if endpoint.key else "wants a key"
            return BedsideError(f"{server} {what} ({fault.summary}). Put a valid one in {endpoint.key_variable}.")
        case Kind.NO_LOGPROBS:
            return BedsideError(f"The task needs log probabilities, and {name} gives none. Use a server that does.")
        case Kind.NOT_FOUND:
            return BedsideError(
                f"{server} was not found ({reason}). Check the model's name, and the path of --base-url."
            )
        case Kind.CERTIFICATE:
            return BedsideError(
                f"The certificate of {server} is not trusted ({reason}). Give your CA's as ca_bundle=FILE."
            )
        case Kind.PROXY_LOGIN:
            return BedsideError(
                f"The proxy wants a login ({fault.summary}). Write it as http://USER:PASSWORD@HOST:PORT."
            )
        case Kind.REDIRECT:
            return BedsideError(
                f"{server} redirects to {fault.message}, and Bedside follows no redirect, so that case text stays "
                "with hosts that were checked. If that is the right server, give it as --base-url."
            )
    return RunStoppedError(
        f"{server} gives no completion ({reason}). Check that --base-url is the model's API, that the server is "
        "ready, and that no sign-in page stands before it."
    )
