"""Other tools with their default settings. Each returns a map of fixed points to moving ones."""

import numpy as np
from PIL import Image
from scipy.ndimage import map_coordinates


def grey(path):
    return np.array(Image.open(path).convert("L"))


def displaced(vectors, points):
    return points + np.column_stack(
        [map_coordinates(vectors[..., i], points.T[::-1], order=1) for i in (0, 1)]
    )


def elastix(fixed, moving):
    import tempfile

    import itk

    images = [itk.image_from_array(grey(path).astype(np.float32)) for path in (fixed, moving)]
    maps = itk.ParameterObject.New()
    for name in ("rigid", "affine", "bspline"):
        maps.AddParameterMap(maps.GetDefaultParameterMap(name))
    _, found = itk.elastix_registration_method(*images, parameter_object=maps)

    def to_moving(points):
        with tempfile.TemporaryDirectory() as folder:
            field = itk.transformix_deformation_field(images[1], found, output_directory=folder)
        return displaced(itk.array_from_image(field), points)

    return to_moving


def opencv(fixed, moving):
    import cv2

    cv2.setNumThreads(1)
    first, second = grey(fixed), grey(moving)
    (own, own_values), (other, other_values) = (
        cv2.SIFT_create().detectAndCompute(i, None) for i in (first, second)
    )
    nearest = cv2.BFMatcher().knnMatch(own_values, other_values, k=2)
    matches = [best for best, next_best in nearest if best.distance < 0.8 * next_best.distance]
    ends = np.float32([(own[match.queryIdx].pt, other[match.trainIdx].pt) for match in matches])
    matrix = (
        cv2.estimateAffine2D(ends[:, 0].copy(), ends[:, 1].copy())[0] if len(ends) > 2 else None
    )
    matrix = np.eye(2, 3) if matrix is None else matrix
    brought = cv2.warpAffine(
        second, matrix, first.shape[::-1], flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    )
    flow = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(first, brought, None)
    return lambda points: displaced(flow, points) @ matrix[:, :2].T + matrix[:, 2]


def tv_l1(fixed, moving):
    from skimage.registration import optical_flow_tvl1

    down, across = optical_flow_tvl1(
        *(grey(path).astype(np.float32) / 255 for path in (fixed, moving))
    )
    return lambda points: displaced(np.dstack([across, down]), points)


def libvips(image, places, output, level):
    """Warp a file's channels into a lossless pyramid, from a lattice of every 64th pixel."""
    import pyvips

    count, stored = pyvips.Image.tiffload(image).get("n-pages"), np.load(places)
    first, *others = (pyvips.Image.tiffload(image, page=page) for page in range(count))
    index = pyvips.Image.new_from_array(stored["places"]).resize(64, kernel="linear")
    warped = first.bandjoin(others).mapim(index.crop(0, 0, *stored["shape"][::-1].tolist()))
    tiling = {"tile": True, "tile_width": 512, "tile_height": 512, "pyramid": True, "bigtiff": True}
    warped.tiffsave(
        output, compression="deflate", level=int(level), predictor="horizontal", **tiling
    )
