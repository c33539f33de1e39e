"""What a primary's reply to INFO says of its replicas."""

import re

# A replica reports once a second, and INFO gives the time since then in whole seconds.
_LONGEST_LAG_SECONDS = 2


def replica_count(info: bytes) -> int | None:
    found = re.search(rb"connected_slaves:(\d+)", info)
    return int(found[1]) if found else None


def answering_count(info: bytes) -> int:
    """It leaves out those that are frozen, cut off or still loading.

    One that has just hung up is counted but has no line of its own, so the lines cannot simply be added up.
    """
    lines = re.findall(rb"state=(\w+),\S*?lag=(\d+)", info)
    silent = sum(state != b"online" or int(lag) > _LONGEST_LAG_SECONDS for state, lag in lines)
    return (replica_count(info) or 0) - silent
