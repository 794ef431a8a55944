"""Interrupting long work, such as an export."""

import asyncio
import gc

import pytest

from eigenwatch.maps.background import in_thread


async def test_interrupted_work_cleans_up_first_and_logs_no_traceback():
    loop, started, logged, ends = asyncio.get_running_loop(), asyncio.Event(), [], []
    loop.set_exception_handler(lambda _, context: logged.append(context))

    def work(track):
        try:
            for _ in track("Writing", range(10**8)):
                pass
            ends.append("finished")
        finally:
            ends.append("cleaned up")

    task = asyncio.create_task(in_thread(work, lambda event: started.set()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ends == ["cleaned up"]
    del task
    gc.collect()  # an exception that nobody took is logged when its future goes
    assert not logged
