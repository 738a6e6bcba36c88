"""The errors that histowarp raises on purpose. Each message names its cause in a sentence."""


class HistowarpError(Exception):
    """Base of every error that is shown to users without a traceback."""


class InputError(HistowarpError, ValueError):
    """A file, array or option cannot be used."""


class SpecError(InputError):
    """A pipeline spec has faults; all of them are listed."""

    def __str__(self) -> str:
        if len(self.args) == 1:
            return str(self.args[0])
        return "\n  ".join([f"the pipeline has {len(self.args)} faults:", *self.args])


class PluginError(HistowarpError):
    """A component broke its contract."""


def missing_extra(what: str, extra: str) -> InputError:
    """Return the error that says how to install one of histowarp's extras."""
    return InputError(
        f"{what} needs histowarp's extra `{extra}`: install histowarp again as you did before, "
        f'with [{extra}] added, as in pip install ".[{extra}]"'
    )
