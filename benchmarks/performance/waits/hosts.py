"""Real nodes in one process, of which one in twenty is ill: `hosts.py ADDRESS FIRST END`."""

import asyncio
import resource
import sys

import numpy as np
import uvloop

from eigenwatch.node.daemon import NodeConfig, joined


async def host(address, number):
    async with joined(NodeConfig(address, f"host{number}"), lambda event: None) as node:
        (watch,) = node.machine.watches
        rows = np.random.default_rng(number).normal(50, 10, (300, len(watch.fields)))
        rows[-10:, 0] += 200 * (number % 20 == 0)
        node.machine.push({watch.name: rows})
        await node.driver.run(node.machine)


async def hosts(address, first, end):
    await asyncio.gather(*(host(address, number) for number in range(int(first), int(end))))


if __name__ == "__main__":
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    uvloop.run(hosts(*sys.argv[1:]))
