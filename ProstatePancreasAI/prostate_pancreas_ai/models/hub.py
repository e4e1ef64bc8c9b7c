"""Publishers' models on huggingface.co: found on disk, or fetched once with consent."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import PathLike
from ..progress import Progress, silent
from .card import sha256_of

_FILES = ("config.json", "model.safetensors")


class DownloadNeeded(InputError):
    """Nothing is downloaded until the user has agreed."""


@contextmanager
def needs_torch(purpose: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f'{purpose} needs {error.name}. In the project folder, run: pip install ".[torch]"') from error


@dataclass(frozen=True)
class HubModel:
    name: str
    megabytes: int
    sha256: str
    licence: str
    offline_advice: str = " It is fetched only once."

    @property
    def consent_text(self) -> str:
        return f"This needs the model {self.name} ({self.megabytes} MB, {self.licence}) from huggingface.co."

    def folder(self, given: PathLike | None = None, download: bool = False, progress: Progress = silent) -> Path:
        if given:
            if missing := [name for name in _FILES if not Path(given, name).is_file()]:
                raise InputError(f"{given} lacks {' and '.join(missing)}. Copy them from huggingface.co/{self.name}.")
            return Path(given)
        with needs_torch(self.name):
            from huggingface_hub import try_to_load_from_cache
        cached = [try_to_load_from_cache(self.name, name) for name in _FILES]
        if all(isinstance(path, str) for path in cached):
            weights = Path(str(cached[-1]))
        elif download:
            weights = self._download(progress)
        else:
            raise DownloadNeeded(f"{self.consent_text} Pass --download to fetch it.{self.offline_advice}")
        if sha256_of(weights) != self.sha256:
            raise InputError(
                f"{weights} is not the file that we tested. Delete it to fetch it again, or give its folder "
                "with --model."
            )
        return weights.parent

    def _download(self, progress: Progress) -> Path:
        from huggingface_hub import hf_hub_download
        from tqdm import tqdm

        message, size = f"Downloading {self.name}", self.megabytes * 1e6

        class Bar(tqdm):
            def __init__(self, *arguments: Any, **keywords: Any) -> None:
                super().__init__(disable=True, total=keywords.get("total"), initial=keywords.get("initial", 0))

            def update(self, n: Any = 1) -> None:
                self.n += n
                progress(min(self.n / size, 0.99), message)

        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        try:
            return [Path(hf_hub_download(self.name, name, tqdm_class=Bar)) for name in _FILES][-1]
        except Exception as error:  # the hub client passes on its HTTP library's own errors
            raise InputError(
                f"Cannot download {self.name} from huggingface.co ({type(error).__name__}).{self.offline_advice}"
            ) from error


SAM = HubModel(
    "facebook/sam2.1-hiera-tiny",
    156,
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    "Apache-2.0",
    " Without a network, copy its two files, config.json and model.safetensors, and give --model FOLDER.",
)
BACKBONES = {
    "vit": HubModel(
        "google/vit-base-patch16-224",
        346,
        "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
        "Apache-2.0",
    ),
    "swin": HubModel(
        "microsoft/swin-tiny-patch4-window7-224",
        113,
        "a941acf68a76b365d67738d6c6dce4f0db3ea5224b7cff856d3f8f3753502d29",
        "Apache-2.0",
    ),
}
