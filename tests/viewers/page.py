"""The page, and speedscope's, in a real browser. page.cjs holds the cases."""

import support
import tools


class Page(support.TestCase):
    def test_a_browser_shows_the_right_numbers(self):
        support.require("chromium")
        for kind in ("known", "timed", "hostile", "empty", "bare"):
            tools.fixture(kind, self.folder / f"{kind}.html")
        tools.fixture("known", self.folder / "known.speedscope.json")
        deep = self.write("deep.folded", ";".join(f"level{i}" for i in range(200)) + " 500\n")
        support.rtprof("report", deep, "-o", self.folder / "deep.html")
        sides = [tools.fixture(kind, self.folder / f"{kind}.pb.gz") for kind in ("before", "after")]
        support.rtprof("diff", *sides, "-o", self.folder / "diff.html")
        support.rtprof("diff", *sides, "--shares", "-o", self.folder / "shares.html")
        result = tools.node(tools.HERE / "page.cjs", self.folder, timeout=600)
        print(result.stdout)
        self.assertIn("ok speedscope opens", result.stdout, "the last case did not run")


if __name__ == "__main__":
    support.main()
