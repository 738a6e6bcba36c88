import numpy as np
import pytest
from support import small_phantom


@pytest.mark.parametrize("apart", [0, 9000])
def test_an_uncropped_phantoms_truth_pairs_the_same_tissue_in_both_pictures(apart):
    pair = small_phantom(uncropped=True, apart=apart)

    def colours(image, points):
        x, y = np.rint(points).astype(int).T
        return image[y, x].astype(float)

    photographed = colours(pair.blockface, pair.fixed_landmarks)
    stained = colours(pair.section, pair.moving_landmarks)
    assert photographed[:4].min() > 130 and stained[:4].max() < 80  # The fiducials.
    assert np.corrcoef(photographed[4:, 1], stained[4:, 1])[0, 1] < -0.8


def test_an_uncropped_phantom_shows_coloured_plastic_and_print():
    cropped, whole = small_phantom(), small_phantom(uncropped=True)

    def plastic(pair):
        return (np.ptp(pair.blockface, axis=2) > 80).mean()

    def ink(pair):
        return (pair.section.max(axis=2) < 40).mean()

    assert plastic(cropped) == 0 < 0.1 < plastic(whole) and ink(cropped) < 0.001 < 0.01 < ink(whole)
