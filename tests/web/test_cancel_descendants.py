APP = """
workflows:
  go:
    expose: token
    steps: [{schedule: later, after: 1d, detach: yes}]
  later: {steps: [stop: yes]}
"""


def test_the_api_cancels_detached_jobs_when_asked(serve):
    served = serve(APP)
    job = served.api.post("jobs", json={"workflow": "go"}).json()["job"]
    served.ended(job)
    assert "--descendants" in served.api.post(f"jobs/{job}/cancel").json()["notes"][0]
    assert served.api.post(f"jobs/{job}/cancel?descendants=true").json() == {"runs": 1, "jobs": 1, "notes": []}
