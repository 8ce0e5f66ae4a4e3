"""How fast the page draws and zooms a large profile, beside speedscope on the same stacks.

Usage: python3 bench/page.py BUILD_DIR [PROFILE]
Without PROFILE it makes one of 25,000 functions in 40,000 stacks.
"""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
import time


def timed_report(build: pathlib.Path, profile: pathlib.Path, output: pathlib.Path) -> None:
    start = time.perf_counter()
    subprocess.run([build / "rtprof", "report", profile, "-o", output], check=True)
    seconds = time.perf_counter() - start
    print(f"{output.name}: {output.stat().st_size / 1e6:.1f} MB in {seconds:.2f} s", flush=True)


def main() -> None:
    build = pathlib.Path(sys.argv[1]).resolve()
    modules = build / "node/node_modules"
    if not (shutil.which("chromium") and modules.exists()):
        print("skipped: chromium, or what tests/viewers/install-tools.sh installs, is missing")
        return
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        profile = pathlib.Path(sys.argv[2]) if len(sys.argv) > 2 else folder / "large.pb.gz"
        if len(sys.argv) <= 2:
            subprocess.run(["make", "-s", "-C", build, "tests/viewers/fixture"], check=True)
            subprocess.run([build / "tests/viewers/fixture", "large", profile], check=True)
        outputs = [folder / "large.html", folder / "large.speedscope.json"]
        for output in outputs:
            timed_report(build, profile, output)
        subprocess.run(["node", pathlib.Path(__file__).with_suffix(".cjs"), *outputs], check=True,
                       env={**os.environ, "NODE_PATH": str(modules)})


if __name__ == "__main__":
    main()
