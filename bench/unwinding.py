"""Times the native unwinder beside libgcc's, and a million changes to the code map.

Usage: python3 bench/unwinding.py BUILD_DIR
"""

import pathlib
import subprocess
import sys


def main() -> None:
    build = pathlib.Path(sys.argv[1]).resolve()
    subprocess.run(["make", "-s", "-C", build, "bench/unwinding"], check=True, stdout=sys.stderr)
    output = subprocess.check_output([build / "bench/unwinding"], text=True)
    print(f"{'median, ns':28}{'ours':>9}{'libgcc':>9}{'ratio':>8}")
    for row, ours, peer in (line.split("\t") for line in output.splitlines()):
        beside = f"{peer:>9}{float(ours) / float(peer):8.3f}" if float(peer) else ""
        print(f"{row:28}{ours:>9}{beside}")


if __name__ == "__main__":
    main()
