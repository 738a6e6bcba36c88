"""The paper's own objective, Eq. 3: SIFTFlow's energy, for a flow that is held fixed.

It is here to repeat the paper's study. Unlike the other objectives, it measures no error.
"""

from histowarp.plugin import DenseSolver, InputError, Objective, Trial, component, option


@component("energy")
class Energy(Objective):
    """The dense solvers' energy with their flows held, in the alternation of the paper's Fig. 2.

    It only falls as α and η fall, so it ends wherever `rounds` and `step` leave it.
    """

    rounds: int = option(3, "How often the flows are solved again.", minimum=1, maximum=100)
    step: float = option(
        0.04, "The share of its range that an option may move in a round.", minimum=0.001, maximum=1
    )

    @property
    def alternation(self) -> tuple[int, float]:
        return self.rounds, self.step

    def score(self, trial: Trial) -> float:
        state, done, energies = trial.start, 0, []
        for index, (held, tried) in enumerate(zip(trial.held, trial.stages, strict=True)):
            if isinstance(held, DenseSolver) and isinstance(tried, DenseSolver):
                state = trial.run(trial.held[done:index], state)
                done = index
                pairs = (piece.images() for piece in state.pieces or [state])
                energies.append(sum(tried.energy(*images, held.flow(*images)) for images in pairs))
        if not energies:
            raise InputError("the objective `energy` needs a dense solver among the tuned stages")
        return sum(energies)
