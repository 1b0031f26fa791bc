"""`python victim.py PATTERN ARGUMENTS...` runs faceflow, and is killed halfway through writing a file that matches."""

import os
import re
import signal
import sys
from pathlib import Path

from faceflow.cli import main

pattern, write = sys.argv.pop(1), Path.write_bytes


def write_or_die(path, content):
    if re.search(pattern, path.as_posix()):
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)
    return write(path, content)


Path.write_bytes = write_or_die
main()
