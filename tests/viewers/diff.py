"""rtprof diff, as a person or a CI job uses it. fixture.c states the figures."""

import os
import pty

import support
import tools


class Diff(support.TestCase):
    def setUp(self):
        super().setUp()
        self.before = tools.fixture("before", self.folder / "before.pb.gz")
        self.after = tools.fixture("after", self.folder / "after.pb.gz")

    def diff(self, *options, **how):
        return support.rtprof("diff", self.before, self.after, *options, **how)

    def rows(self, *options):
        """The first table's rows as words, less the noise and the function's place."""
        table = self.diff(*options).stdout.split("\n\n")[1].split("\n")[1:]
        return [" ".join(row.split(" (")[0].split()) for row in table]

    def test_real_changes_come_first_and_largest_first(self):
        rows = self.rows()
        self.assertRegex(rows[0], r"^\* -10.0 s -50.0% \S+ s 20.0 s 10.0 s blit$")
        self.assertRegex(rows[1], r"^\* \+9.00 s \+30.0% \S+ s 30.0 s 39.0 s physics$")
        self.assertRegex(rows[2], r"^\* \+1.00 s new .* 0 1.00 s cache$")
        self.assertRegex(rows[3], r"^\* -1.00 s gone .* 1.00 s 0 sort$")
        self.assertRegex(rows[4], r"^\+100 ms \+1.0% .* walk$")

    def test_callers_that_really_changed_follow(self):
        second = self.diff().stdout.split("\n\n")[2]
        self.assertRegex(second, r"\+9.10 s .* update")
        self.assertNotIn("physics", second)

    def test_shares_filters_and_limits_apply(self):
        self.assertRegex(self.rows("--shares")[1], r"^\* \+15.7% \+31.9% \S+ 49.2% 64.9% physics$")
        self.assertRegex(self.rows("--focus", "update")[0], "physics$")
        self.assertEqual(self.rows("--max-rows", 1)[1], "and 4 more, 3 of them beyond noise")
        self.assertRegex(self.rows("--value", "count")[0], r"^\* -1000 -50.0% ")

    def test_fail_above_sets_the_status_and_names_the_cause(self):
        error = self.diff("--fail-above", "10%", status=1).stderr
        self.assertIn("cpu: physics grew from 30.0 s to 39.0 s self (+30.0%)", error)
        self.assertNotIn("physics", self.diff("--fail-above", "31%", status=1).stderr)
        self.diff("--fail-above", "31%", "--min-percent", 2)  # the new function is 1.6%
        self.diff("--fail-above", "0%", "--focus", "walk")  # 1% more, within noise

    def test_a_profile_equals_itself(self):
        result = support.rtprof("diff", self.before, self.before, "--fail-above", "0%")
        self.assertIn("No function changed by more than sampling noise.", result.stdout)

    def test_an_empty_side_is_compared_with_a_warning(self):
        self.after = tools.fixture("empty", self.folder / "empty.pb.gz")
        self.assertRegex(self.diff().stdout, r"Warning: After: [\s\S]* gone ")
        self.assertNotIn("*", self.diff("--shares").stdout)

    def test_folded_counts_are_compared(self):
        self.before = self.write("before.folded", "main;a 1000\nmain;b 1000\n")
        self.after = self.write("after.folded", "main;a 1300\nmain;b 1020\n")
        self.assertEqual([row[0] + row[-1] for row in self.rows()], ["*a", "+b"])

    def test_bad_input_gets_a_clear_error(self):
        known = tools.fixture("known", self.folder / "known.pb.gz")
        alloc = self.folder / "alloc.pb.gz"
        support.rtprof("report", known, "--mode", "alloc", "-o", alloc)
        for arguments, message in [
                ((alloc,), f"no mode in common: {self.before} has cpu, and {alloc} has alloc"),
                ((known, "--mode", "alloc"), f"{self.before}: "),
                ((self.folder / "absent.pb.gz",), "absent.pb.gz"),
                ((known, "-o", self.folder / "x.jfr"), "flat (.txt) and html (.html)")]:
            self.assertIn(message, support.rtprof("diff", self.before, *arguments, status=2).stderr)
        self.assertIn("only the modes in common", support.rtprof("diff", self.before, known).stdout)

    def on_terminal(self, **environment):
        ours, theirs = pty.openpty()
        with open(ours, "rb", buffering=0) as screen:
            self.diff(stdout=theirs, env={"TERM": "xterm", "COLUMNS": 70, **environment})
            os.close(theirs)
            text = b""
            while not text.rstrip().endswith(b"sampling noise."):
                text += screen.read(4096)
            return text.decode()

    def test_only_a_terminal_gets_colour_and_cut_lines(self):
        self.assertNotIn("\033", self.diff().stdout)
        self.assertIn("\033[31m*", self.on_terminal(NO_COLOR=""))
        plain = self.on_terminal(NO_COLOR=1)
        self.assertNotIn("\033", plain)
        self.assertLessEqual(max(map(len, plain.splitlines())), 70)

    def test_a_real_function_made_30_percent_slower_fails_the_build(self):
        program = support.BUILD / "tests/viewers/slower"
        rounds = support.run(program, 0, 0, self.before).stdout.strip()
        support.run(program, 30, rounds, self.after)
        result = self.diff("--fail-above", "10%", status=1)
        print(result.stdout)
        self.assertRegex(result.stderr, "cpu: changing grew .* self")
        self.assertNotIn("steady", result.stderr)


if __name__ == "__main__":
    support.main()
