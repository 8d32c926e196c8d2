"""Reading the URL of a service."""

import re
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit


def split_url(data: Any, schemes: dict[str, str], ports: dict[str, int]) -> Any:
    """Normalises `url`, and moves the secrets in it to their own keys, so that it is safe to print."""
    if not isinstance(data, dict) or not isinstance(data.get("url"), str):
        return data
    text = data["url"].strip()
    default = next(iter(schemes))
    try:
        url = urlsplit(text if "://" in text else f"{default}://{text}")
        if not url.hostname or "@" in url.path + url.query + url.fragment or re.search(r"\s", url.netloc):
            raise ValueError
        port = url.port
    except ValueError:
        raise ValueError(
            f"`url` is not of the form {default}://host:port. "
            "Put a password in `password`, where it needs no escapes"
        ) from None
    if url.scheme not in schemes:
        raise ValueError(f"`url` must start with one of {', '.join(f'{name}://' for name in schemes)}")
    scheme = schemes[url.scheme]
    query = parse_qs(url.query)
    found = {
        "user": url.username and unquote(url.username),
        "password": url.password and unquote(url.password),
    }
    if "token" in query:
        found["token"] = query.pop("token")[0]
    if query or url.fragment:
        raise ValueError("`url` takes no options after '?' or '#'. Remove them")
    host = url.netloc.rpartition("@")[2]
    if port is None and scheme in ports:
        host = f"{host.rstrip(':')}:{ports[scheme]}"
    given = {key: value for key, value in data.items() if value is not None}
    return {k: v for k, v in found.items() if v} | given | {"url": f"{scheme}://{host}{url.path.rstrip('/')}"}


def needs_scheme(tls: object, url: str, scheme: str) -> None:
    if tls is not None and not url.startswith(scheme):
        raise ValueError(f"`tls` is set, but `url` does not use it. Start the URL with {scheme}")
