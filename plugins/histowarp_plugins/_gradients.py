"""Gradients of working images, and the field of their directions."""

import numpy as np

from histowarp import numerics
from histowarp.plugin import Array, Image


def gradients(image: Image) -> Array:
    """Return central differences as [x or y, row, column]; zero beside what is not valid."""
    result = np.zeros((2, *image.grid.shape), np.float32)
    _differences(image.pixels, image.valid, result)
    return result


def orientations(image: Image) -> Array:
    """Return (gx + i·gy)² / (|g|² + typical |g|²) as [real or imaginary, row, column].

    Squaring ignores polarity, and dividing makes faint and strong edges count alike.
    """
    along_x, along_y = image.derive(gradients)
    typical = _typical_magnitude(along_x, along_y)
    result = np.empty((2, *image.grid.shape), np.float32)
    softness = np.float32(0.3 * typical**2 + 1e-10)
    _double_angles(along_x.ravel(), along_y.ravel(), softness, result[0].ravel(), result[1].ravel())
    return result


@numerics.kernel
def _differences(pixels: Array, valid: Array, result: Array) -> None:
    rows, columns = pixels.shape
    half = np.float32(0.5)
    for y in range(1, rows - 1):
        for x in range(columns - 2):
            known = valid[y, x] & valid[y, x + 2] & valid[y - 1, x + 1] & valid[y + 1, x + 1]
            weight = half * np.float32(known & valid[y, x + 1])
            result[0, y, x + 1] = weight * (pixels[y, x + 2] - pixels[y, x])
            result[1, y, x + 1] = weight * (pixels[y + 1, x + 1] - pixels[y - 1, x + 1])


@numerics.kernel
def _typical_magnitude(along_x: Array, along_y: Array) -> float:
    """The mean of a sample, weighted by the root of itself so that background does not count."""
    total, weights = 0.0, 1e-9
    for y in range(0, along_x.shape[0], 2):
        for half in range((along_x.shape[1] + 1) // 2):
            across, down = along_x[y, 2 * half], along_y[y, 2 * half]
            magnitude = np.sqrt(across * across + down * down)
            total += magnitude * np.sqrt(magnitude)
            weights += np.sqrt(magnitude)
    return total / weights


@numerics.kernel
def _double_angles(
    along_x: Array, along_y: Array, softness: np.float32, real: Array, imaginary: Array
) -> None:
    for i in range(len(along_x)):
        x, y = along_x[i], along_y[i]
        share = np.float32(1) / (x * x + y * y + softness)
        real[i], imaginary[i] = (x * x - y * y) * share, (x + x) * y * share
