"""The clock behind timeouts, in an environment like a notebook's."""

import asyncio
import logging

import pytest

from tests.support import always, cases, run, statuses


@pytest.mark.integrations
def test_the_clock_keeps_ticking_where_sniffio_is_installed(caplog):
    import sniffio

    async def agent(task):
        await asyncio.sleep(1.2)
        return sniffio.current_async_library()

    with caplog.at_level(logging.ERROR, "asyncio"):
        done = run(agent, [always], dataset=cases("a"))

    assert (statuses(done), done.trials[0].outputs.reply, caplog.messages) == (["passed"], "asyncio", [])
