import attrs
import numpy as np

from histowarp.plugin import Affine, Side, Solver, State, component, option


@component("keypoints")
class KeypointPose(Solver):
    """Finds the pose from SIFT keypoints, under either mirroring and polarity."""

    size: int = option(700, "Pixels along each image's tissue.", minimum=64, maximum=4000)
    ratio: float = option(0.85, "A match must be this much nearer than the next.", maximum=1)

    def apply(self, state: State) -> State:
        import cv2

        fixed, own = self._keypoints(state.fixed, flip=1, invert=False)
        best, most = state.transform, 0
        for flip, invert in ((1, False), (-1, False), (1, True), (-1, True)):
            moving, other = self._keypoints(state.moving, flip, invert)
            nearest = (
                cv2.BFMatcher().knnMatch(own, other, k=2) if len(fixed) and len(moving) > 1 else []
            )
            kept = [
                (a.queryIdx, a.trainIdx) for a, b in nearest if a.distance < self.ratio * b.distance
            ]
            if len(kept) >= 3:
                ours, theirs = np.transpose(kept)
                tolerance = 0.02 * np.ptp(fixed, axis=0).max()
                back, agree = cv2.estimateAffinePartial2D(
                    moving[theirs], fixed[ours], None, cv2.RANSAC, tolerance
                )
                if back is not None and (
                    count := len(np.unique(fixed[ours][agree[:, 0] > 0], axis=0))
                ) > max(most, 2):
                    best, most = Affine(back).inverse().then(Affine(np.diag([flip, 1, 1]))), count
        return attrs.evolve(state, transform=best).noting(keypoints=most)

    def _keypoints(self, side: Side, flip: int, invert: bool) -> tuple[np.ndarray, np.ndarray]:
        """Look at the side's own tissue: `state.images()` shows only what lies on the reference."""
        import cv2

        mirror = Affine(np.diag([flip, 1, 1]))
        pixel = np.ptp(side.tissue_points, axis=0).max() / self.size
        grid = side.grid.around(mirror(side.tissue_points), pixel, margin=20 * pixel)
        pixels = np.uint8(255 * side.image(grid, mirror).pixels)
        found, values = cv2.SIFT_create(contrastThreshold=0.01).detectAndCompute(
            ~pixels if invert else pixels, None
        )
        return grid.to_world([keypoint.pt for keypoint in found]), values
