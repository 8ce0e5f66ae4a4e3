"""The fixture and the npm tools, for the tests in this folder."""

import support

HERE = support.SOURCE / "tests/viewers"


def fixture(kind, *paths):
    support.run(support.BUILD / "tests/viewers/fixture", kind, *paths)
    return paths[0]


def node(*arguments, **options):
    """make distcheck builds in a folder below the one that has the tools."""
    places = [folder / "node/node_modules"
              for folder in (support.BUILD, *support.BUILD.parents, support.SOURCE / "build")]
    modules = next((place for place in places if (place / "playwright-core").exists()), None)
    if not modules:
        support.missing("what tests/viewers/install-tools.sh installs")
    return support.run(support.require("node"), *arguments, env={"NODE_PATH": modules}, **options)
