"""ITK's transforms and fields as a start, held to SimpleITK's own reading of the same files."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
from support import small_phantom, texture

import histowarp

KEEP = {"stages": ["contrast"], "judge": False}
POINTS = np.random.default_rng(0).uniform((0, 0), (119, 89), (200, 2))


@pytest.fixture(params=["jpg", "nii"])
def files(request, tmp_path):
    """Two pictures to which ITK gives different spaces, neither of them the pixels."""
    paths = [tmp_path / f"{name}.{request.param}" for name in ("fixed", "moving")]
    for path, shape, dpi in zip(paths, [(90, 120), (130, 110)], (72, 96), strict=True):
        pixels = np.uint8(255 * texture(shape))
        if request.param == "jpg":
            PIL.Image.fromarray(pixels).save(path, dpi=(dpi, dpi))
        else:
            matrix = np.diag([25.4 / dpi, 25.4 / dpi, 1, 1])
            matrix[:2, 3] = -35, -30
            nibabel.save(nibabel.Nifti1Image(pixels.T, matrix), path)
    return paths


def by_itk(transform, files):
    fixed, moving = map(sitk.ReadImage, files)
    places = (fixed.TransformContinuousIndexToPhysicalPoint(point) for point in POINTS.tolist())
    moved = map(transform.TransformPoint, places)
    return np.array([moving.TransformPhysicalPointToContinuousIndex(point) for point in moved])


def bent(image):
    spline = sitk.BSplineTransformInitializer(image, [3, 2])
    spline.SetParameters(np.random.default_rng(1).normal(0, 1.2, len(spline.GetParameters())))
    return spline


def mirrored_and_bent(image):
    return sitk.CompositeTransform(
        [sitk.AffineTransform([0.5, 0.7, 0.7, -0.5], (1, -2), (18, 16)), bent(image)]
    )


def field_of(transform, image):
    space = image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    return sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat64, *space)


def scaled(_):
    transform = sitk.ScaleTransform(2, (0.8, 1.1))
    transform.SetCenter((20, 15))
    return transform


TRANSFORMS = {
    "shift.tfm": lambda _: sitk.TranslationTransform(2, (3, -2)),
    "scale.txt": scaled,
    "rigid.tfm": lambda _: sitk.Euler2DTransform((20, 15), 2.5, (1, 2)),
    "similarity.tfm": lambda _: sitk.Similarity2DTransform(0.8, -0.4, (1, 2), (20, 15)),
    "affine.mat": lambda _: sitk.AffineTransform([0.9, 0.2, -0.1, 1.1], (1, -2), (20, 15)),
    "spline.tfm": bent,
    "composite.tfm": mirrored_and_bent,
    "field.tfm": lambda image: sitk.DisplacementFieldTransform(field_of(bent(image), image)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_maps_points_as_itk_does(files, name, tmp_path):
    transform = TRANSFORMS[name](sitk.ReadImage(files[0]))
    sitk.WriteTransform(transform, tmp_path / name)
    run = histowarp.register(*files, start=tmp_path / name, pipeline=KEEP)
    true = by_itk(transform, files)
    assert np.abs(run.to_moving(POINTS) - true).max() < 0.02
    assert np.abs(run.to_fixed(true) - POINTS).max() < 0.02


@pytest.mark.parametrize("name", ["a.mha", "packed.mha", "packed.mhd", "a.nii.gz", "a.nrrd"])
def test_a_field_maps_points_as_itk_does(files, name, tmp_path):
    """Its nodes are coarser than the image, and turned by a right angle against it."""
    fixed = sitk.ReadImage(files[0])
    nodes = sitk.Image(46, 41, sitk.sitkUInt8)
    nodes.SetOrigin(fixed.TransformIndexToPhysicalPoint((120, 0)))
    nodes.SetSpacing(np.multiply(fixed.GetSpacing(), (2, 3)).tolist())
    nodes.SetDirection((np.reshape(fixed.GetDirection(), (2, 2)) @ [[0, -1], [1, 0]]).ravel())
    sitk.WriteImage(field_of(mirrored_and_bent(fixed), nodes), tmp_path / name, "packed" in name)
    true = by_itk(sitk.DisplacementFieldTransform(sitk.ReadImage(tmp_path / name)), files)
    sizes = {"fixed_pixel_size": "3um", "moving_pixel_size": "2um"}
    histowarp.register(*files, start=tmp_path / name, pipeline=KEEP, **sizes).save(
        tmp_path / "run", report=False
    )
    run = histowarp.load(tmp_path / "run")
    assert np.abs(run.to_moving(POINTS) - true).max() < 1e-3
    assert np.abs(run.to_fixed(true) - POINTS).max() < 1e-3
    assert np.abs(histowarp.redo(run).to_moving(POINTS) - true).max() < 1e-3


def test_a_niftis_intent_says_which_way_its_vectors_point(files, tmp_path):
    fixed, path = sitk.ReadImage(files[0]), tmp_path / "a.nii"
    sitk.WriteImage(field_of(bent(fixed), fixed), path)
    image = nibabel.load(path, mmap=False)
    vectors = np.pad(np.asarray(image.dataobj), [(0, 0)] * 4 + [(0, 1)])
    changed = nibabel.Nifti1Image(vectors, None, image.header)
    changed.header.set_intent("displacement vector")
    nibabel.save(changed, path)
    read = sitk.ReadImage(path)
    flat = sitk.Compose([sitk.VectorIndexSelectionCast(read, axis) for axis in (0, 1)])
    true = by_itk(sitk.DisplacementFieldTransform(flat), files)
    run = histowarp.register(*files, start=path, pipeline=KEEP)
    assert np.abs(run.to_moving(POINTS) - true).max() < 1e-3


def test_slicers_affine_of_three_dimensions_is_taken_in_its_plane(files, tmp_path):
    sitk.WriteTransform(sitk.Euler2DTransform((20, 15), 0.4, (1, 2)), tmp_path / "flat.tfm")
    turn = sitk.Euler3DTransform((20, 15, 4), 0, 0, 0.4, (1, 2, 0))
    solid = sitk.AffineTransform(turn.GetMatrix(), turn.GetTranslation(), turn.GetCenter())
    sitk.WriteTransform(solid, tmp_path / "solid.tfm")
    first, second = (
        histowarp.register(*files, start=tmp_path / name, pipeline=KEEP).to_moving(POINTS)
        for name in ("flat.tfm", "solid.tfm")
    )
    assert np.allclose(first, second)


def test_a_scripts_field_without_a_spacing_counts_pixels(files, tmp_path):
    vectors = np.tile([4.0, -3.0], (90, 120, 1))
    sitk.WriteImage(sitk.GetImageFromArray(vectors, isVector=True), tmp_path / "a.mha")
    run = histowarp.register(*files, start=tmp_path / "a.mha", pipeline=KEEP)
    assert np.allclose(run.to_moving(POINTS) - POINTS, (4, -3), atol=1e-3)


def image_file(shape, is_vector=True, value=0.0):
    image = sitk.GetImageFromArray(np.full(shape, value), isVector=is_vector)
    return lambda path: sitk.WriteImage(image, path)


def truncated(path):
    image_file((90, 120, 2))(path)
    path.write_bytes(path.read_bytes()[:-100])


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.mha", image_file((9, 12, 2)), "does not lie on the fixed image"),
        ("a.mha", image_file((90, 120), False), "no displacement field"),
        ("a.nrrd", image_file((90, 2), False), "no displacement field"),
        ("a.nii", image_file((4, 9, 12, 3)), "2-D"),
        ("a.mha", image_file((90, 120, 2), value=np.nan), "NaN"),
        ("a.mha", truncated, "truncated"),
        ("a.tfm", lambda path: sitk.WriteTransform(sitk.Euler3DTransform(), path), "not a 2-D"),
        ("a.tfm", lambda path: sitk.WriteTransform(sitk.ScaleTransform(2, (1, 0)), path), "flat"),
        ("a.h5", lambda path: sitk.WriteTransform(sitk.Euler2DTransform(), path), "HDF5"),
        ("a.txt", lambda path: path.write_text('(Transform "EulerTransform")'), "transformix"),
        ("a.mhd", lambda path: None, "No such file"),
    ],
)
def test_a_start_that_cannot_be_used_says_why(name, write, cause, tmp_path):
    write(tmp_path / name)
    with pytest.raises(histowarp.InputError, match=f"{name}.*{cause}"):
        histowarp.register(texture((90, 120)), texture((90, 120)), start=tmp_path / name)


def test_given_keeps_a_result_and_judges_it(tmp_path):
    pair = small_phantom()

    def register(**options):
        return histowarp.register(pair.blockface, pair.section, **pair.pixel_sizes, **options)

    histowarp.export(ours := register(), tmp_path / "a.mha")
    kept = register(start=tmp_path / "a.mha", pipeline="given")
    points = pair.moving_landmarks
    assert np.abs(kept.to_fixed(points) - ours.to_fixed(points)).max() < 0.1
    assert kept.verdict == "good" and np.isfinite(kept.uncertainty(points)).all()
    assert register(start=np.eye(3), pipeline="given").verdict != "good"
    with pytest.raises(histowarp.InputError, match="add --start"):
        register(pipeline="given")
