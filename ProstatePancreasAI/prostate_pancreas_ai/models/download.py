"""Fetch one file from huggingface.co. An interrupted download goes on where it stopped; the hub client's does not."""

import hashlib
import logging
from pathlib import Path

from ..core.errors import InputError
from ..core.files import content_hash
from ..core.locks import locked
from ..core.progress import Progress

_TIMEOUT_SECONDS = 60


def _matches(path: Path, checksum: str) -> bool:
    """The hub states SHA-256 for large files, and git's own hash for small ones."""
    if len(checksum) != 40:
        return content_hash(path) == checksum
    return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest() == checksum


def _append(url: str, partial: Path, size: int | None, progress: Progress, message: str) -> None:
    from huggingface_hub import get_session

    held = partial.stat().st_size if partial.exists() else 0
    if size and held >= size:
        return
    headers = {"Range": f"bytes={held}-"} if held else {}
    with get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as answer:
        answer.raise_for_status()
        with partial.open("ab" if answer.status_code == 206 else "wb") as stream:
            shown = -1
            for chunk in answer.iter_bytes():
                stream.write(chunk)
                if size and (percent := 100 * stream.tell() // size) != shown:
                    shown = percent
                    progress(min(percent, 99) / 100, f"{message}: {stream.tell() / 1e6:.0f} of {size / 1e6:.0f} MB")


def _cause(error: Exception) -> str:
    if (answer := getattr(error, "response", None)) is not None:
        return f"HTTP {answer.status_code} {answer.reason_phrase}".strip()
    return getattr(error, "strerror", None) or type(error).__name__


def download(repository: str, revision: str, name: str, path: Path, sha256: str, progress: Progress) -> None:
    """`path` appears only once it matches `sha256` or, without one, the publisher's checksum."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name(f".{path.name}.lock"), wait_seconds=-1):
        if path.exists():
            return
        try:
            url = hf_hub_url(repository, name, revision=revision)
            stated = get_hf_file_metadata(url, timeout=_TIMEOUT_SECONDS)
            checksum = sha256 or stated.etag or ""
            # Named after its content, so that a part of an older file is never continued.
            partial = path.with_name(f".{path.name}.{hashlib.sha256(checksum.encode()).hexdigest()[:12]}.part")
            _append(url, partial, stated.size, progress, f"Downloading {repository}")
        except Exception as error:  # the hub client passes on its HTTP library's own errors
            cause = _cause(error)
            raise InputError(f"Cannot download {repository} from huggingface.co ({cause}). A retry resumes.") from error
        if not partial.exists() or not _matches(partial, checksum):
            partial.unlink(missing_ok=True)
            raise InputError(f"{name} of {repository} does not match its checksum, and was discarded. Try again.")
        partial.replace(path)
