"""Small images as other programs write them."""

import numpy as np
import pydicom
import tifffile
import zarr
from support import texture

COLOUR = (np.dstack([texture((128, 192), n) for n in range(3)]) * 255).astype("u1")
DEEP = COLOUR.astype("u2") * 200
OME = '<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{}">{}</OME>'


def description(own, places):
    body = "".join(f'<Channel ID="Channel:{c}" Name="M{c}" SamplesPerPixel="1"/>' for c in range(3))
    body += "".join(
        f'<TiffData FirstC="{c}" IFD="{page}" PlaneCount="1">'
        f'<UUID FileName="{name}.ome.tif">urn:uuid:{name}</UUID></TiffData>'
        for c, (name, page) in enumerate(places)
    )
    sizes = (
        'SizeX="192" SizeY="128" SizeC="3" SizeZ="1" SizeT="1" PhysicalSizeX="2" PhysicalSizeY="2"'
    )
    pixels = f'<Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint16" {sizes}>{body}</Pixels>'
    return OME.format(own, f'<Image ID="Image:0">{pixels}</Image>')


def write_set(folder):
    for c in range(3):
        with tifffile.TiffWriter(folder / f"c{c}.ome.tif", ome=False) as file:
            text = description(f"c{c}", [(f"c{n}", 0) for n in range(3)])
            file.write(DEEP[..., c], description=text, metadata=None, tile=(64, 64), subifds=1)
            file.write(DEEP[::2, ::2, c], metadata=None, tile=(64, 64), subfiletype=1)


def write_zarr(path, pixels, shift=0.0):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    datasets = []
    for n in range(2):
        level = np.moveaxis(pixels[:: n + 1, :: n + 1], 2, 0)
        group.create_array(str(n), data=level, compressors=None)
        steps = [
            {"type": "scale", "scale": [1, 2 * (n + 1), 2 * (n + 1)]},
            {"type": "translation", "translation": [0, 50, 50 + n * shift]},
        ]
        datasets.append({"path": str(n), "coordinateTransformations": steps})
    axes = [{"name": "c", "type": "channel"}, *({"name": a, "type": "space"} for a in "yx")]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    group.attrs["omero"] = {"channels": [{"label": n} for n in range(pixels.shape[2])]}
    return group


def write_dicom_level(path, rgb):
    """Write one level of a whole slide, in one frame."""
    level = pydicom.Dataset()
    level.file_meta = pydicom.dataset.FileMetaDataset()
    level.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    level.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    level.SeriesInstanceUID, level.SOPInstanceUID = "1.2.4", f"1.2.3.{len(rgb)}"
    level.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    level.DimensionOrganizationType, level.TotalPixelMatrixFocalPlanes = "TILED_FULL", 1
    level.TotalPixelMatrixRows, level.TotalPixelMatrixColumns = rgb.shape[:2]
    level.set_pixel_data(np.ascontiguousarray(rgb), "RGB", 8, generate_instance_uid=False)
    level.NumberOfFrames = 1
    level.save_as(path, enforce_file_format=True)
