"""What stages tell later stages and the judge. A state holds the latest of each type."""

import attrs

from histowarp import numerics
from histowarp.values.transform import Affine


@attrs.frozen(eq=False)
class Finding:
    """Base of all findings. Subclass it for those that your own stages pass to each other."""


@attrs.frozen(eq=False)
class GuidedPose(Finding):
    """The user's guide points or `--start` gave the pose, so no stage need search for it."""


@attrs.frozen(eq=False)
class PoseLead(Finding):
    """A search over all poses found `pose`, which maps the fixed world to the moving one.

    `lead` is its margin over its rivals, in units of what chance gives. `pieces` does not build on
    a weak one. No judge reads it.
    """

    pose: Affine
    lead: float


@attrs.frozen(eq=False)
class PoseLimits(Finding):
    """What the user allows of any pose: `mirror`ing, and a `rotation` of so many degrees."""

    mirror: bool = True
    rotation: float = 180.0


@attrs.frozen(eq=False)
class PartOfWhole(Finding):
    """This state is one piece, with this `share` of the tissue. `State.split` reports it."""

    share: float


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

    Whichever judge is used, the verdict is then `doubtful` at best, and gives the reason. If it is
    about a region, `where` is that region's mask in the fixed world. The uncertainty there is then
    as wide as the piece.
    """

    reason: str
    where: "numerics.Scan | None" = None
