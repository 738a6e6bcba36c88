from pathlib import Path

from histowarp.plugin import Component, hookimpl
from histowarp_example.borders import BorderDistance
from histowarp_example.census import Census
from histowarp_example.chain import Chain
from histowarp_example.correlation import Correlation
from histowarp_example.dis import DisFlow
from histowarp_example.elastix import ElastixBSpline
from histowarp_example.keypoints import KeypointPose
from histowarp_example.ridges import Ridges
from histowarp_example.stained import Stained


@hookimpl
def histowarp_api_version() -> int:
    return 2


@hookimpl
def histowarp_components() -> list[type[Component]]:
    solvers = [DisFlow, ElastixBSpline, KeypointPose, Chain]
    return [*solvers, Stained, Ridges, Census, Correlation, BorderDistance]


@hookimpl
def histowarp_presets() -> list[Path]:
    return [Path(__file__).parent / "with-dis.toml"]
