"""What stages tell later stages and the judge. A state holds the latest of each type."""

import attrs

from histowarp.values.transform import Affine


@attrs.frozen(eq=False)
class Finding:
    """Base of all findings. Subclass it for those that your own stages pass to each other."""


@attrs.frozen(eq=False)
class GuidedPose(Finding):
    """The user's guide points gave the pose, so no stage need search for it."""


@attrs.frozen(eq=False)
class PoseLead(Finding):
    """A search over all poses found `pose`, which matches `lead` times better than any other.

    `pose` maps the fixed world to the moving one. The built-in judge believes `lead` only while
    the transform stays near `pose`. Otherwise, or if no stage gave one, it searches for itself.
    """

    pose: Affine
    lead: float


@attrs.frozen(eq=False)
class FlowReturn(Finding):
    """This `share` of the tissue came back to its start, in the first flow solved both ways."""

    share: float


@attrs.frozen
class Doubt:
    """A `reason`, in words for users, why the result may be wrong although it matches.

    Whichever judge is used, the verdict is then `doubtful` at best, and gives the reason.
    """

    reason: str
