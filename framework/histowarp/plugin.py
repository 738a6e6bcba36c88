"""All that a plugin imports, beside `histowarp.numerics`. Importing it loads nothing heavy."""

from histowarp.files.budget import MemoryBudget
from histowarp.files.nifti import write_nifti
from histowarp.files.tables.finding import find_table
from histowarp.files.tables.table import Rows, Table, column_name
from histowarp.files.tables.writing import TABLE_ENDINGS, new_table
from histowarp.files.text import new_text, open_text, read_text, unpacked_head
from histowarp.interfaces.assessment import Judge, Metric, Objective, Trial
from histowarp.interfaces.backends import (
    FeatureExtractor,
    Optimizer,
    ParametricModel,
    TransformModel,
)
from histowarp.interfaces.component import Component, component, option
from histowarp.interfaces.findings import (
    Depth,
    Doubt,
    Finding,
    FlowReturn,
    GuidedPose,
    Note,
    PartOfWhole,
    PoseLead,
    PoseLimits,
    Relaxed,
)
from histowarp.interfaces.formats import Layout, Reader, Selection, Tile, TileSink, Writer
from histowarp.interfaces.hooks import API_VERSION, hookimpl
from histowarp.interfaces.judgement import Judgement, Stray
from histowarp.interfaces.loading import load_once
from histowarp.interfaces.mark_formats import AnnotationFormat, MarkFormat, PointFormat
from histowarp.interfaces.planes import Fit, PlaneFinder, PlaneLimits, Section, Support
from histowarp.interfaces.side import Appearance, Side
from histowarp.interfaces.stacks import Alignment, Link, StackAligner, StackImage
from histowarp.interfaces.stages import DenseSolver, Flow, Preprocessor, Solver, Stage
from histowarp.interfaces.state import State
from histowarp.values.arrays import Array, Points, box_of
from histowarp.values.errors import InputError, missing_extra
from histowarp.values.frames import Frame
from histowarp.values.grid import Grid, Window, level_grids
from histowarp.values.image import Colours, Image
from histowarp.values.landmarks import Landmarks
from histowarp.values.length import MICROMETRES_PER, Length, parse_length
from histowarp.values.marks import Annotations, ColumnPair, Counting, PointFile
from histowarp.values.place import Place
from histowarp.values.source import (
    RGB,
    ArraySource,
    Channel,
    ImageInfo,
    ImageSource,
    rgb_if_so_named,
    usable_type,
)
from histowarp.values.transform import IDENTITY, Affine, Transform, rotation
from histowarp.values.verdict import Verdict
from histowarp.values.volume import Plane, Volume

__all__ = [
    "API_VERSION",
    "IDENTITY",
    "MICROMETRES_PER",
    "RGB",
    "TABLE_ENDINGS",
    "Affine",
    "Alignment",
    "AnnotationFormat",
    "Annotations",
    "Appearance",
    "Array",
    "ArraySource",
    "Channel",
    "Colours",
    "ColumnPair",
    "Component",
    "Counting",
    "DenseSolver",
    "Depth",
    "Doubt",
    "FeatureExtractor",
    "Finding",
    "Fit",
    "Flow",
    "FlowReturn",
    "Frame",
    "Grid",
    "GuidedPose",
    "Image",
    "ImageInfo",
    "ImageSource",
    "InputError",
    "Judge",
    "Judgement",
    "Landmarks",
    "Layout",
    "Length",
    "Link",
    "MarkFormat",
    "MemoryBudget",
    "Metric",
    "Note",
    "Objective",
    "Optimizer",
    "ParametricModel",
    "PartOfWhole",
    "Place",
    "Plane",
    "PlaneFinder",
    "PlaneLimits",
    "PointFile",
    "PointFormat",
    "Points",
    "PoseLead",
    "PoseLimits",
    "Preprocessor",
    "Reader",
    "Relaxed",
    "Rows",
    "Section",
    "Selection",
    "Side",
    "Solver",
    "StackAligner",
    "StackImage",
    "Stage",
    "State",
    "Stray",
    "Support",
    "Table",
    "Tile",
    "TileSink",
    "Transform",
    "TransformModel",
    "Trial",
    "Verdict",
    "Volume",
    "Window",
    "Writer",
    "box_of",
    "column_name",
    "component",
    "find_table",
    "hookimpl",
    "level_grids",
    "load_once",
    "missing_extra",
    "new_table",
    "new_text",
    "open_text",
    "option",
    "parse_length",
    "read_text",
    "rgb_if_so_named",
    "rotation",
    "unpacked_head",
    "usable_type",
    "write_nifti",
]
