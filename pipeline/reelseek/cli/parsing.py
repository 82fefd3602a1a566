"""Read a command line strictly: no option may be abbreviated, repeated or without effect."""

from argparse import Action, ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any, NoReturn

from reelseek.errors import UsageError

GIVEN = "options given to "
WITHOUT_INDEX = ("compare", "ground", "select", "check-grounder", "evaluate grounding")


class _Store(Action):
    """Stores a value, and lists its option as given. Each parser has its own list, which no other overwrites."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None) -> None:
        setattr(namespace, self.dest, value)
        if option:
            vars(namespace).setdefault(GIVEN + parser.prog, []).append(option)


class StrictParser(ArgumentParser):
    """Raises UsageError for a wrong command line. The parsers of its commands are of this class too."""

    def __init__(self, prog: str, **options: Any) -> None:
        super().__init__(prog, allow_abbrev=False, **options)
        self.register("action", None, _Store)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        arguments = super().parse_args(args, namespace)
        lists = [name for name in vars(arguments) if name.startswith(GIVEN)]
        given = Counter(option for name in lists for option in vars(arguments).pop(name))
        for option, count in given.items():
            if count > 1:
                raise UsageError(f"{option} was given {count} times, and may be given only once")
        given.update(f"--{name.replace('_', '-')}" for name, value in vars(arguments).items() if value is True)
        if subject := vars(arguments).pop("subject", None):
            arguments.command += f" {subject}"
        for option, circumstance in _without_effect(arguments.command, set(given)):
            if option in given:
                raise UsageError(f"{option} has no effect {circumstance}")
        return arguments


def _without_effect(command: str, given: set[str]) -> Iterator[tuple[str, str]]:
    """Give each option that would do nothing beside those that were given, and when that is so."""
    if command in WITHOUT_INDEX:
        yield "--index", f"on `{command}`"
    for check in given & {"--dry-run", "--check-only"}:
        yield "--ray", f"with {check}, which runs on this machine"
    if not given & {"--model", "--fps", "--method"}:
        yield "--drop-unreadable", "without a new --model, --fps or --method"
    if "--propagate" in given:
        yield "--exact", "with --propagate, which takes no shortcut"
    if "--undo" in given:
        yield "--purge", "with --undo"
    if command == "ground" and "--evaluate" not in given:
        yield "--metric-protocol", "without --evaluate"
    if command == "select" and not given & {"--precision", "--best-f1"}:
        for option in ("--holdout", "--seed", "--metric-protocol"):
            yield option, "without --precision or --best-f1, which choose a threshold from labels"
