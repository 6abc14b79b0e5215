APP = "workflows: {render: {queue: video, priority: 7, steps: [stop: yes]}}"


def test_queues_and_priorities_are_shown(shop):
    h = shop(APP)
    with h.app.database.write(load=False) as unit:
        for worker in unit.tx.workers.all():
            unit.tx.workers.set_queues(worker.id, ["default"])
    job = h.schedule("render")
    overview = h.open("/").text
    assert "No live worker takes the queue video, which has 1 due run." in overview
    assert "takes default" in overview
    assert "video 7 1" in overview
    assert job in overview
    for path in f"/jobs/{job}", f"/runs/{h.runs()[0].run}":
        assert "Queue video Priority 7" in h.open(path).text
    assert "queue: video priority: 7" in h.open("/workflows/render").text
