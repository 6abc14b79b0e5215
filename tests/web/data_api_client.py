"""Run by test_clients.py under a Python that has bubble-data-api-client, with an address and a token."""

import asyncio
import sys

import bubble_data_api_client as bubble


class Task(bubble.BubbleModel, typename="Task"):
    n: int | None = None
    name: str | None = None


async def main():
    task = await Task.create(n=1, name="one")
    assert (await Task.get(task.uid)).name == "one"
    await Task.update(task.uid, n=2)
    task = await Task.get(task.uid)
    assert task.n == 2 and task.created_date <= task.modified_date
    task.name = None
    await task.save()
    assert (await Task.get(task.uid)).name is None
    assert list(await Task.get_many([task.uid, "malformed"])) == [task.uid]
    await task.delete()
    assert await Task.get(task.uid) is None

    async with bubble.RawClient() as raw:
        for first in range(0, 2400, 800):
            results = await raw.bulk_create_parsed("Task", [{"n": n} for n in range(first, first + 800)])
            assert [result["status"] for result in results] == ["success"] * 800
        assert sorted([row["n"] async for row in raw.scan("Task")]) == list(range(2400))
    found = await Task.find_all(constraints=[bubble.constraint("n", "greater than", 2149)])
    assert [task.n for task in found] == list(range(2150, 2400))
    assert await Task.count() == 2400


bubble.configure(data_api_root_url=f"{sys.argv[1]}/api/1.1/obj", api_key=sys.argv[2])
asyncio.run(main())
