"""What the kernel says of a process, which does not depend on its own accounts."""

import re
from pathlib import Path

MIB = 1 << 20


def memory(pid: int, field: str = "VmRSS") -> int:
    """Resident bytes; "VmHWM" is their peak."""
    found = re.search(rf"^{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text(), re.M)
    assert found
    return int(found[1]) * 1024


def n_open_files(pid: int) -> int:
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))
