"""Measure one mask. The panel, the command, the batch and Python all come here."""

from dataclasses import replace
from pathlib import Path

from ..anatomy.legend_files import legend_of_lesions
from ..anatomy.legend_option import legend_of_mask
from ..anatomy.targets import PROSTATE
from ..core.errors import InputError
from ..core.progress import Progress, part_of
from ..core.task import task
from ..imaging.alignment import on_grid
from ..imaging.checks.cut_off import cut_ends, cut_off_notes, cut_sides
from ..imaging.segments import Segment, Segmentation
from ..imaging.volume import to_axial
from ..measure.candidates import uncounted_in
from ..measure.contents import Contents, contents_of, with_lesion_segment
from ..measure.measured import Circumstances, Measurements
from ..measure.measurements import is_part_of_organ, measure_contents
from ..measure.radiomics import load_library, radiomics_of
from .measure_files import FILES, write_folder
from .measure_inputs import Scans, in_units, read_mask, read_scans, suggested_organ, with_lesions
from .measure_result import AiDetails, MeasureResult
from .measure_study import registered
from .options.measure import MeasureOptions
from .outputs import check_folder
from .pictures import check_figure, write_figure


def _cut_off(contents: Contents, scans: Scans) -> list[str] | None:
    scan = scans.get("image") or scans.get("hu")
    if not (contents.whole and contents.organ):
        return None
    if not scan:
        return cut_ends(contents.whole, contents.segmentation, contents.organ) or None
    scan = to_axial(scan)
    whole = on_grid(replace(contents.segmentation, segments=(Segment("", contents.whole),)), scan.grid).mask()
    return cut_sides(whole, scan, contents.organ)


def _check_switches(options: MeasureOptions) -> None:
    has_outlines = options.mask is not None or options.lesions is not None
    if options.candidate and has_outlines:
        raise InputError("A candidate is drawn only where the AI makes the whole mask. Leave out --candidate.")
    if options.labels and options.mask is None:
        raise InputError("There is no mask whose values could be named. Leave out --labels.")
    if options.accepted and not has_outlines:
        raise InputError("Nobody has seen an outline that is yet to be drawn. Leave out --accepted.")


def _mask(options: MeasureOptions, scans: Scans, progress: Progress) -> tuple[Segmentation, AiDetails]:
    if options.mask is not None:
        return read_mask(options.mask, scans, legend_of_mask(options.labels, options.organ)), {}
    organ = options.organ or suggested_organ(scans)
    if "image" not in scans or organ is None:
        raise InputError("There is nothing to measure. Give a mask. Or give a T2 or a CT to outline, with --image.")
    from .outline_case import outline_case  # loads the models' runtime

    outlined = outline_case(organ, scans, options, progress)
    return replace(outlined.segmentation, notes=tuple(outlined.notes)), outlined.details


def _implied_organ(options: MeasureOptions, suggested: str | None) -> str | None:
    """A PSA or an ADC says that it is a prostate, unless the scan says otherwise."""
    has_prostate_input = options.psa is not None or options.adc is not None
    return PROSTATE.name if has_prostate_input and suggested in (None, PROSTATE.name) else None


def _lesion_notes(contents: Contents, options: MeasureOptions) -> list[str]:
    if uncounted := uncounted_in(contents.segmentation):
        return [
            f"Candidates found but not counted, under the threshold: {uncounted}. Classifying the study lists them."
        ]
    if contents.lesion_count is None and options.mask is not None:
        return [
            "No lesions were looked for: the mask has no segment named Lesion or Tumor. "
            "An empty one would say that there are none."
        ]
    return []


def _without_landmarks(found: Measurements, options: MeasureOptions) -> Measurements:
    """Nobody asked for the features of the neighbours that we drew to divide the organ."""
    if options.mask is not None:
        return found
    own = [structure for structure in found.structures if is_part_of_organ(structure, found.contents.organ)]
    return replace(found, structures=own)


@task(MeasureOptions)
def measure(options: MeasureOptions, progress: Progress) -> MeasureResult:
    """Sizes, intensities and places, for each structure and lesion. Undefined figures are None."""
    _check_switches(options)
    check_folder(options.output, FILES, options.overwrite, tuple(options.paths()))
    check_figure(options.figure, options.overwrite)
    if options.radiomics:
        load_library()
    progress(0.0, "Reading the scans")
    scans = read_scans(options)
    if options.radiomics and not scans:
        raise InputError("Radiomics needs a scan beside the mask. Give one with --image.")
    drawn, made = _mask(options, scans, part_of(progress, 0.1, 0.7))
    suggested = suggested_organ(scans)
    stated = options.organ or _implied_organ(options, suggested)
    progress(0.7, "Measuring")
    contents = contents_of(drawn, stated, suggested)
    drawn_on = [drawn.grid]
    if options.lesions is not None:
        legend = None if isinstance(options.lesions, Segmentation) else legend_of_lesions(Path(options.lesions))
        lesions = read_mask(options.lesions, scans, legend)
        drawn_on.append(lesions.grid)
        joined = with_lesion_segment(with_lesions(contents, lesions))
        contents = replace(contents_of(joined, stated or contents.organ, suggested), notes=contents.notes)
    scans = in_units(registered(scans, contents, drawn_on), contents)
    sides = _cut_off(contents, scans)
    found = measure_contents(contents, scans, Circumstances(options.psa, bool(sides), options.accepted))
    notes = [*drawn.notes, *(note for scan in scans.values() for note in scan.notes)]
    notes += [*cut_off_notes(contents.organ or "", sides or []), *found.notes, *_lesion_notes(contents, options)]
    notes += [] if drawn.mask().count else ["The mask is empty."]
    radiomics = radiomics_of(_without_landmarks(found, options), scans) if options.radiomics else None
    notes += radiomics.notes if radiomics else []
    result = MeasureResult(found, scans, sides, list(dict.fromkeys(notes)), made, radiomics)
    if options.figure is not None:
        write_figure(result.view, options.figure)
    if options.output is not None:
        progress(0.9, "Writing the results")
        write_folder(result, options, Path(options.output))
    return result
