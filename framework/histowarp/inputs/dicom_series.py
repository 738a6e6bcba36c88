"""Reads an MRI or CT from DICOM files, as a hospital exports them: in any order, among other files.

Only the geometry and the pixels are kept. Nothing that names a patient leaves this module.
"""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from histowarp.inputs.images import UnreadableError, naming
from histowarp.inputs.itk_space import RAS_TO_LPS
from histowarp.values.arrays import Array
from histowarp.values.errors import InputError
from histowarp.values.progress import log
from histowarp.values.volume import Volume

MAX_FILES = 50_000
_PREAMBLE_BYTES, _MAGIC = 128, b"DICM"
_BARE_STARTS = b"\x02\x00", b"\x08\x00"
"""Old scanners write no preamble, and begin with one of the first two groups of tags."""
_SAME_PLACE_MM = 1e-3
_SAME_STEPS = 1e-2
"""Slices of one series have pixel sizes and directions that agree to within this share."""
_UNEVEN = 0.1
"""A slice may lie this share of a step from where even steps would put it."""
_DECODERS = {
    "1.2.840.10008.1.2.4.57": "jpeg_decode",
    "1.2.840.10008.1.2.4.70": "jpeg_decode",
    "1.2.840.10008.1.2.4.80": "jpegls_decode",
    "1.2.840.10008.1.2.4.81": "jpegls_decode",
}
"""Lossless JPEG and JPEG-LS, which archives use and pydicom has no decoder for."""


@attrs.frozen(kw_only=True, eq=False)
class _Slice:
    """One `frame` of a file. `steps` (2, 3) lead to the next column and row, in LPS mm.

    `series` is its series' number and UID. Copies of a file have the same `instance`.
    """

    series: tuple[int, str]
    title: str
    instance: str
    file: Path
    frame: int
    number: int
    shape: tuple[int, int]
    origin: Array
    steps: Array
    rescale: tuple[float, float]


@attrs.frozen(eq=False)
class Series:
    """Parallel slices in order along their normal, and a `title` to choose them by."""

    title: str
    slices: Sequence[_Slice]

    @property
    def shape(self) -> tuple[int, int, int]:
        return (*self.slices[0].shape, len(self.slices))

    @property
    def slice_numbers(self) -> tuple[int, ...]:
        """As a radiologist's viewer shows them."""
        numbers = [one.number for one in self.slices]
        return tuple(numbers if len(set(numbers)) == len(numbers) else range(1, len(numbers) + 1))

    def volume(self) -> Volume:
        affine, planes = self._affine(), []
        for file, own in groupby(self.slices, lambda one: one.file):
            with naming(file):
                frames = _frames(file)
                planes += [frames[one.frame] for one in own]
        if len(rescales := {one.rescale for one in self.slices}) == 1:
            return Volume(np.stack(planes).T, affine, rescales.pop())
        slopes, intercepts = np.array([one.rescale for one in self.slices], np.float32).T
        return Volume(np.stack(planes).T * slopes + intercepts, affine)

    def _affine(self) -> Array:
        origins = np.array([one.origin for one in self.slices])
        gaps = np.linalg.norm(np.diff(origins, axis=0), axis=1)
        if gaps.min() < _SAME_PLACE_MM:
            raise InputError(
                "the series has several images at one place, such as echoes, times or b-values: "
                "export one of them"
            )
        step = (origins[-1] - origins[0]) / len(gaps)
        even = origins[0] + np.arange(len(origins))[:, None] * step
        if np.linalg.norm(origins - even, axis=1).max() > _UNEVEN * gaps.min():
            before, after = self.slice_numbers[gaps.argmax() :][:2]
            raise InputError(
                f"slices {before} and {after} lie {gaps.max():.3g} mm apart, and others "
                f"{gaps.min():.3g} mm: a file is missing or damaged, or the steps are uneven"
            )
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([*self.slices[0].steps, step, origins[0]])
        return np.asarray(RAS_TO_LPS @ matrix)


def is_dicom(path: Path) -> bool:
    """Say whether this is a DICOM file, or a folder that holds one."""
    return any(_head(file)[_PREAMBLE_BYTES:] == _MAGIC for file in _files(path))


def choose_series(path: Path, choice: int | None) -> Series:
    """A folder's series count from 1. One of a series' files stands for all that lie beside it."""
    files = list(_files(path) if path.is_dir() else filter(Path.is_file, path.parent.iterdir()))
    if len(files) > MAX_FILES:
        raise InputError(f"it is past the limit of {MAX_FILES:,} files: give one study's folder")
    found = [
        series
        for series in _all_series(sorted(files, key=lambda file: (file != path, file)))
        if len(series.slices) > 1 and (path.is_dir() or path in {s.file for s in series.slices})
    ]
    if not found:
        raise InputError("it holds no DICOM series of several grey slices with their places")
    if choice is None and len(found) == 1:
        return found[0]
    if choice is not None and 1 <= choice <= len(found):
        return found[choice - 1]
    listed = (
        f"{number}: {series.title}, " + "{} x {} x {}".format(*series.shape)
        for number, series in enumerate(found, 1)
    )
    advice = (
        f"it holds {len(found)} series. Choose one with --scan-series, or give one of its files"
    )
    raise InputError("\n  ".join([f"{advice}:", *listed]))


def _files(path: Path) -> Iterator[Path]:
    inner = (file for file in path.rglob("[!.]*") if file.is_file())
    return islice(inner, MAX_FILES + 1) if path.is_dir() else iter([path])


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_PREAMBLE_BYTES + len(_MAGIC))


def _all_series(files: Sequence[Path]) -> list[Series]:
    """Scouts that are filed with a series lie otherwise, and so become series of their own."""
    groups: dict[tuple[int, str], list[list[_Slice]]] = defaultdict(list)
    seen = set()
    for one in _readable_slices(files):
        # Anonymisers may give every file one UID, so a copy must agree in all else too.
        if (copy := (one.series, one.instance, one.frame, one.number, *one.origin)) in seen:
            continue
        seen.add(copy)
        if alike := next((own for own in groups[one.series] if _lie_alike(own[0], one)), None):
            alike.append(one)
        else:
            groups[one.series].append([one])
    return [
        Series(own[0].title, sorted(own, key=lambda s: s.origin @ np.cross(*s.steps)))
        for _, stacks in sorted(groups.items())
        for own in stacks
    ]


def _readable_slices(files: Sequence[Path]) -> Iterator[_Slice]:
    """A damaged file may be of another series, so it is only named. At an end it leaves no gap."""
    errors = []
    for file in files:
        try:
            with naming(file), warnings.catch_warnings(action="ignore"):  # They quote the values.
                head = _head(file)
                is_image = head[_PREAMBLE_BYTES:] == _MAGIC or head.startswith(_BARE_STARTS)
                header = _read(file, stop_before_pixels=True) if is_image else {}
                slices = [*_slices(file, header)]
                if _is_cut_short(file, head, header):
                    raise UnreadableError(f"{file} is cut short")
        except UnreadableError as error:
            errors.append(error)
        else:
            yield from slices
    if errors:
        log.warning(f"{len(errors)} of {len(files)} files are left out; the first: {errors[0]}")


def _is_cut_short(file: Path, head: bytes, header: Any) -> bool:
    """Reports and directories have no rows either, but they say what they are."""
    if not head:
        return file.suffix.lower() in ("", ".dcm", ".ima") and not file.name.startswith(".")
    if isinstance(header, dict) or "Rows" in header:
        return False
    kind = getattr(header, "file_meta", {}).get("MediaStorageSOPClassUID")
    return kind is None or "Image Storage" in kind.name


def _lie_alike(one: _Slice, other: _Slice) -> bool:
    apart = np.abs(one.steps - other.steps).max() / np.abs(one.steps).max()
    return bool(one.shape == other.shape and apart < _SAME_STEPS)


def _slices(file: Path, header: Any) -> Iterator[_Slice]:
    """An enhanced file holds many frames, and states each value for one of them or for all."""
    if "Rows" not in header or header.get("SamplesPerPixel", 1) != 1:
        return
    shared = header.get("SharedFunctionalGroupsSequence") or []
    frames = header.get("PerFrameFunctionalGroupsSequence") or [{}]
    number = int(header.get("SeriesNumber") or 0)
    words = header.get("Modality"), f"series {number}", header.get("SeriesDescription")
    for index, frame in enumerate(frames):
        groups = [frame, *shared]
        origin = _stated(header, groups, "PlanePositionSequence", "ImagePositionPatient")
        axes = _stated(header, groups, "PlaneOrientationSequence", "ImageOrientationPatient")
        size = _stated(header, groups, "PixelMeasuresSequence", "PixelSpacing")
        slope, intercept = (
            _stated(header, groups, "PixelValueTransformationSequence", name)
            for name in ("RescaleSlope", "RescaleIntercept")
        )
        if not (origin and axes and size):
            continue
        # The spacing is that between rows, and then that between columns.
        steps = np.array(axes, float).reshape(2, 3) * np.array(size, float).reshape(2, 1)[::-1]
        place = np.array(origin, float).reshape(3)
        if not (np.isfinite([place, *steps]).all() and np.cross(*steps).any()):
            raise InputError("its header gives its pixels no size, orientation or place")
        yield _Slice(
            series=(number, str(header.get("SeriesInstanceUID"))),
            title=" ".join(map(str, filter(None, words))),
            instance=str(header.get("SOPInstanceUID", file)),
            file=file,
            frame=index,
            number=index + 1 if len(frames) > 1 else int(header.get("InstanceNumber") or 0),
            shape=(int(header.Columns), int(header.Rows)),
            origin=place,
            steps=steps,
            rescale=(float(slope or 1), float(intercept or 0)),
        )


def _stated(header: Any, groups: Sequence[Any], sequence: str, name: str) -> Any:
    holders = [*(item for group in groups for item in group.get(sequence) or []), header]
    return next((holder.get(name) for holder in holders if name in holder), None)


def _read(file: Path, **options: bool) -> Any:
    import pydicom

    with warnings.catch_warnings(action="ignore"):  # They quote the values that they dislike.
        header: Any = pydicom.dcmread(file, force=True, **options)  # type: ignore[arg-type]
    if "TransferSyntaxUID" not in header.file_meta:
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    return header


def _frames(file: Path) -> Array:
    """Return [frame, row, column], as stored."""
    import imagecodecs
    from pydicom.encaps import generate_frames

    header = _read(file)
    shape = -1, header.Rows, header.Columns
    if (decoder := _DECODERS.get(header.file_meta.TransferSyntaxUID)) is None:
        return np.asarray(header.pixel_array).reshape(shape)
    count = int(header.get("NumberOfFrames") or 1)
    packed = generate_frames(header.PixelData, number_of_frames=count)
    pixels = np.array([*map(getattr(imagecodecs, decoder), packed)]).reshape(shape)
    if not header.PixelRepresentation:
        return pixels
    unused = 8 * pixels.itemsize - header.BitsStored  # These decoders know no sign.
    return np.asarray((pixels << unused).view(f"i{pixels.itemsize}") >> unused)
