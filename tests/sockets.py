"""Addresses for kernels and servers that a test running beside them cannot take.

Jupyter picks a kernel's free ports, lets go of them, and starts the kernel, which binds them
seconds later. Any other process may be given one of them in between, and the kernel then dies.
"""

import sys

from ephemeral_port_reserve import reserve

# Socket files need no port. Windows has none, and macOS's temporary paths are too long for them.
KERNEL_TRANSPORT = "ipc" if sys.platform == "linux" else "tcp"


def reserved_port():
    """A loopback port that a server can bind, and that the system holds back for a minute."""
    return reserve("127.0.0.1")
