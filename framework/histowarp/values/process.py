"""Settings for a process that is histowarp's own: the command line, or a local worker.

Nothing that a Python program imports or calls may use them, since that process is the program's.
"""

import gc
import logging


def claim_process() -> None:
    # Imports make some 300,000 objects, and none is worth collecting.
    gc.set_threshold(500_000)
    # tifffile logs what it dislikes in a file; what matters of that comes back as an error.
    logging.getLogger("tifffile").addHandler(logging.NullHandler())
    # glibc raises its mmap and trim thresholds to the largest block, below 32 MB, that was freed.
    # After this one, it reuses arrays' memory, and stages are spared the faults of fresh pages.
    bytes(31 * 2**20)
