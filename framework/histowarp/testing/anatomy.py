"""A lumpectomy specimen in wax, as a function of place. Places are in µm from its centre."""

from functools import cached_property

import attrs
import numpy as np

from histowarp import numerics
from histowarp.values.arrays import Array, Points, as_points

BLOCK_EXTENT = 76_000.0, 63_000.0
FIDUCIALS = np.array([[-27, -19], [25, -21], [27, 20], [-24, 22]]) * 1000.0
"""Four rods that run straight through the block, beside the specimen."""

# Each material's colour in the photograph, and in H&E. They are painted in this order.
_MATERIALS = {
    "wax or glass": ((52, 56, 62), (244, 243, 245)),
    "fat": ((128, 116, 88), (232, 208, 224)),
    "fibroglandular": ((190, 180, 162), (222, 128, 176)),
    "tumour": ((222, 218, 216), (122, 62, 150)),
    "vessel": ((96, 62, 54), (186, 44, 78)),
    "fiducial": ((214, 206, 170), (48, 40, 44)),
}
_PHOTOGRAPHED, _STAINED = np.array(list(_MATERIALS.values()), np.float32).swapaxes(0, 1)
_SCANNED = np.array([[15], [900], [380], [230], [620], [760]], np.float32)
"""Each material's signal in a T1-weighted MRI."""


@attrs.frozen(slots=False)
class Block:
    """A specimen with a tumour, and fiducials. Points and z are in µm from its centre."""

    seed: int = 0

    def specimen(self, points: Points, z: float) -> Array:
        """Return how deep each point lies in the specimen, roughly in µm; negative outside."""
        radius = np.hypot(points[:, 0] / 27_000, points[:, 1] / 20_500)
        lobes = self._noise(0, points, z, 19_000, 4000, gain=0.4)
        return np.asarray(22_000 * (np.sqrt(max(1 - (z / 36_000) ** 2, 0)) + 0.2 * lobes - radius))

    def tumour(self, points: Points, z: float) -> Array:
        """Return how deep each point lies in the tumour, likewise."""
        centre = 6000 * self._lattice[0, 0, :2]
        radius = np.sqrt(((points - centre) ** 2).sum(axis=1) + (0.7 * z) ** 2)
        return np.asarray(8000 + 2600 * self._noise(1, points, z, 6000, 1000, gain=0.55) - radius)

    def photograph(self, points: Points, z: float, pixel: float) -> Array:
        """Return the cut face's colours: tissue bright on dark wax, lit from one side."""
        colours, grain, _ = self._painted(_PHOTOGRAPHED, points, z, pixel)
        light = 1 + 0.08 * points[:, 0] / BLOCK_EXTENT[0] + 0.12 * grain
        return np.asarray(colours * light[:, None].astype(np.float32))

    def stain(self, points: Points, z: float, pixel: float) -> Array:
        """Return the colours in H&E, with nuclei that no photograph shows."""
        colours, grain, tissue = self._painted(_STAINED, points, z, pixel)
        nuclei = tissue * self._noise(6, points, z, 6 * pixel, 2 * pixel, gain=1.0)
        glass, depth = _STAINED[0], 1 + 0.3 * grain + 0.12 * nuclei
        return np.asarray(glass - (glass - colours) * depth[:, None].astype(np.float32))

    def signal(self, points: Points, z: float, pixel: float) -> Array:
        """Return (n,) values in an MRI: bright fat, darker glands and a dark tumour."""
        values, grain, _ = self._painted(_SCANNED, points, z, pixel)
        return np.asarray(values[:, 0] * (1 + 0.1 * grain))

    def _painted(
        self, palette: Array, points: Points, z: float, pixel: float
    ) -> tuple[Array, Array, Array]:
        def share(depth: Array) -> Array:
            return np.clip(0.5 + depth / (1.5 * pixel), 0, 1).astype(np.float32)

        depth = self.specimen(points, z)
        tissue = share(depth)
        glands = 2500 * (self._noise(2, points, z, 11_000, 500, gain=0.6) - 0.12)
        septa = 70 - 1500 * np.abs(self._noise(3, points, z, 4200, 1500, gain=0.4))
        vessels = 900 * (self._noise(4, points, z / 8, 1500, 1500, gain=1.0) - 0.86)
        rods = np.minimum.reduce([np.hypot(*(points - rod).T) for rod in FIDUCIALS])
        shares = (
            tissue,
            tissue * share(np.maximum.reduce([glands, septa, 260 - depth])),
            tissue * share(self.tumour(points, z)),
            tissue * share(vessels),
            share(750 - rods),
        )
        colours = np.tile(palette[0], (len(points), 1))
        for amount, colour in zip(shares, palette[1:], strict=True):
            colours += amount[:, None] * (colour - colours)
        return colours, tissue * self._noise(5, points, z, 1400, 2 * pixel, gain=0.85), tissue

    @cached_property
    def _lattice(self) -> Array:
        return np.random.default_rng([self.seed, 0]).uniform(-1, 1, (16, 64, 64))

    def _noise(
        self, kind: int, points: Points, z: float, longest: float, shortest: float, gain: float
    ) -> Array:
        """Sum octaves of smooth 3-D noise. Each is turned, so that no lattice shows."""
        total = np.zeros(len(points))
        for octave in range(max(int(np.log2(longest / shortest)), 0) + 1):
            wavelength = longest / 2**octave
            turn = 0.9 * kind + 1.7 * octave
            layer, part = divmod(z / wavelength + 2.3 * turn, 1)
            lower, upper = self._lattice[int(layer) % 16], self._lattice[int(layer + 1) % 16]
            plane = lower * np.cos(part * np.pi / 2) + upper * np.sin(part * np.pi / 2)
            _add_noise(
                plane * gain**octave, as_points(points), np.exp(1j * turn) / wavelength, total
            )
        return total


@numerics.kernel
def _add_noise(plane: Array, points: Array, turn: complex, total: Array) -> None:
    for i in range(len(points)):
        place = complex(points[i, 0], points[i, 1]) * turn + complex(1e6 + 0.3, 1e6 + 0.6)
        left, top = int(place.real), int(place.imag)
        x, y = place.real - left, place.imag - top
        x, y = x * x * (3 - 2 * x), y * y * (3 - 2 * y)
        upper, lower = plane[top & 63], plane[(top + 1) & 63]
        total[i] += (1 - y) * ((1 - x) * upper[left & 63] + x * upper[(left + 1) & 63])
        total[i] += y * ((1 - x) * lower[left & 63] + x * lower[(left + 1) & 63])
