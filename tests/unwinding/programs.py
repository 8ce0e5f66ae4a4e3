"""Whole programs, sampled: stripped ones, a small JIT, and node."""

import pathlib
import re

import support

SCRIPT = """
function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
function strings() { return Array.from({length: 9e3}, (_, i) => `${i}`.replace(/1/, "x")).sort(); }
function used() { const time = process.cpuUsage(); return time.user + time.system; }
console.log(process.pid);
while (used() < 700000) { fibonacci(25); strings(); }
"""


def sampled(stacks):
    return {stack: weight for stack, weight in stacks.items() if stack[-1] != "[unsampled]"}


class Programs(support.TestCase):
    def profile(self, *command):
        output = self.folder / "out.folded"
        result = support.rtprof("run", "--interval", "1ms", "-o", output, "--", *command,
                                cwd=self.folder)
        return sampled(support.parse_folded(output.read_text())), result.stdout

    def assert_rooted(self, stacks, share):
        whole = sum(weight for stack, weight in stacks.items() if "[truncated]" not in stack)
        self.assertGreaterEqual(whole, share * support.total_weight(stacks))

    def test_a_stripped_program_is_named_by_the_starts_that_readelf_lists(self):
        program = support.require("xz")
        data = self.write("data", (support.BUILD / "rtprof").read_bytes()[:500000])
        stacks, _ = self.profile(program, data)
        self.assert_rooted(stacks, 0.99)
        library = re.search(r"=> (\S*liblzma\S*)", support.run("ldd", program).stdout)[1]
        starts = re.findall(r"pc=0*(\w+)\.\.", support.run("readelf", "-wfN", library).stdout)
        seen = {match[1] for stack in stacks for frame in stack
                if (match := re.fullmatch(r"liblzma\S*\+0x(\w+)", frame))}
        self.assertGreater(len(seen), 3)
        self.assertLessEqual(seen, set(starts))

    def test_code_that_is_replaced_moved_and_freed_gets_every_name_right(self):
        support.run(support.BUILD / "tests/unwinding/jit", self.folder / "out.folded")
        stacks = support.parse_folded((self.folder / "out.folded").read_text())
        seen = {(stack[-3], stack[-2].split("+")[0], stack[-1])
                for stack in stacks if stack[-1].startswith("in_")}
        self.assertEqual(seen, {("call", "first", "in_first"), ("call", "second", "in_second"),
                                ("call", "second", "in_moved"), ("call", "anonymous", "in_freed")})

    def test_node_has_javascript_names_and_whole_stacks(self):
        stacks, process = self.profile(support.require("node"), "--perf-basic-prof",
                                       "--interpreted-frames-native-stack",
                                       self.write("script.js", SCRIPT))
        pathlib.Path(f"/tmp/perf-{int(process)}.map").unlink()
        frames = "\n".join(frame for stack in stacks for frame in stack)
        self.assertRegex(frames, r"(?m)^\w+:.fibonacci .*script.js:2")
        self.assertRegex(frames, r"(?m)^\w+:.strings .*script.js:3")
        self.assert_rooted(stacks, 0.9)
        unnamed = sum(weight for stack, weight in stacks.items() if "anonymous+" in stack[-1])
        self.assertLess(unnamed, 0.1 * support.total_weight(stacks))


if __name__ == "__main__":
    support.main()
