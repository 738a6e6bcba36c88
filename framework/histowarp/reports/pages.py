"""What every page shares: templates that escape all text, and pictures embedded as data."""

import base64
import io
from functools import cache
from typing import TYPE_CHECKING, Any

from PIL import Image

from histowarp.values.arrays import Array
from histowarp.values.figures import figure

if TYPE_CHECKING:
    import jinja2


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


def embedded(picture: Array | Image.Image, *, sharp_colours: bool = False) -> str:
    """Return a data address: PNG for a picture with transparency, otherwise JPEG."""
    image = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    kind = "png" if image.mode == "RGBA" else "jpeg"
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=80, subsampling=0 if sharp_colours else 2, compress_level=3)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


@cache
def _environment() -> "jinja2.Environment":
    import jinja2  # Here, since a run without a report should not wait for it.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    return environment
