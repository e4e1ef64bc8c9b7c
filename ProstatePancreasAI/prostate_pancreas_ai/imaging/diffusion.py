"""A study's ADC and high-b volumes: the scanner's own where it has them, and otherwise computed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..core.errors import InputError, private
from ..core.files import PathLike
from .acquisition import Acquisition
from .formats.data_sets import channel_names, read_channel
from .formats.image_files import read_frames
from .formats.suffixes import image_stem, is_study
from .resample import resample
from .sequences import sequence_named
from .volume import Volume

if TYPE_CHECKING:
    from .dicom.series import Series

HIGH_B = 1400
"""The least that PI-RADS v2.1 asks for, in s/mm²."""
_LOWEST_HIGH_B = 800
# Above this the signal no longer falls as one exponential, so PI-RADS leaves it out of the ADC.
_HIGHEST_B_FOR_ADC = 1000
_LEAST_B_RANGE = 300
_PLAUSIBLE_ADC = (300, 3000)


@dataclass(frozen=True)
class _Weighted:
    """The images of one b-value in one series. They are read only if they are needed."""

    b_value: float | None
    name: str
    readers: list[Callable[[], Volume]]
    is_calculated: bool = False

    def read(self) -> Volume:
        """The trace image, which is the geometric mean over the directions."""
        first, *others = (reader() for reader in self.readers)
        first = replace(first, acquisition=replace(first.acquisition, sequence="diffusion", b_value=self.b_value))
        if not others:
            return first
        if not all(other.grid.matches(first.grid) for other in others):
            raise InputError(f"The images of {self.name} do not all cover the same slices. Export it again, whole.")
        factors = [volume.array.astype(np.float32).clip(0) ** (1 / len(self.readers)) for volume in (first, *others)]
        return first.with_array(np.prod(factors, 0))

    def __str__(self) -> str:
        return (
            f"b = {self.b_value:g} of {self.name}" if self.b_value is not None else f"{self.name} (no b-value stated)"
        )


def _by_b_value(volumes: Sequence[tuple[float, Callable[[], Volume]]], name: str) -> list[_Weighted]:
    shells: dict[int, list[tuple[float, Callable[[], Volume]]]] = {}
    for b_value, reader in volumes:
        shells.setdefault(round(b_value / 50), []).append((b_value, reader))
    return [
        _Weighted(float(np.median([b_value for b_value, _ in shell])), name, [reader for _, reader in shell])
        for _, shell in sorted(shells.items())
    ]


def _weighted_in_series(series: Series) -> list[_Weighted]:
    from .dicom.series import read_stack

    name = series.acquisition.series
    if len(series.volumes) == 1:
        reader = partial(read_stack, series, series.volumes[0])
        return [_Weighted(series.acquisition.b_value, name, [reader], series.protocol.is_calculated)]
    if not any(image.b_value for image in series.slices):
        raise InputError(
            f"Series {series} holds {len(series.volumes)} volumes and states no b-values, perhaps since it was "
            "anonymised. Export it with its private tags, or as 4D NIfTI with a .bval file."
        )
    readers = [(images[0].b_value or 0, partial(read_stack, series, images)) for images in series.volumes]
    return _by_b_value(readers, name)


def _weighted_in_file(path: Path, frames: list[Volume]) -> list[_Weighted]:
    listing = path.with_name(image_stem(path))
    found = [one for end in (".bval", ".bvals", ".BVAL") if (one := Path(f"{listing}{end}")).is_file()]
    if not found:
        if len(frames) == 1:
            return []
        raise InputError(
            f"{private(path)} is a 4D series of {len(frames)} volumes with no b-values. Put them beside it, in "
            f"{private(listing.name + '.bval', 'a .bval file')}."
        )
    try:
        b_values = [float(word) for word in found[0].read_text("utf-8-sig").replace(",", " ").split()]
    except ValueError:
        b_values = []
    if len(b_values) != len(frames) or not all(0 <= b_value < 100_000 for b_value in b_values):
        raise InputError(f"{private(found[0])} must list one b-value for each of the {len(frames)} volumes.")
    return _by_b_value([(b, partial(frames.__getitem__, at)) for at, b in enumerate(b_values)], "the 4D file")


@dataclass(frozen=True)
class _Diffusion:
    """What a source holds. Among equals the best comes first."""

    name: str
    maps: list[Series]
    scans: list[list[_Weighted]]
    only: Callable[[], Volume] | None = None
    """Its one volume, where it has no other. The user gave that on purpose, and the caller checks what it is."""
    problem: InputError | None = None

    @property
    def weighted(self) -> list[_Weighted]:
        return [weighted for scan in self.scans for weighted in scan]

    def lacks(self, what: str, flag: str) -> InputError:
        held = f" It holds {'; '.join(map(str, self.weighted))}." if self.scans else ""
        return self.problem or InputError(
            f"{self.name} holds no {what} series, nor the images to compute one from.{held} Give one with {flag}."
        )


def _in_study(source: Path, like: Volume | None) -> _Diffusion:
    from .dicom.series import are_of_one_exam, find_series, read_series

    found = [series for series in find_series(source) if series.is_scan]
    is_lone = len(found) == 1 and found[0].acquisition.sequence != "T2" and len(found[0].volumes) == 1
    only = partial(read_series, found[0]) if is_lone else None
    found = [series for series in found if series.acquisition.sequence in ("ADC", "diffusion")]
    found = [series for series in found if series.is_axial or only]
    if like is not None:
        found = [series for series in found if not series.acquisition.differs_from(like.acquisition)] or found
    if not are_of_one_exam(found):
        raise InputError(
            f"{private(source, 'the study')} holds the diffusion of several exams. Give one exam's folder."
        )
    # The prostate's own sequence is finer than one of the whole pelvis, and a repeat replaces the first.
    found.sort(key=lambda series: (-round(max(series.plane.pixel_mm), 1), series.time_order), reverse=True)
    scans = []
    problem = None
    for series in (series for series in found if series.acquisition.sequence == "diffusion"):
        try:
            scans.append(_weighted_in_series(series))
        except InputError as error:
            # It matters only if no other series serves.
            problem = error
    maps = [series for series in found if series.acquisition.sequence == "ADC"]
    return _Diffusion(private(source, "the study"), maps, scans, only, problem)


def _diffusion_in(source: PathLike | Volume, like: Volume | None) -> _Diffusion:
    if isinstance(source, Volume):
        return _Diffusion("The volume", [], [], lambda: source)
    path = Path(source)
    if is_study(path):
        return _in_study(path, like)
    frames = read_frames(path)
    scan = _weighted_in_file(path, frames)
    only = (scan[0].read if scan else lambda: frames[0]) if len(frames) == 1 else None
    return _Diffusion(private(path), [], [scan] if scan else [], only)


@dataclass(frozen=True, eq=False)
class _Decay:
    """The signal as one exponential in b."""

    signal: Volume
    """At `b_value`."""
    b_value: float
    adc: np.ndarray
    """In 1e-6 mm²/s."""
    source: str

    def _volume(self, array: np.ndarray, acquisition: Acquisition, what: str) -> Volume:
        origin = self.signal.acquisition
        made = replace(acquisition, series=origin.series, origin=origin.origin)
        volume = replace(self.signal, array=array.astype(np.float32), acquisition=made)
        return volume.noting(f"{what} was computed from {self.source}.")

    def adc_map(self) -> Volume:
        # In whole numbers, as scanners store it.
        return self._volume(self.adc.round(), Acquisition("ADC"), "The ADC")

    def high_b(self) -> Volume:
        values = np.where(self.adc > 0, self.signal.array * np.exp((self.b_value - HIGH_B) * 1e-6 * self.adc), 0)
        return self._volume(values, Acquisition("diffusion", HIGH_B), f"The b = {HIGH_B} image")


def _check_plausible(adc: np.ndarray, source: str) -> None:
    typical = float(np.median(adc)) if adc.size else 0
    if not _PLAUSIBLE_ADC[0] <= typical <= _PLAUSIBLE_ADC[1]:
        raise InputError(
            f"The ADC from {source} is typically {typical:.0f}e-6 mm²/s, which no tissue has. The b-values may be "
            "in the wrong order, or the images scaled differently. Give the scanner's own ADC and high-b images."
        )


def _fitted(scan: list[_Weighted]) -> _Decay | None:
    """A straight line through the logarithms, as scanners fit it."""
    known = {image.b_value: image for image in reversed(scan) if image.b_value is not None and not image.is_calculated}
    low = [b_value for b_value in known if b_value <= _HIGHEST_B_FOR_ADC]
    b_values = next((sorted(some) for some in (low, list(known)) if some and np.ptp(some) >= _LEAST_B_RANGE), None)
    if b_values is None:
        return None
    first, *others = (known[b_value].read() for b_value in b_values)
    signals = np.nan_to_num([first.array, *(resample(other, first.grid) for other in others)]).astype(np.float32)
    # Scanners blank what is only noise. A model that ranks a volume's values must see the same.
    noise = min(0.1 * np.percentile(signals[0], 99), 0.8 * signals[0].mean())
    in_tissue = (signals[0] > noise) & (signals > 0).all(0)
    logarithms = np.log(np.where(in_tissue, signals, 1))
    centred = np.array(b_values) - np.mean(b_values)
    adc = -1e6 * np.tensordot(centred / (centred**2).sum(), logarithms, 1)
    names = " and ".join(dict.fromkeys(known[b_value].name for b_value in b_values))
    source = f"b = {', '.join(f'{b_value:g}' for b_value in b_values)} of {names}"
    _check_plausible(adc[in_tissue], source)
    return _Decay(first.with_array(np.exp(logarithms.mean(0))), float(np.mean(b_values)), adc.clip(0), source)


def _decay(diffusion: _Diffusion) -> _Decay | None:
    """From one series if any will do, since a scanner may scale each series differently."""
    return next(filter(None, map(_fitted, (*diffusion.scans, diffusion.weighted))), None)


def _scanners_adc(diffusion: _Diffusion) -> Volume:
    from .dicom.series import read_series

    volume = read_series(diffusion.maps[0])
    if len(diffusion.maps) == 1:
        return volume
    return volume.noting(f"Of {len(diffusion.maps)} ADC series, {volume.acquisition.series} was taken.")


def _decay_by_map(diffusion: _Diffusion) -> _Decay | None:
    """From a lone b-value and the scanner's ADC."""
    known = [weighted for weighted in diffusion.weighted if weighted.b_value is not None]
    if not known or not diffusion.maps:
        return None
    weighted = max(known, key=lambda weighted: weighted.b_value or 0)
    signal = weighted.read()
    scanners = _scanners_adc(diffusion)
    source = f"{weighted} and the ADC of {scanners.acquisition.series}"
    adc = np.nan_to_num(resample(scanners, signal.grid))
    if (adc > 0).any():
        # It is stored in mm²/s, or in thousandths or millionths of that.
        adc = adc * 1000.0 ** round(1 - np.log10(np.median(adc[adc > 0])) / 3)
    _check_plausible(adc[adc > 0], source)
    return _Decay(signal, weighted.b_value or 0, adc, source)


def read_adc(source: PathLike | Volume, like: Volume | None = None) -> Volume:
    """`like` is the study's T2: in a folder with several exams, its own is used."""
    if not isinstance(source, Volume):
        names = [name for name in channel_names(Path(source)) if sequence_named(name) == "ADC"]
        if names and not is_study(Path(source)):
            return read_channel(Path(source), names[0])
    diffusion = _diffusion_in(source, like)
    if diffusion.maps:
        return _scanners_adc(diffusion)
    if diffusion.only:
        return diffusion.only()
    if decay := _decay(diffusion):
        return decay.adc_map()
    raise diffusion.lacks("ADC", "--adc")


def _as_high_b(volume: Volume) -> Volume:
    b_value = volume.acquisition.b_value
    if b_value is not None and b_value < _LOWEST_HIGH_B:
        raise InputError(
            f"The high-b volume has b = {b_value:g}, which is a low b-value. Give one of {HIGH_B} or more, or the "
            "series with all its b-values."
        )
    if b_value is not None and b_value < HIGH_B:
        return volume.noting(f"The high-b volume has b = {b_value:g}, where PI-RADS asks for {HIGH_B} or more.")
    return volume


def read_high_b(source: PathLike | Volume, like: Volume | None = None) -> Volume:
    """The highest b-value if it is high enough or the scanner calculated it, and otherwise a computed b = 1400."""
    diffusion = _diffusion_in(source, like)
    if diffusion.only:
        return _as_high_b(diffusion.only())
    ranked = sorted(diffusion.weighted, key=lambda image: -(image.b_value or 0))
    unknown = [image for image in ranked if image.b_value is None]
    ready = [image for image in ranked if (image.b_value or 0) >= HIGH_B - 50]
    ready += [
        image
        for image in ranked
        if image.is_calculated and (image.b_value is None or image.b_value >= _HIGHEST_B_FOR_ADC)
    ]
    if not ready:
        if decay := _decay(diffusion) or _decay_by_map(diffusion):
            return decay.high_b()
        ready = [image for image in ranked if (image.b_value or 0) >= _LOWEST_HIGH_B]
        if not ready and len(ranked) == 1:
            ready = unknown
    if not ready:
        raise diffusion.lacks("high-b", "--high-b")
    volume = _as_high_b(ready[0].read())
    return volume.noting(f"The high-b image is {ready[0]}.") if len(ranked) > 1 else volume
