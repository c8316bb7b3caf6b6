"""A Dask scheduler and two workers on loopback, with no dashboard. They run until standard input closes."""

import asyncio
import sys

from distributed import Scheduler, Worker

LOCAL = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


async def main():
    async with (
        Scheduler(port=0, **LOCAL) as scheduler,
        Worker(scheduler.address, nthreads=1, local_directory=sys.argv[1], **LOCAL),
        Worker(scheduler.address, nthreads=1, local_directory=sys.argv[1], **LOCAL),
    ):
        print(scheduler.address, flush=True)
        await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main())
