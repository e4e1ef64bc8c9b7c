"""Publishers' models on huggingface.co: found on disk, or fetched once with consent."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.files import PathLike, content_hash
from ..core.progress import Progress, silent
from .card import ModelCard
from .download import download_from_hub


class DownloadNeeded(InputError):
    """Nothing is downloaded until the user has agreed."""


@dataclass(frozen=True)
class HubModel:
    name: str
    revision: str
    """The commit or tag to fetch, so that a later upload by the publisher changes nothing here."""
    megabytes: int | None
    sha256: str
    """Of the last file. Empty where we have never had that file, and must rely on the publisher's checksum."""
    licence: str
    offline_advice: str = ""
    files: tuple[str, ...] = ("config.json", "model.safetensors")

    @classmethod
    def of(cls, card: ModelCard) -> "HubModel":
        advice = " Without a network, copy the bundle and give its folder as the model."
        return cls(
            card.source["repository"],
            card.source.get("revision", "main"),
            card.source.get("megabytes"),
            card.sha256,
            card.licence,
            advice,
            card.files,
        )

    @property
    def consent_text(self) -> str:
        size = f"{self.megabytes} MB, " if self.megabytes else ""
        return f"This needs the model {self.name} ({size}{self.licence}) from huggingface.co."

    def folder(self, given: PathLike | None = None, download: bool = False, progress: Progress = silent) -> Path:
        if given:
            if missing := [name for name in self.files if not Path(given, name).is_file()]:
                raise InputError(f"{given} lacks {' and '.join(missing)}. Copy them from huggingface.co/{self.name}.")
            return Path(given)
        from huggingface_hub import cached_assets_path, try_to_load_from_cache

        cached = [try_to_load_from_cache(self.name, name, revision=self.revision) for name in self.files]
        if all(isinstance(path, str) for path in cached):
            folder = Path(str(cached[-1]).removesuffix(str(Path(self.files[-1]))))
        else:
            folder = cached_assets_path("prostate_pancreas_ai", *self.name.split("/"))
            # Only a checksum of ours can tell that a file is of this revision.
            folder = folder if self.sha256 else folder / self.revision
        for name in self.files:
            if not (folder / name).is_file():
                self._download(name, folder, download, progress)
        if self.sha256 and content_hash(folder / self.files[-1]) != self.sha256:
            raise InputError(f"{folder / self.files[-1]} is not the file that we tested. Delete it to fetch it again.")
        return folder

    def _download(self, name: str, folder: Path, agreed: bool, progress: Progress) -> None:
        if not agreed:
            raise DownloadNeeded(f"{self.consent_text} Pass --download to fetch it.{self.offline_advice}")
        try:
            download_from_hub(
                self.name, self.revision, name, folder / name, self.sha256 if name == self.files[-1] else "", progress
            )
        except InputError as error:
            raise InputError(f"{error.wording}{self.offline_advice}") from error


SAM = HubModel(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    156,
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    "Apache-2.0",
    " Without a network, copy its two files, config.json and model.safetensors. Give them with --model FOLDER.",
)
BACKBONES = {
    "vit": HubModel(
        "google/vit-base-patch16-224",
        "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
        346,
        "1cea07110a4a47edc51420b2dda6f3b8b58e7256e8f44b4ea6aa9696162ccb5d",
        "Apache-2.0",
    ),
    "swin": HubModel(
        "microsoft/swin-tiny-patch4-window7-224",
        "d00d478bfaf1f417d34a1186673ad4b4be264c51",
        113,
        "a941acf68a76b365d67738d6c6dce4f0db3ea5224b7cff856d3f8f3753502d29",
        "Apache-2.0",
    ),
}
