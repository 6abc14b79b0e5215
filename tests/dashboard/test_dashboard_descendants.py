APP = """
workflows:
  go:
    steps: [{schedule: later, after: 1d, detach: yes}, {schedule: later, after: 1d}]
  later: {steps: [stop: yes]}
"""


def test_the_question_before_a_cancel_offers_the_detached_jobs(shop):
    h = shop(APP)
    question = h.open(f"/jobs/{h.run('go').job}").press("Cancel…")
    assert "1 detached job" in question.text
    question.press("Yes, cancel", {"descendants": "yes"})
    assert [job.state for job in h.app.jobs()] == ["cancelled", "cancelled"]
