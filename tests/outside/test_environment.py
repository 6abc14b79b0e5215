import json
import subprocess
import sys
from base64 import b64encode
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.errors import TreadleError
from treadle.outside import Environment, MissingSetting, Scrubber

SECRET = 'sk/live "é"+9'


def test_the_real_environment_wins_over_the_file(tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfA=file\r\nexport B = "x${A} y"\r\n# note\r\nBARE\r\nC=file\r\n')
    assert dict(Environment(tmp_path, {"C": "real"})) == {"A": "file", "B": "x${A} y", "C": "real"}


def test_a_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / ".env").write_text("A=1", encoding="utf-16")
    with pytest.raises(TreadleError, match=r"\.env is not UTF-8"):
        Environment(tmp_path, {})


@pytest.mark.parametrize("environ", [{}, {"KEY": ""}])
def test_an_unset_secret_is_named_with_its_fix(tmp_path, environ):
    with pytest.raises(MissingSetting, match=r"`KEY=\.\.\.` to the app's \.env"):
        Environment(tmp_path, environ).secret("KEY")


@pytest.mark.parametrize(
    "form",
    [SECRET, quote(SECRET, safe=""), quote_plus(SECRET), json.dumps(SECRET)[1:-1], b64encode(SECRET.encode()).decode()],
)
def test_every_form_of_a_secret_is_hidden(tmp_path, form):
    scrubber = Environment(tmp_path, {"KEY": SECRET, "OTHER": "visible"}).scrubber(["KEY", "UNSET"])
    assert scrubber.text(f"a {form} visible") == "a [env KEY] visible"


@given(st.binary(max_size=9), st.binary(max_size=9))
def test_a_secret_is_found_anywhere_in_base64(before, after):
    assert "[KEY]" in Scrubber({SECRET: "[KEY]"}).text(b64encode(before + SECRET.encode() + after).decode())


def test_values_are_scrubbed_all_the_way_down():
    value = {"a": ("x secret", [1.0, None, {"secret": True}])}
    assert Scrubber({"secret": "*"}).value(value) == {"a": ("x *", [1.0, None, {"*": True}])}


def test_the_longer_secret_goes_first_and_labels_stay_whole():
    scrubber = Scrubber({"SECRET": "[env SECRET]", "SECRET-tail": "[env LONG]"})
    assert scrubber.text(scrubber.text("SECRET-tail SECRET")) == "[env LONG] [env SECRET]"


def test_short_values_are_left_alone(tmp_path):
    scrubber = Environment(tmp_path, {"REGION": "eu"}).scrubber(["REGION"])
    assert not scrubber
    assert scrubber.text("queue") == "queue"


def test_the_mail_password_is_always_hidden(tmp_path):
    scrubber = Environment(tmp_path, {"TREADLE_SMTP_URL": "smtp://me:p%40ssword@mail.example.com"}).scrubber([])
    assert scrubber.text("p@ssword p%40ssword") == "[env TREADLE_SMTP_URL] [env TREADLE_SMTP_URL]"


def test_slow_libraries_are_not_loaded_until_they_are_needed():
    code = "import sys, treadle.outside; print({'httpx', 'httpcore', 'smtplib', 'ssl', 'dotenv'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
