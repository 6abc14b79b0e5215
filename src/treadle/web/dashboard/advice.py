"""The engine's advice names commands and flags. On a page it names the controls that do the same.

It is reworded as it is shown, since runs store their errors, and earlier releases have stored some.
"""

import re

_ID = r"((?:job|run)-\d+)"
_TEXT = r'"((?:[^"\\\n]|\\.)*)"'

_REWORDINGS = {
    # importing and exporting
    r"pass --skip-bad-rows": "tick “Skip bad rows”",
    r"pass --clear-missing-references": "tick “Clear missing references”",
    rf"pass --ignore-column {_TEXT}": r"put `\1` under “Ignore columns”",
    r"with --format csv, xlsx or jsonl": "under “Format”",
    r"Export with --format csv or --format jsonl": "Export as CSV or JSON Lines",
    r"To import it, pass --sheet": "To import it, name it under “Sheet”",
    rf"as with --sheet {_TEXT}": r"such as `\1`, under “Sheet”",
    r"its encoding: --encoding cp1252 (.*) --encoding utf-16": r"its encoding under “Encoding”: cp1252 \1 utf-16",
    r"Give --encoding": "Give “Encoding”",
    r", or pass --add-type to have it added": ", and import the file again",
    r"Check --type": "Check that the file is for this type",
    r"pass --date-order dmy, mdy or ymd": "choose a “Date order”",
    r'[Pp]ass (?=--(?:date-order|decimal-mark|list-separator) ")': "Choose ",
    r'--date-order(?= ")': "“Date order”",
    r'--decimal-mark(?= ")': "“Decimal mark”",
    r'--list-separator(?= ")': "“List separator”",
    # controlling jobs
    r"(job-12 and run-345): see `treadle jobs`": r"\1",
    r"`--descendants` takes jobs": "Only a job has descendants to cancel",
    rf"descends from it: `treadle cancel {_ID} --descendants`": r"descends from it, cancel \1 and tick “Also cancel”",
    rf"`treadle cancel {_ID} --descendants` ends all": r"To end all, cancel \1 and tick “Also cancel”",
    r"until `treadle resume --all`": "until you press “Resume all”",
    r"`treadle resume --all`": "“Resume all”",
    rf"`treadle retry {_ID} --result JSON`": "“Settle the call”",
    rf"`treadle retry {_ID} --skip-step`": "“Skip the step”",
    rf"See its undo job with `treadle jobs {_ID}`": r"Its undo job is \1",
    rf"then `treadle retry {_ID}`": "then use “Retry”",
    rf"`treadle retry {_ID}`": r"“Retry” on \1",
    rf"`treadle resume {_ID}`": r"“Resume” on \1",
    r"Resume each by its id": "Resume each under Jobs",
    r"Retry the run with `--result` and data that does": "Replace its data on the run's page",
    r"`--result` settles one call": "A result settles one call",
    r"takes no `--result`\. Retry it without": "takes no result. Use “Retry”",
    r"takes no `--skip-step` or `--result`\. Name its": "has no step to skip or settle. Open its",
    r"takes no `--result`": "takes no result",
    r"Retry it without `--skip-step`": "Use “Retry”",
    r"`retry --skip-step`": "“Skip the step”",
    # making a draft live
    r"empty them with --clear-bad": "choose to empty them",
    r"run `treadle rename` with --keep-text": "choose that under “Make live…”",
    r"To make them, run `treadle deploy --rename`\. ": "",
    r"If each name is to keep its data and work, run `treadle deploy --no-rename`": "Decide that when you deploy them",
    # starting and simulating
    r"(were current\.) Run `treadle deploy` first": r"\1 Deploy them first",
    r"See them with: treadle eval 'search for User'": "See them under Data.",
    r"If that is meant, raise --max-runs, or bring --until forward": "If that is meant, simulate a shorter time",
    r"Add one to the replies file": "Add one under “Replies”",
}
_PATTERNS = [(re.compile(pattern), words) for pattern, words in _REWORDINGS.items()]


def for_pages(message: str) -> str:
    """Returns a message with the dashboard's controls in place of commands and flags."""
    for pattern, words in _PATTERNS:
        message = pattern.sub(words, message)
    return message
