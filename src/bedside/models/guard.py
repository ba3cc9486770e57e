"""The privacy guard: the rule on where restricted text may go."""

import datetime
import ipaddress
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bedside.core.errors import BedsideError
from bedside.models.config import FILE_NAME, Declarations, Trust
from bedside.models.model import Destination, Model

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0", "::")
_STRICTEST_FIRST: tuple[Trust, ...] = ("none", "verified", "own")

# What each bedside.toml that applies has declared.
Hosts = Sequence[Declarations]


def _canonical(host: str) -> str:
    """One spelling for a host, so that `localhost` cannot get around a declaration for 127.0.0.1."""
    name = host.strip("[]").rstrip(".").casefold()
    try:
        address = ipaddress.ip_address(name)
        name = str(getattr(address, "ipv4_mapped", None) or address)
    except ValueError:
        name = name if name.isascii() else name.encode("idna").decode()
    return "127.0.0.1" if name in _THIS_MACHINE else name


def is_loopback(host: str) -> bool:
    """Whether a host is this machine.

    It is judged by the name alone, since what a name resolves to can change between the check and the call.
    """
    try:
        return ipaddress.ip_address(_canonical(host)).is_loopback
    except ValueError:
        return False


def _is_host(name: str) -> bool:
    try:
        return bool(ipaddress.ip_address(name))
    except ValueError:
        # A last label of digits is a mistyped address, or a port after a dot.
        return bool(re.fullmatch(r"([\w-]+\.)*[\w-]+", name)) and not name.rpartition(".")[2].isdigit()


def _host_and_port(key: str, file: Path) -> tuple[str, int | None]:
    """Parse a key under [hosts]. This is strict, since a "none" that matches nothing would let text through."""
    try:
        parts = urlsplit(f"//[{key}]" if key.count(":") > 1 and "[" not in key and "/" not in key else f"//{key}")
        host = _canonical(parts.hostname or "")
        if _is_host(host) and parts.port != 0 and not re.search(r"[\s/@?#]|[^:]:$", key):
            return host, parts.port
    except ValueError:
        pass
    named = "a key" if re.search("[@?]", key) else f"the key {key!r}"  # An address can hold a password.
    raise BedsideError(
        f"{file}: {named} under [hosts] is not a host or host:port.\n"
        'Write it with no spaces, scheme, path or wildcard, as in [hosts."gpu1.hospital.example:8000"].'
    )


def _declared_in(declarations: Declarations, destination: Destination) -> Trust | None:
    """What one file says of a destination: of its port, or else of its host."""
    declared = [(_host_and_port(key, declarations.file), trust) for key, trust in declarations.trusts.items()]
    for port in (destination.port, None):
        if trusts := [trust for place, trust in declared if place == (_canonical(destination.host), port)]:
            return min(trusts, key=_STRICTEST_FIRST.index)
    return None


def _trust_in(destination: Destination, hosts: Hosts) -> str | None:
    """How far a destination is trusted: as the strictest file declares, or else as loopback."""
    trusts = []
    for declarations in hosts:
        trust = _declared_in(declarations, destination)
        if trust == "none" or (trust and declarations.may_allow):
            trusts.append(trust)
    if trusts:
        return min(trusts, key=_STRICTEST_FIRST.index)
    return "loopback" if is_loopback(destination.host) else None


def _cleared(destination: Destination, whose: str, hosts: Hosts, restricted_task: str | None) -> dict[str, Any]:
    trust = _trust_in(destination, hosts)
    place = f"{f'[{destination.host}]' if ':' in destination.host else destination.host}:{destination.port}"
    if restricted_task and trust in (None, "none"):
        raise _refusal(restricted_task, f"{whose} {destination.kind}, {place},", place, destination, hosts)
    today = datetime.datetime.now(datetime.UTC).date()
    return {"host": place, "kind": destination.kind, "trust": trust, "checked": str(today)}


def clear(role: str, model: Model, hosts: Hosts, restricted_task: str | None) -> list[dict[str, Any]]:
    """Refuse unless the model may see the cases. Returns the declarations, for the manifest."""
    cleared = [_cleared(destination, f"the {role}'s", hosts, restricted_task) for destination in model.destinations()]
    if restricted_task and cleared:
        model.relay_guards.append(partial(_check_relay, role, hosts, restricted_task))
    return cleared


def _check_relay(role: str, hosts: Hosts, restricted_task: str, relay: Destination, has_sent_case: bool) -> None:
    """Refuse unless the host to which a server passes requests on may see the cases too."""
    if _trust_in(relay, hosts) not in (None, "none"):
        return
    place = f"{relay.host}:{relay.port}"
    so_far = "No case was sent."
    if has_sent_case:
        so_far = "It said so only in its reply, so the cases that were in flight have gone there. No more were sent."
    raise BedsideError(
        f"The cases of {restricted_task} are restricted, and the {role}'s server passes its requests on to {place}: "
        f"the model is made from a cloud model. {so_far}\n"
        f'Use a model that runs on the server itself, or declare [hosts."{place}"] in {FILE_NAME} if it is verified.'
    )


def clear_cluster(
    address: str, nodes: Iterable[Sequence[str]], hosts: Hosts, restricted_task: str | None
) -> dict[str, Any]:
    """Refuse unless a Ray cluster may see the cases.

    A declared address stands for all its nodes, each given by its address and then its other names.

    A head on loopback does not, since it may have nodes anywhere. Returns the declaration, for the manifest.
    """
    host, port = address.rpartition(":")[0].strip("[]"), int(address.rpartition(":")[2])
    declaration = _cleared(Destination(host=host, port=port, kind="cluster"), "the Ray", hosts, restricted_task)
    if not restricted_task:
        return declaration
    for names in nodes:
        trusts = [_trust_in(Destination(host=name, port=port), hosts) for name in names]
        is_known = not is_loopback(host) or trusts[0] or {"own", "verified"}.intersection(trusts)
        if "none" in trusts or not is_known:
            name = names[trusts.index("none")] if "none" in trusts else names[0]
            node = Destination(host=name, port=port)
            raise _refusal(restricted_task, f"the Ray cluster's node {name}", name, node, hosts)
    return declaration


def _refusal(task: str, what: str, place: str, destination: Destination, hosts: Hosts) -> BedsideError:
    declared = {each.file: trust for each in hosts if (trust := _declared_in(each, destination))}
    standing = f"is not declared in {FILE_NAME}"
    if forbidding := [str(file) for file, trust in declared.items() if trust == "none"]:
        standing = f'is marked trust = "none" in {" and in ".join(forbidding)}, which no other file can override'
    elif declared:
        standing = (
            f"is declared only in {next(iter(declared))}. "
            f"A host is allowed only by your own {FILE_NAME} or the working directory's"
        )
    # Where openai/NAME goes when its address is forgotten.
    slip = "If you meant a server of your own, give its --base-url.\n" if place.startswith("api.openai.com:") else ""
    return BedsideError(
        f"The cases of {task} are restricted, and {what} {standing}. No request was sent.\n{slip}"
        "Restricted text goes only to a model in this process, to loopback, or to a host that you declare:\n\n"
        f'    [hosts."{place}"]\n'
        '    trust = "own"  # or "verified"\n\n'
        '"own" is your institution\'s infrastructure. "verified" is a service for which you have confirmed zero data\n'
        "retention, no training on the data and no human review.\n"
        'If the cases are your own and hold no patient data, set access = "open" in the task instead.'
    )
