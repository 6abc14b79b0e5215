"""The header Treadle-User."""

import pytest
from support.serving import message, refusal

from treadle.store.data.things import Things

APP = """
    settings:
      data_api: [Note, User]
      api: {origins: ["https://pages.example.com"]}
    types:
      Note: {text: text}
      Seen: {by: text}
    workflows:
      who:
        expose: public
        parameters: {coupon: {type: text, optional: yes}}
        once_per: coupon
        steps: [{return: {email: "${current user's email}"}}]
      other:
        expose: public
        steps: [{stop: yes}]
      noted:
        trigger: Note
        steps: [{create: Seen, set: {by: "${current user's email}"}}]
"""
ADA, ZOE = "ada@example.com", "zoë@example.com"


@pytest.fixture
def served(serve):
    served = serve(APP)
    served.ada, _ = (served.api.post("obj/user", json={"email": email}).json()["id"] for email in (ADA, ZOE))
    served.trusted = served.client(served.new_token("pages", workflows=("who",), types=("Note",), as_user=True))
    return served


def named(user):
    return {"Treadle-User": user.encode()}


def test_a_workflow_runs_as_the_user(served):
    for user, email in [(served.ada, ADA), (ADA.upper(), ADA), (ZOE, ZOE), ("", "")]:
        assert served.trusted.post("wf/who", headers=named(user)).json()["response"] == {"email": email}
    for user in (b"nobody", b"zo\xeb@example.com"):
        assert refusal(served.api.post("wf/who", headers={"Treadle-User": user})) == (400, "INVALID_DATA")


def test_an_email_in_another_case_is_found_without_reading_every_user(served, monkeypatch):
    others = ["Bo@x.org", "bO@x.org", "ADA@example.co", "Ada@example.com.au", "ΟΔΥΣΣΕΑΣ@x.gr", None]
    for email in others + [f"ada{n}@example.com" for n in range(30)]:
        served.api.post("obj/user", json={"email": email})
    monkeypatch.delattr(Things, "scan")

    def who(user):
        return served.api.post("wf/who", headers=named(user))

    for user, email in [
        ("aDa@Example.COM", ADA),
        (ZOE.upper(), ZOE),
        (others[4].lower(), others[4]),
        ("bO@x.org",) * 2,
    ]:
        assert who(user).json()["response"] == {"email": email}
    assert "More than one user" in message(who("bo@x.org"))
    for user in ("ada@example", "zoe@example.com", "ω", "a" * 2000):
        assert "No user" in message(who(user))


def test_a_job_and_a_write_do_too(served):
    for sent in ({"headers": named(ADA), "json": {"workflow": "who"}}, {"json": {"workflow": "who", "user": ADA}}):
        assert served.ended(served.trusted.post("jobs", **sent).json()["job"]).result == {"email": ADA}
    both = served.api.post("jobs", headers=named(ADA), json={"workflow": "who", "user": ZOE})
    assert refusal(both) == refusal(served.api.post("obj/note", headers=named("nobody"))) == (400, "INVALID_DATA")
    served.ended(served.job_of(served.trusted.post("obj/note", headers=named(ADA), json={"text": "a"})))
    assert served.eval("search for Note's Created By's email") == served.eval("search for Seen's by") == [ADA]


def test_others_are_refused_and_learn_of_no_user(served):
    limited = served.client(served.new_token("partner", workflows=("who",), types=("Note",)))
    for user in (ADA, "nobody"):
        assert refusal(served.stranger.post("wf/who", headers=named(user))) == (401, "NO_TOKEN")
        assert refusal(served.trusted.post("wf/other", headers=named(user))) == (401, "NOT_PERMITTED")
        for path, body in [("wf/who", {}), ("obj/note", {}), ("jobs", {"workflow": "who"})]:
            assert refusal(limited.post(path, headers=named(user), json=body)) == (401, "NOT_PERMITTED")
    assert served.app.jobs() == []


def test_one_users_idempotency_key_gives_another_nothing(served):
    def send(user):
        return served.trusted.post("wf/who", headers=named(user) | {"Idempotency-Key": "k"})

    first = send(ADA).json()
    assert refusal(send(ZOE)) == refusal(send("")) == (422, "KEY_REUSED")
    served.api.delete(f"obj/user/{served.ada}")
    assert send(ADA).json() == first == {"status": "success", "response": {"email": ADA}}


def test_a_once_per_value_gives_another_user_nothing(served):
    def send(user):
        return served.trusted.post("wf/who?coupon=c", headers=named(user)).json()["response"]

    assert [send(ADA), send(ZOE), send(served.ada)] == [{"email": ADA}, {}, {"email": ADA}]


def test_an_allowed_page_may_send_it(served):
    asked = {"Origin": "https://pages.example.com", "Access-Control-Request-Method": "POST"}
    reply = served.stranger.options("wf/who", headers=asked | {"Access-Control-Request-Headers": "treadle-user"})
    assert (reply.status_code, reply.headers["Access-Control-Allow-Headers"]) == (200, "treadle-user")
