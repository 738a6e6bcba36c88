"""What users may give for a file."""

from os import PathLike
from typing import TypeAlias

FilePath: TypeAlias = str | PathLike[str]
