"""Which options of a start go together. The compiler checks a `schedule` step, and `StartRequest` the rest."""

from collections.abc import Container, Iterator

from treadle.errors import BadValue

OPTIONS = ("at", "after", "key", "for_each", "batch", "interval")


class OptionConflict(BadValue):
    """An option that does not go with the others. Its message names options as the app file does."""

    def __init__(self, option: str, template: str) -> None:
        self.option, self._template = option, template
        super().__init__(self.message())

    def message(self, **names: str) -> str:
        """Returns the message with a caller's own names for options, such as its flags."""
        return self._template.format_map({option: f"`{option}`" for option in OPTIONS} | names)


def find_conflicts(given: Container[str]) -> Iterator[OptionConflict]:
    """Yields what is wrong with giving these options together."""
    if "at" in given and "after" in given:
        yield OptionConflict("after", "{at} and {after} both say when the run is due. Remove one.")
    if "key" in given and "for_each" in given:
        yield OptionConflict(
            "key", "A {key} names one run, so it cannot go with {for_each}. Use `once_per` on the workflow."
        )
    for option in ("batch", "interval"):
        if option in given and "for_each" not in given:
            yield OptionConflict(option, "{" + option + "} is for runs on a list. Add {for_each}, or remove it.")
