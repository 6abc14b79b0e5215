"""The login and the query of a URL are hidden in Python's errors, whether or not the app reads `env`."""

import logging

import pytest

from treadle import App, Retry, Run
from treadle.outside import Scrubber, scrub_urls
from treadle.testing import Sandbox

URL = "https://ada:made-up-password@example.com/report?key=made-up-key"
SHOWN = "https://[hidden]@example.com/report?[hidden]"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f"403 for url '{URL}'.", f"403 for url '{SHOWN}'."),
        ("Failed with url: /a?key=k (Caused by X)", "Failed with url: /a?[hidden] (Caused by X)"),
        ("'/a?q=two words&key=k' (found ' ')", "'/a?[hidden]' (found ' ')"),
        ("http://h/?name=o'brien&key=k and http://h?k", "http://h/?[hidden] and http://h?[hidden]"),
        ("postgresql://ada:p@ss@db/app", "postgresql://[hidden]@db/app"),
        ("postgresql://ada:p/s?s@db/app", "postgresql://[hidden]@db/app"),
        ("redis://:pass@cache:6379/0", "redis://[hidden]@cache:6379/0"),
        ('{"a":"why?","url":"https://token@h/?k=1"}', '{"a":"why?","url":"https://[hidden]@h/?[hidden]"}'),
    ],
)
def test_a_login_and_a_query_are_hidden_once(text, shown):
    assert scrub_urls(text) == scrub_urls(shown) == shown


@pytest.mark.parametrize(
    "text", ["Is it https://example.com/a?", "http://h:8080/users/ada@example.com", "yes/no?maybe", "ada@example.com"]
)
def test_other_text_is_left_alone(text):
    assert scrub_urls(text) == text


def test_a_secret_that_is_a_url_is_still_hidden_whole():
    assert Scrubber({URL: "[env HOOK]"}).text(scrub_urls(f"No reply from {URL}")) == "No reply from [env HOOK]"


@pytest.mark.parametrize("name", ["fetch", "later", "write"])
def test_history_hides_them_in_what_a_function_raised(tmp_path, name):
    app = App(tmp_path)

    @app.call
    def fetch() -> None:
        raise ValueError("It broke.") from OSError(URL)

    @app.call
    def later() -> None:
        raise Retry(URL)

    @app.transaction
    def write(run: Run) -> None:
        raise ValueError(URL)

    with Sandbox(app) as box:
        app.schedule({"fetch": fetch, "later": later, "write": write}[name].given())
        box.advance("0s")
        history = str(app.engine.run("run-1").to_json())
    assert SHOWN in history and "made-up" not in history


def test_a_traceback_in_the_log_hides_them_and_secrets(caplog):
    scrubber = Scrubber({"made-up-token": "[env TOKEN]"})
    logging.getLogger("treadle").error("A fault", exc_info=ValueError(f"{URL} refused made-up-token"))
    assert scrubber and f"{SHOWN} refused [env TOKEN]" in caplog.text
