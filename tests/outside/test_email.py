import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from email import message_from_bytes, policy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.smtp import MailServer
from support.web import HANG_UP, PATIENCE, certificate, closed_port

from treadle.errors import RunFailure
from treadle.outside import Ending, smtp, smtp_pool
from treadle.outside.message import Mailbox, Message

LOGIN = ("me@example.com", "p@ss/wörd:1")
ENCODED_LOGIN = "me%40example.com:p%40ss%2Fw%C3%B6rd%3A1"


@pytest.fixture(autouse=True)
def sender(step):
    step.top = "settings: {email: {from: Shop <shop@example.com>, server: outbox, alerts: ops@example.com}}"


@pytest.fixture
def server(step):
    with MailServer() as server:
        step.environ["TREADLE_SMTP_URL"] = server.url
        yield server


def outbox(step):
    return {path.name: path.read_text(encoding="utf-8") for path in (step.folder / ".treadle" / "outbox").iterdir()}


def test_an_email_reaches_everyone_and_hides_bcc(step, server):
    outcome = step.email(
        {"copies": ("c@example.com", None, "ada@example.com")},
        to='"Lovelace, Ada" <ada@example.com>; Jürgen Groß <j@Bücher.example>',
        cc="${copies}",
        bcc="hidden@example.com",
        reply_to="help@example.com",
        subject="Grüße 🎉",
        body="Schön\n.\nFrom here",
    )
    [mail] = server.mails
    message = mail.message
    assert (outcome.ending, outcome.workload) == (Ending.ANSWERED, 0)
    assert mail.sender == "shop@example.com"
    assert mail.recipients == ["ada@example.com", "j@xn--bcher-kva.example", "c@example.com", "hidden@example.com"]
    assert mail.raw.isascii()
    assert b"hidden" not in mail.raw
    assert [address.display_name for address in message["To"].addresses] == ["Lovelace, Ada", "Jürgen Groß"]
    assert (message["Subject"], message["Reply-To"]) == ("Grüße 🎉", "help@example.com")
    assert message["Message-ID"] == "<run7-1@example.com>"
    assert message.get_content().splitlines() == ["Schön", ".", "From here"]


def test_inserted_text_stays_text(step, server):
    text = '<b>"x"</b>\r\nBcc: eve@example.com'
    step.email({"text": text}, subject="${text}", html="<p>${text}</p>")
    message = server.mails[0].message
    assert message["Subject"] == '<b>"x"</b> Bcc: eve@example.com'
    assert "Bcc" not in message
    assert message.get_body(["html"]).get_content().startswith("<p>&lt;b&gt;&quot;x&quot;&lt;/b&gt;")
    assert message.get_body(["plain"]).get_content().strip() == "Hello"


words = st.lists(
    st.sampled_from(["a", "é", "🎉", '"', "\\", ",", "<x@y>", "=?utf-8?q?=0ABcc:?=", "w" * 90]), min_size=1
)


@given(words.map(" ".join), st.booleans())
def test_any_subject_arrives_as_written_and_no_name_adds_an_address(text, to_keep):
    ada = Mailbox("", text[:20].strip(), "ada@example.com")
    raw = Message("k", datetime(2027, 1, 1, tzinfo=UTC), ada, (ada,), text, "").as_bytes(to_keep=to_keep)
    message = message_from_bytes(raw, policy=policy.default)
    assert message["Subject"] == text
    assert [address.addr_spec for address in message["To"].addresses] == ["ada@example.com"]
    assert "Bcc" not in message
    assert max(map(len, raw.splitlines())) <= 998


@pytest.mark.parametrize(
    "to",
    [
        "ada",
        "ada@",
        "@example.com",
        "a b@example.com",
        "a@example.com b@example.com",
        "a@example..com",
        "Ada <ada@example.com",
        "a@example.com\r\nRCPT TO:<b@example.com> x",
        "a\x00@example.com",
        "x" * 600 + "@example.com",
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_address_fails_the_step(step, to):
    with pytest.raises(RunFailure, match=r"`to` holds .* not an email address"):
        step.email({"to": to}, to="${to}")


def test_an_email_needs_a_recipient_and_has_a_limit(step):
    many = tuple(f"user{n}@example.com" for n in range(100))
    assert step.email({"to": many}, to="${to}").ending is Ending.ANSWERED
    with pytest.raises(RunFailure, match="at most 100 recipients"):
        step.email({"to": many}, to="${to}", bcc="more@example.com")
    with pytest.raises(RunFailure, match="no recipient"):
        step.email({"to": None}, to="${to}")


@pytest.mark.parametrize("offered", [True, False])
def test_a_mailbox_that_is_not_ascii_needs_the_servers_help(step, offered):
    with MailServer(enable_SMTPUTF8=offered) as server:
        step.environ["TREADLE_SMTP_URL"] = server.url
        assert step.email(to="jürgen@example.com").ending is (Ending.ANSWERED if offered else Ending.REFUSED)
        assert [mail.recipients for mail in server.mails] == [["jürgen@example.com"]] * offered


@pytest.mark.parametrize(
    ("answer", "ending"), [("451 Later", Ending.NOT_DONE), ("554 Spam", Ending.REFUSED), (HANG_UP, Ending.IN_DOUBT)]
)
def test_each_answer_has_its_ending(step, server, answer, ending):
    server.script(answer)
    assert step.email().ending is ending


def test_silence_after_the_message_is_in_doubt(step, server, monkeypatch):
    monkeypatch.setattr(smtp, "TIMEOUT", 1.0)
    server.block()
    assert step.email().ending is Ending.IN_DOUBT


@pytest.mark.parametrize(("answer", "ending"), [("450 Busy", Ending.NOT_DONE), ("550 Unknown", Ending.REFUSED)])
def test_one_refused_recipient_stops_the_email_for_all(step, server, answer, ending):
    server.refuse["b@example.com"] = answer
    outcome = step.email(to="a@example.com, b@example.com")
    assert (outcome.ending, server.mails) == (ending, [])
    assert f"{answer}, for b@example.com" in outcome.reason


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        ("550 5.4.5 Try tomorrow", Ending.OVER_QUOTA),
        ("554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", Ending.OVER_QUOTA),
        ("454 Throttling failure: Daily message quota exceeded", Ending.OVER_QUOTA),
        ("550 Domain example.com has exceeded the max emails per hour", Ending.OVER_QUOTA),
        ("550 5.7.1 Daily SMTP relay sending limit exceeded for this customer.", Ending.OVER_QUOTA),
        ("550 5.1.90 Your message can't be sent", Ending.OVER_QUOTA),
        ("550 5.7.236 Your message can't be sent", Ending.OVER_QUOTA),
        ("550 5.2.2 Submission quota exceeded", Ending.OVER_QUOTA),
        ("451 Authentication failed: Maximum credits exceeded", Ending.OVER_QUOTA),
        ("450 Your account reached its email quota limit. #MS42204", Ending.OVER_QUOTA),
        ("552 Message would take you over your relay quota of 500", Ending.OVER_QUOTA),
        ("550 5.2.121 Recipient's per hour message receive limit from specific sender exceeded", Ending.REFUSED),
        ("552 5.2.2 The recipient's mailbox is over quota", Ending.REFUSED),
        ("550 5.1.1 <SubmissionQuotaExceeded@example.com>: no such user", Ending.REFUSED),
        ("552 5.3.4 Message size limit exceeded", Ending.REFUSED),
        ("550 5.7.1 Client 5.4.5.6 is blocked", Ending.REFUSED),
    ],
)
def test_the_senders_quota_is_no_refusal_and_spares_the_server_the_next_email(step, server, answer, ending):
    server.script(answer)
    assert [step.email().ending, step.email().ending] == [ending] * 2
    assert len(server.mails) == (1 if ending is Ending.OVER_QUOTA else 2)


@pytest.mark.parametrize(("query", "connections"), [("", 3), ("?connections=5", 5)])
def test_emails_share_a_few_connections(step, server, monkeypatch, query, connections):
    monkeypatch.setattr(smtp_pool, "IDLE", 600)
    step.environ["TREADLE_SMTP_URL"] += query
    calls = [step.prepare("email", to="ada@example.com")] * 12
    server.block()
    with ThreadPoolExecutor(len(calls)) as threads:
        outcomes = [threads.submit(call) for call in calls]
        server.wait_for(connections)
        server.release()
    assert {outcome.result().ending for outcome in outcomes} == {Ending.ANSWERED}
    assert (len(server.mails), server.connections) == (12, connections)


def test_an_email_that_gets_no_connection_is_not_sent(step, server, monkeypatch):
    monkeypatch.setattr(smtp_pool, "LONGEST_WAIT", 0)
    step.environ["TREADLE_SMTP_URL"] += "?connections=1"
    call = step.prepare("email", to="ada@example.com")
    server.block()
    with ThreadPoolExecutor() as threads:
        threads.submit(call)
        server.wait_for(1)
        second = call()
        server.release()
    assert (second.ending, len(server.mails)) == (Ending.NOT_SENT, 1)


def test_a_connection_that_the_server_has_ended_costs_no_attempt(step, server, monkeypatch):
    monkeypatch.setattr(smtp_pool, "IDLE", 600)
    server.most_per_connection = 2
    endings = [step.email().ending for _ in range(3)]
    server.hang_up()
    assert [*endings, step.email().ending] == [Ending.ANSWERED] * 4
    assert (len(server.mails), server.connections) == (4, 3)


def test_an_unused_connection_is_closed(step, server, monkeypatch):
    left, leave = threading.Event(), smtp.leave
    monkeypatch.setattr(smtp, "leave", lambda connection: (leave(connection), left.set()))
    monkeypatch.setattr(smtp_pool, "IDLE", 0)
    step.email()
    assert left.wait(PATIENCE)
    assert (step.email().ending, server.connections) == (Ending.ANSWERED, 2)


def test_no_connection_did_nothing(step):
    with closed_port() as port:
        step.environ["TREADLE_SMTP_URL"] = f"smtp://127.0.0.1:{port}"
        assert step.email().ending is Ending.NOT_DONE


@pytest.mark.parametrize("smtps", [False, True])
def test_a_relay_on_loopback_may_have_its_own_certificate(step, tmp_path, smtps):
    with MailServer(tls=certificate(tmp_path / "ca.pem"), smtps=smtps) as server:
        step.environ["TREADLE_SMTP_URL"] = server.url
        assert step.email().ending is Ending.ANSWERED
        assert server.mails[0].secure


@pytest.mark.parametrize("smtps", [False, True])
def test_tls_and_login_with_another_machine(step, tmp_path, smtps, monkeypatch):
    monkeypatch.setattr(smtp, "is_loopback", lambda address: False)
    with MailServer(tls=certificate(tmp_path / "ca.pem"), smtps=smtps, login=LOGIN) as server:
        step.environ["TREADLE_SMTP_URL"] = server.url.replace("//", f"//{ENCODED_LOGIN}@")
        untrusted = step.email()
        assert (untrusted.ending, server.logins) == (Ending.NOT_SET_UP, [])
        assert "SSL_CERT_FILE" in untrusted.reason
        step.restart()
        step.environ["SSL_CERT_FILE"] = str(tmp_path / "ca.pem")
        assert step.email().ending is Ending.ANSWERED
        assert server.mails[0].secure


@pytest.mark.parametrize("without", [[], ["PLAIN"]])
@pytest.mark.parametrize(
    ("login", "ending"), [("me:right@", Ending.ANSWERED), ("me:wrong@", Ending.NOT_SET_UP), ("", Ending.NOT_SET_UP)]
)
def test_a_bad_login_needs_a_person(step, login, ending, without):
    with MailServer(login=("me", "right"), auth_exclude_mechanism=without) as server:
        step.environ["TREADLE_SMTP_URL"] = server.url.replace("//", f"//{login}")
        assert step.email().ending is ending


def test_a_password_never_leaves_the_machine_in_the_clear(step, server, monkeypatch):
    monkeypatch.setattr(smtp, "is_loopback", lambda address: False)
    step.environ["TREADLE_SMTP_URL"] = server.url.replace("//", f"//{ENCODED_LOGIN}@")
    assert (step.email().ending, server.logins) == (Ending.NOT_SET_UP, [])


@pytest.mark.parametrize("url", ["localhost", "http://localhost", "smtp://me:pri/vate@localhost", "smtp://localhost:x"])
def test_a_bad_server_address_is_explained_but_not_shown(step, url):
    step.environ["TREADLE_SMTP_URL"] = url
    outcome = step.email()
    assert outcome.ending is Ending.NOT_SET_UP
    assert "must look like" in outcome.reason
    assert "vate" not in outcome.reason


def test_without_a_server_or_a_sender_a_person_is_needed(step, server):
    step.top = ""
    without_sender = step.email()
    step.restart()
    step.environ.clear()
    without_server = step.email()
    assert without_sender.ending is without_server.ending is Ending.NOT_SET_UP
    assert "settings.email.from" in without_sender.reason
    assert "TREADLE_SMTP_URL" in without_server.reason


def test_the_outbox_is_readable_and_a_repeat_replaces_its_file(step):
    body = "Schön, " * 50 + "wahr."
    for _ in range(2):
        assert step.email(subject="Grüße", body=body, bcc="b@example.com").ending is Ending.ANSWERED
    [(name, text)] = outbox(step).items()
    assert name == "run7-1.eml"
    assert {"Subject: Grüße", "To: ada@example.com", "Bcc: b@example.com", body} <= set(text.splitlines())


def test_an_outbox_that_cannot_be_written_needs_a_person(step):
    (step.folder / ".treadle").write_text("in the way")
    assert step.email().ending is Ending.NOT_SET_UP


def test_an_alert_goes_to_the_alerts_address_without_secrets(step):
    step.environ["KEY"] = "private-key"
    step.load("http", {"url": "https://example.com/${env KEY}"})
    step.caller.prepare_alert("Job\n7 failed", "It said private-key", step.context, step.definition, "a/7")()
    lines = outbox(step)["a%2F7.eml"].splitlines()
    assert {"To: ops@example.com", "Subject: Job 7 failed", "It said [env KEY]"} <= set(lines)
