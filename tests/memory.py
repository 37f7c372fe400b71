"""A cap on memory, for processes that exist to try faults. It needs Linux."""

import re
from pathlib import Path


def cap_memory(room):
    import resource

    used = int(re.search(r"VmSize:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    resource.setrlimit(resource.RLIMIT_AS, (1024 * used + room, resource.RLIM_INFINITY))
