import numpy as np
import pytest
from support import result_with, texture, whole, write_channels

from histowarp import InputError, merge, open_image
from histowarp.plugin import IDENTITY, Grid

GRID = Grid((300, 300), unit="um")
# None of them is the standard colour.
H, E, DAB, GREEN = (0.57, 0.74, 0.35), (0.2, 0.87, 0.45), (0.35, 0.56, 0.75), (0.9, 0.2, 0.39)


def slide(folder, *colours):
    """Return a run of a slide whose stains are mixed in most places, and their amounts."""
    amounts = np.zeros((*GRID.shape, len(colours)))
    for n in range(len(colours)):
        amounts[50:250, 50:250, n] = np.clip(texture((200, 200), n, 5) * 2.5 - 1.1, 0, 0.7)
    for n in range(len(colours)):
        amounts[50:250, 50 + 20 * n : 70 + 20 * n] = 0.5 * np.eye(len(colours))[n]
    pixels = np.rint(240 * 10 ** -(amounts @ np.array(colours))).astype("u1")
    file = write_channels(folder / "slide.ome.tif", pixels)
    return result_with(IDENTITY, GRID, GRID, file, file), amounts


@pytest.mark.parametrize(
    ("colours", "channels", "said"),
    [
        ((H, E), [0, 1], "no DAB"),
        ((H, DAB), [0, 2], "no eosin"),
        ((H,), [0], "standard colour"),
        ((H, E, DAB), [0, 1, 2], "DAB=0.35"),
    ],
    ids=["h-and-e", "immunostain", "negative", "all-three"],
)
def test_a_slides_own_stains_are_found_and_named(tmp_path, caplog, colours, channels, said):
    run, amounts = slide(tmp_path, *colours)
    with caplog.at_level("INFO", "histowarp"):
        merge(run, tmp_path / "a.ome.tif", stains=True)
    found, expected = open_image(tmp_path / "a.ome.tif"), np.zeros((*GRID.shape, 3))
    expected[..., channels] = amounts
    assert found.info.channels[5].name == "slide 2 DAB" and said in caplog.text
    assert np.abs(whole(found)[..., 3:] - expected).max() < 0.06


def test_the_users_colours_replace_the_estimate(tmp_path, cli):
    run, amounts = slide(tmp_path, GREEN, E)
    run.save(tmp_path / "run", report=False)
    seen = bytes(np.rint(255 * 10 ** -np.array(E)).astype("u1")).hex()
    given = [
        "--stain-colour",
        "run:green=0.9,0.2,0.39",
        "--stain-colour",
        f"run:red=#{seen}",
    ]
    cli("merge", tmp_path / "run", "-o", tmp_path / "a.ome.tif", *given)
    found = open_image(tmp_path / "a.ome.tif")
    assert [c.name for c in found.info.channels][2:] == [
        "slide DAB",
        "run green",
        "run red",
    ]
    assert np.abs(whole(found)[..., 3:] - amounts).max() < 0.03


@pytest.mark.parametrize(
    ("colours", "message"),
    [
        ({"DAB": DAB}, "two or three"),
        ({"a": H, "b": (139, 90, 43)}, "optical densities"),
        ({"a": H, "b": H}, "too alike"),
        ({"a": H, "b": "#ffffff"}, "glass"),
        ({"other:a": H, "other:b": E}, "no slide is called"),
    ],
)
def test_colours_that_cannot_be_used_are_refused(tmp_path, colours, message):
    with pytest.raises(InputError, match=message):
        merge(slide(tmp_path, H)[0], tmp_path / "a.ome.tif", stain_colours=colours)
