"""Names the kinds of image that no built-in reader takes, with a way out."""

import re
from pathlib import Path

CONVERT = "export it as OME-TIFF, from its own program, QuPath or Bio-Formats' bfconvert"

_SAVE = "save it as PNG or TIFF"
_BY_ENDING = {
    ".nd2": "Nikon's ND2",
    ".lif": "Leica's LIF",
    ".vsi": "Olympus's VSI",
    ".oib": "Olympus's OIB",
    ".oir": "Olympus's OIR",
    ".ims": "Imaris's IMS",
    ".isyntax": "Philips's iSyntax",
    ".kfb": "KFBIO's KFB",
    ".sdpc": "Sqray's SDPC",
    ".zvi": "Zeiss's ZVI",
    ".im3": "Akoya's IM3",
    ".mcd": "an imaging mass cytometer's MCD",
}
_BY_HEAD = {
    rb"BM": f"a BMP: {_SAVE}",
    rb"GIF8": f"a GIF: {_SAVE}",
    rb"RIFF....WEBP": f"WebP: {_SAVE}",
    rb"....ftyp(hei|mif|avif)": f"HEIC or AVIF: {_SAVE}",
    rb"\0\0\0\x0cjP|\xff\x4f\xff\x51": f"bare JPEG 2000: {CONVERT}",
    rb"%PDF": f"a PDF: {_SAVE}",
    rb"\x89HDF": f"HDF5: {CONVERT}",
    rb"PK\x03\x04": "a zip archive: unpack it",
    rb"NRRD": "NRRD, which only `locate` reads",
    rb"version https?://git-lfs": "a Git LFS pointer: fetch the file itself",
}
_UNSUPPORTED = re.compile("not supported|unsupported|requires|cannot handle|not a known", re.I)


def unsupported_kind(path: Path, head: bytes) -> str | None:
    if name := _BY_ENDING.get(path.suffix.lower()):
        return f"it is {name}, which histowarp does not read: {CONVERT}"
    kinds = (kind for pattern, kind in _BY_HEAD.items() if re.match(pattern, head, re.DOTALL))
    return next((f"it is {kind}" for kind in kinds), None)


def is_unsupported(error: Exception) -> bool:
    """Say whether a decoder turned a file down for its kind, and not for damage."""
    missing = isinstance(error, NotImplementedError | ImportError)
    return missing or bool(_UNSUPPORTED.search(str(error)))
