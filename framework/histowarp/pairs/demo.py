"""Registers a phantom from files, as a user's own would be."""

from pathlib import Path

from histowarp.composition.pipeline import Pipeline
from histowarp.files.output import added_file, new_folder
from histowarp.inputs.pair import Pair
from histowarp.pairs.register import register_pair
from histowarp.pairs.result import Result
from histowarp.reports.pictures import Pictures
from histowarp.testing import phantom
from histowarp.testing.samples import write_phantom
from histowarp.values.errors import InputError

PICTURE = "before-and-after.png"


def demo(folder: Path, pipeline: Pipeline, seed: int, *, torn: bool, overwrite: bool) -> Result:
    """Write the phantom's files, its run as `run`, and a picture."""
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}")
    pair = phantom(seed, section_pixel=55.0, apart=9000.0 * torn, uncropped=True)
    with new_folder(folder, ["blockface.png", PICTURE], overwrite=overwrite) as scratch:
        row = write_phantom(pair, scratch, ".")
    files = {key: folder / str(row[key]) for key in ("fixed_landmarks", "moving_landmarks")}
    fixed, moving = (folder / str(row[frame]) for frame in ("fixed", "moving"))
    result = register_pair(Pair.of(fixed, moving, files | pair.pixel_sizes), pipeline)
    result.save(folder / "run", overwrite=overwrite)
    with added_file(folder, PICTURE, overwrite=overwrite) as path:
        Pictures.of(result).before_and_after(700).save(path)
    return result
