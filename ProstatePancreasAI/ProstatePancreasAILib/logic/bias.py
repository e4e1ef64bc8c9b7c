from pathlib import Path
from typing import Any

from prostate_pancreas_ai.imaging.reading import read_volume
from prostate_pancreas_ai.tasks.options.prepare import CorrectBiasOptions

from ..scene.exams import joinExam
from ..scene.frames import Frame
from ..scene.headers import headerOf, keepHeader, keepSource
from ..scene.provenance import recordProvenance
from ..scene.segmentations import exportSegmentation
from ..scene.volumes import addVolumeNode, exportVolume
from .job import Job, Result
from .runtime import Runtime


class BiasCorrectionLogic:
    def __init__(self) -> None:
        self.runtime = Runtime()

    def start(self, volume: Any, method: str | None = None, mask: Any = None, **n4: Any) -> Job:
        """The result holds the corrected volume, with the field and the network's uncertainty among its nodes."""
        frame, extras = Frame.of(volume), ["field", *(["uncertainty"] if method == "hadamard" else [])]

        def options(folder: Path) -> CorrectBiasOptions:
            return CorrectBiasOptions(
                exportVolume(volume, folder / "scan.nrrd", frame),
                folder / "corrected.nrrd",
                method=method,
                field=folder / "field.nrrd",
                uncertainty=folder / "uncertainty.nrrd" if "uncertainty" in extras else None,
                mask=exportSegmentation(mask, folder / "mask.seg.nrrd", frame) if mask else None,
                **n4,
            )

        def finish(summary: dict[str, Any], folder: Path) -> Result:
            del summary["output"]
            made = {name: read_volume(folder / f"{name}.nrrd") for name in ("corrected", *extras)}
            nodes = {name: addVolumeNode(one, f"{volume.GetName()} {name}", frame) for name, one in made.items()}
            for node in nodes.values():
                recordProvenance(node, summary)
                joinExam(node, volume)
            keepSource(nodes["corrected"], volume)
            keepHeader(nodes["corrected"], *headerOf(volume))
            return Result(nodes["corrected"], summary, nodes)

        return self.runtime.start(options, finish, [volume])

    def run(self, *arguments: Any, **keywords: Any) -> Result:
        """`start`, blocking, for scripts."""
        return self.start(*arguments, **keywords).wait()
