"""`manage.py treadle COMMAND`."""

import sys
from argparse import REMAINDER, ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from treadle import cli
from treadle.cli.launcher import Launcher

MANAGE = Launcher("treadle.django:app", ("python", "manage.py", "treadle"))


class Command(BaseCommand):
    help = "Runs a command of Treadle's on this project, such as `work` or `status`."
    requires_system_checks = ()  # a broken project must not stand between a person and stopping a job

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def run_from_argv(self, argv: list[str]) -> None:
        """Leaves all options to Treadle, other than the two that Django has applied already."""
        parser = ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--settings")
        parser.add_argument("--pythonpath")
        sys.exit(cli.main(parser.parse_known_args(argv[2:])[1], by=MANAGE))

    def handle(self, *words: str, **options: Any) -> None:
        """Is for `call_command`."""
        if code := cli.main(words, by=MANAGE):
            raise CommandError(f"`treadle {' '.join(words[:1])}` ended with the exit code {code}.", returncode=code)
