"""`samples.py KIT`: give the clinic and the lab each its own half of the demo, unless it has data."""

import shutil
import sys
import tempfile
from pathlib import Path

from leveret.stack.demo import write_demo


def share_out(kit: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        job = write_demo(Path(scratch))
        for party in ("clinic", "lab"):
            data = kit / party / "data"
            if not data.exists():
                data.mkdir(mode=0o700)
                shutil.copy(job.with_name(f"{party}.csv"), data)
        if not (kit / "clinic" / "demo.yaml").exists():
            shutil.copy(job, kit / "clinic" / "demo.yaml")


if __name__ == "__main__":
    share_out(Path(sys.argv[1]))
