"""Score suspected prostate cancer: at marked findings, or across the gland."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.files import PathLike
from ...core.hybrid_names import DEFAULT_FINDINGS_MODEL
from ...core.progress import Progress, silent
from ...core.table import write_table
from ...imaging.alignment import on_grid
from ...imaging.image_files import write_image_file
from ...imaging.markups import Markups
from ...imaging.resample import resample
from ...imaging.segment_files import write_segmentation
from ...imaging.segments import Segmentation
from ...imaging.study import Source, gland_of, read_study
from ...imaging.volume import Volume, to_axial
from ...models.catalogue import ALL_FINDING_MODELS, find_model, finding_models
from ..outputs import RESEARCH_ONLY, check_folder, finish_folder
from ..tissue_maps import ROUTINE_EXAM, read_maps
from .findings import score_study
from .hybrid import score_with_hbr

DEFAULT_MODEL, DEFAULT_MAPS_MODEL = DEFAULT_FINDINGS_MODEL, "prostate-hbr"
_FILES = (
    "probability.nii.gz",
    "occlusion.nii.gz",
    "simple_rule.nii.gz",
    "candidates.seg.nrrd",
    "findings.csv",
    "features.csv",
)


@dataclass
class ProstateScores:
    details: dict[str, Any]
    maps: dict[str, Volume] = field(default_factory=dict)
    """On the grid of the T2, or of the tissue maps."""
    candidates: Segmentation | None = None
    features: list[dict[str, Any]] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {"findings": [], **self.details, "maps": list(self.maps)}


def _models(model: PathLike | Sequence[PathLike] | None, from_maps: bool) -> list[PathLike]:
    given: list[PathLike] = [model] if isinstance(model, str | Path) else list(model or ())  # type: ignore[arg-type]
    if given == [ALL_FINDING_MODELS]:
        return [*sorted(finding_models(), key=lambda name: name != DEFAULT_MODEL)]
    return given or [DEFAULT_MAPS_MODEL if from_maps else DEFAULT_MODEL]


def _write(result: ProstateScores, folder: Path) -> None:
    written = [f"{name}.nii.gz" for name in result.maps]
    for name, volume in zip(written, result.maps.values(), strict=True):
        write_image_file(volume, folder / name)
    if result.candidates is not None:
        written.append("candidates.seg.nrrd")
        write_segmentation(result.candidates, folder / written[-1])
    summary = result.summary()
    for name, rows in (
        ("findings.csv", summary["findings"] or summary.get("candidates")),
        ("features.csv", result.features),
    ):
        if rows:
            written.append(name)
            write_table(folder / name, rows)
    finish_folder(folder, summary, written, _FILES)


def classify_prostate(
    study: PathLike | None = None,
    output: PathLike | None = None,
    *,
    t2: Source = None,
    adc: Source = None,
    high_b: Source = None,
    maps: PathLike | dict[str, Volume] | None = None,
    findings: PathLike | Markups | Segmentation | None = None,
    mask: PathLike | Segmentation | None = None,
    model: PathLike | Sequence[PathLike] | None = None,
    psa: float | None = None,
    features: bool = False,
    download: bool = False,
    series: str | int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ProstateScores:
    """Several models, or "all", are shown side by side; the first gives `probability` and the maps."""
    check_folder(output, _FILES, overwrite, (t2, adc, high_b, findings, mask))
    if psa is not None and not 0 <= psa < 1e5:
        raise InputError(f"The PSA is {psa}. Give it in ng/ml.")
    models = _models(model, maps is not None)
    card = find_model(models[0]).card
    is_hbr = card.pipeline == "hbr-patches"
    if is_hbr and (findings is not None or len(models) > 1 or features):
        raise InputError(
            f"{card.name} scans the whole gland, on its own. Leave out the findings, features and other models."
        )
    if (is_hbr and "t2" not in card.inputs) != (maps is not None):
        needs = (
            f"needs six tissue maps, given with --maps. {ROUTINE_EXAM}"
            if maps is None
            else "does not take tissue maps."
        )
        raise InputError(f"{card.name} {needs}")
    progress(0.0, "Reading the scans")
    if maps is not None:
        volumes = read_maps(maps)
        given, volumes = volumes[0], [to_axial(one) for one in volumes]
        gland = gland_of(volumes[0], mask, t2 or study)
    else:
        exam = read_study(study, t2, adc, high_b, series)
        given, volumes, gland = exam.t2_as_given, exam.volumes, gland_of(exam.t2, mask, exam.t2)
        exam.check_covers(gland)
    if is_hbr:
        details, pictures, candidates = score_with_hbr(volumes, gland, models[0], progress)
        result = ProstateScores(details, pictures, candidates)
    else:
        result = ProstateScores(*score_study(exam, gland, findings, models, features, download, progress))
    result.maps = {name: given.with_array(resample(one, given.grid, nearest=True)) for name, one in result.maps.items()}
    if result.candidates is not None:
        result.candidates = on_grid(result.candidates, given.grid)
    millilitres = float(gland.array.sum() * gland.grid.voxel_ml)
    result.details |= {"volumes_ml": {"gland": millilitres}, "notes": [*result.details.get("notes", []), RESEARCH_ONLY]}
    if psa is not None:
        result.details["psa_density"] = psa / millilitres
    if output is not None:
        progress(0.95, "Writing the results")
        _write(result, Path(output))
    return result
