"""Fetch one file. An interrupted download goes on where it stopped; the hub client's does not."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ..core.errors import InputError
from ..core.locks import locked
from ..core.progress import Progress

_TIMEOUT_SECONDS = 60
_RETRY = "A retry resumes."


class _WebPage(Exception):
    """Came in place of the file."""


def matches(path: Path, checksum: str) -> bool:
    """Zenodo states MD5. The hub states SHA-256 for large files, and git's own hash for small ones."""
    if len(checksum) == 40:
        return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest() == checksum
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "md5" if len(checksum) == 32 else "sha256").hexdigest() == checksum


def _append(url: str, partial: Path, size: int | None, progress: Progress, message: str) -> None:
    from huggingface_hub import get_session

    held = partial.stat().st_size if partial.exists() else 0
    if size and held >= size:
        return
    headers = {"Range": f"bytes={held}-"} if held else {}
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as answer:
        if held and answer.status_code == 416:  # nothing is left to send, so the checksum decides
            return
        answer.raise_for_status()
        if answer.headers.get("content-type", "").startswith("text/html"):
            raise _WebPage
        with partial.open("ab" if answer.status_code == 206 else "wb") as stream:
            shown = -1
            for chunk in answer.iter_bytes():
                stream.write(chunk)
                if size and (percent := 100 * stream.tell() // size) != shown:
                    shown = percent
                    progress(min(percent, 99) / 100, f"{message}: {stream.tell() / 1e6:.0f} of {size / 1e6:.0f} MB")
            if size and stream.tell() < size:
                raise EOFError


def _cause(error: Exception) -> str:
    kind, text = type(error).__name__, str(error).lower()
    if kind == "OfflineModeIsEnabled":
        return "HF_HUB_OFFLINE forbids downloads. Unset it."
    if isinstance(error, _WebPage):
        return f"a web page came in its place, as when a network wants a login or blocks the site. {_RETRY}"
    if "socks" in text:
        return "a SOCKS proxy is set, which needs the package socksio. Install that, or set an HTTP proxy."
    if kind == "ProxyError":
        return f"the proxy refused ({error}). Check HTTPS_PROXY."
    if "certificate" in text:
        return "its certificate is not trusted, as when a firewall inspects traffic. Set SSL_CERT_FILE."
    if kind in ("ConnectError", "ConnectTimeout"):
        return "it cannot be reached. This computer has no network, or a firewall or proxy is in the way."
    if (answer := getattr(error, "response", None)) is not None:
        is_passing = answer.status_code == 429 or answer.status_code >= 500
        return f"HTTP {answer.status_code} {answer.reason_phrase}. {_RETRY if is_passing else ''}".strip()
    if reason := getattr(error, "strerror", None):
        return f"{reason}. {_RETRY}"
    return f"the connection broke off ({kind}). {_RETRY}"


@contextmanager
def _explained(title: str, url: str) -> Iterator[None]:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:  # the hub client passes on its HTTP library's own errors
        raise InputError(f"Cannot download {title} from {urlsplit(url).hostname}: {_cause(error)}") from error


def download(url: str, path: Path, size: int | None, checksum: str, title: str, progress: Progress) -> None:
    """`path` appears only once it matches `checksum`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name(f".{path.name}.lock"), wait_seconds=-1):
        if path.exists():
            return
        # Named after its content, so that a part of an older file is never continued.
        partial = path.with_name(f".{path.name}.{hashlib.sha256(checksum.encode()).hexdigest()[:12]}.part")
        with _explained(title, url):
            _append(url, partial, size, progress, f"Downloading {title}")
        if not partial.exists() or not matches(partial, checksum):
            partial.unlink(missing_ok=True)
            raise InputError(f"{path.name} of {title} does not match its checksum, and was discarded. Try again.")
        partial.replace(path)


def download_from_hub(repository: str, revision: str, name: str, path: Path, sha256: str, progress: Progress) -> None:
    """Without `sha256`, the file must match the checksum that huggingface.co states."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(repository, name, revision=revision)
    with _explained(repository, url):
        stated = get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
    download(url, path, stated.size, sha256 or stated.etag or "", repository, progress)
