"""What stages tell later stages and the judge. A state holds the latest of each type."""

import attrs

from histowarp import numerics
from histowarp.values.transform import Affine


@attrs.frozen(eq=False)
class Finding:
    """Base of all findings. Subclass it for those that your own stages pass to each other."""


@attrs.frozen(eq=False)
class GuidedPose(Finding):
    """The user's guide points or `--start` gave the pose, so no stage need search for it.

    `locate` gives it too, with the `lead` of its own search, as in a `PoseLead`.
    """

    lead: float = 1.0


@attrs.frozen(eq=False)
class PoseLead(Finding):
    """A search over all poses found `pose`, which matches `lead` times better than any other.

    `pose` maps the fixed world to the moving one. The built-in judge believes `lead` only while
    the transform stays near `pose`. Otherwise, or if no stage gave one, it searches for itself.
    """

    pose: Affine
    lead: float


@attrs.frozen(eq=False)
class PoseLimits(Finding):
    """What the user allows of any pose: `mirror`ing, and a `rotation` of so many degrees."""

    mirror: bool = True
    rotation: float = 180.0


@attrs.frozen(eq=False)
class FlowReturn(Finding):
    """This `share` of the tissue came back to its start, in the first flow solved both ways."""

    share: float


@attrs.frozen(eq=False)
class PartOfWhole(Finding):
    """This state is one piece, with this `share` of the tissue. `State.split` reports it."""

    share: float


@attrs.frozen(eq=False)
class Relaxed(Finding):
    """A map of how far each place was moved back for lack of evidence, in the fixed world.

    The built-in judge widens the uncertainty there.
    """

    removed: "numerics.Scan"


@attrs.frozen(eq=False)
class Depth(Finding):
    """The images were matched down to this `pixel` of the fixed world, and for a `reason` no finer.

    `uncertainty` is as in a `Judgement`, from the stage's own finer view. The built-in judge takes
    it wherever it is the smaller, and the core adds the depth to the verdict's reasons.
    """

    pixel: float
    reason: str
    uncertainty: "numerics.Scan | None" = None


@attrs.frozen
class Note:
    """Something that users should know, such as the channel that was chosen.

    It is added to the verdict's reasons, and changes nothing else.
    """

    text: str


@attrs.frozen
class Doubt:
    """A `reason`, in words for users, why the result may be wrong although it matches.

    Whichever judge is used, the verdict is then `doubtful` at best, and gives the reason.
    """

    reason: str
