from pathlib import Path
from typing import Any

from prostate_pancreas_ai.imaging.reading import read_volume

from ..scene.frames import Frame
from ..scene.provenance import recordProvenance
from ..scene.segmentations import exportSegmentation
from ..scene.volumes import addVolumeNode, exportVolume
from .job import Job, Result
from .runtime import Runtime


class BiasCorrectionLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def start(self, volume: Any, method: str = "n4", mask: Any = None, **n4: Any) -> Job:
        """The result holds the corrected volume, with the field and the network's uncertainty among its nodes."""
        frame, extras = Frame.of(volume), ["field", *(["uncertainty"] if method == "hadamard" else [])]

        def arguments(folder: Path) -> list[Any]:
            words = [
                "correct-bias",
                exportVolume(volume, folder / "scan.nrrd", frame),
                "-o",
                folder / "corrected.nrrd",
                "--method",
                method,
            ]
            words += ["--mask", exportSegmentation(mask, folder / "mask.seg.nrrd", frame)] if mask else []
            return words + [
                f"--{name}={value}" for name, value in (n4 | {name: folder / f"{name}.nrrd" for name in extras}).items()
            ]

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            del summary["output"]
            made = {name: read_volume(folder / f"{name}.nrrd") for name in ("corrected", *extras)}
            nodes = {name: addVolumeNode(one, f"{volume.GetName()} {name}", frame) for name, one in made.items()}
            for node in nodes.values():
                recordProvenance(node, summary)
            return Result(nodes["corrected"], summary, nodes)

        return self.runtime.start(arguments, finish, [volume])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()
