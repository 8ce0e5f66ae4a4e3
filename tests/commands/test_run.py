"""rtprof run: what it leaves alone, and what it gathers."""

import os
import signal
import unittest
from subprocess import PIPE

import support

HOST = support.BUILD / "tests/commands/host"
MILLISECOND = 1e6


class Case(support.TestCase):
    def start(self, *arguments, **options):
        (self.folder / "tmp").mkdir(exist_ok=True)
        self.folder.chmod(0o755)
        return support.spawn(support.RTPROF, "run", "--interval", "1ms", *arguments,
                             cwd=self.folder, env={"TMPDIR": self.folder / "tmp"}, **options)

    def profile(self, *steps, flags=(), status=0):
        result = support.finish(self.start("-o", "out.pb.gz", *flags, HOST, *steps), status)
        self.assertEqual(result.stderr, "")
        self.assertEqual(os.listdir(self.folder / "tmp"), [], "the spool is left behind")
        return self.stacks()

    def stacks(self, *options):
        return support.folded(self.folder / "out.pb.gz", *options)

    def assert_burned(self, stacks, function, milliseconds):
        """CPU timers lag by a few ticks at each end of the work."""
        self.assertAlmostEqual(support.total_weight(stacks, function) / MILLISECOND, milliseconds,
                               delta=0.1 * milliseconds + 25, msg=f"{function} in {stacks}")


class Transparency(Case):
    def test_input_output_and_status_are_the_programs(self):
        result = support.rtprof("run", "sh", "-c", "cat; echo own >&2; exit 7", input="text",
                                status=7)
        self.assertEqual(result.stdout, "text")
        self.assertRegex(result.stderr, r"(?s)^own\n.*samples")

    def test_descriptors_and_ignored_signals_are_inherited_as_they_were(self):
        # The last seven digits: libc keeps signals 32 and 33 for any process with threads.
        ignored = ["sed", "-En", r"s/^SigIgn.*(.{7})$/\1/p", "/proc/self/status"]
        for probe in (["ls", "/proc/self/fd"], ignored):
            outputs = [support.run("env", "--ignore-signal=HUP,CHLD", *prefix, *probe).stdout
                       for prefix in ([], [support.RTPROF, "run", "--"])]
            self.assertEqual(outputs[1], outputs[0])

    def test_a_closed_output_is_seen_while_the_program_runs(self):
        process = self.start("sh", "-c", "exec >&-; read line", stdin=PIPE)
        self.assertEqual(process.stdout.read(), "")
        support.finish(process, input="\n")

    def test_a_signal_to_rtprof_reaches_the_program(self):
        process = self.start(HOST, "count-interrupts")
        self.assertEqual(process.stdout.readline(), "ready\n")
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.stdout.readline(), "interrupted\n")
        process.terminate()
        self.assertEqual(process.stdout.read(), "")
        support.finish(process)

    def test_a_signal_to_the_group_reaches_the_program_once(self):
        process = self.start(HOST, "count-interrupts")
        self.assertEqual(process.stdout.readline(), "ready\n")
        # With rtprof held back, a second signal could not merge into the first.
        os.kill(process.pid, signal.SIGSTOP)
        os.killpg(process.pid, signal.SIGINT)
        self.assertEqual(process.stdout.readline(), "interrupted\n")
        os.kill(process.pid, signal.SIGCONT)
        process.terminate()
        self.assertEqual(process.stdout.read(), "")
        support.finish(process)


class Gathering(Case):
    def test_several_files_come_from_one_run(self):
        stacks = self.profile("first=100", flags=["-o", "a.folded", "-o", "b.txt", "-o", "c.html"])
        self.assert_burned(stacks, "first_work", 100)
        self.assertEqual(support.parse_folded((self.folder / "a.folded").read_text()), stacks)
        for name in ("b.txt", "c.html"):
            self.assertIn("first_work", (self.folder / name).read_text())

    def test_nothing_is_lost_to_exec_fork_or_a_bare_exit(self):
        stacks = self.profile("first=100", "exec", "fork", "second=100", "_exit=0")
        self.assert_burned(stacks, "first_work", 100)
        self.assert_burned(stacks, "second_work", 100)

    def test_a_process_is_a_filter(self):
        child = support.finish(self.start("-o", "out.pb.gz", HOST, "first=60", "fork", "pid",
                                          "second=60")).stdout.strip()
        stacks = self.stacks("--process", child)
        self.assertEqual(support.total_weight(stacks, "first_work"), 0)
        self.assert_burned(stacks, "second_work", 60)

    def test_a_crash_or_a_kill_still_gives_a_profile(self):
        for number in (signal.SIGSEGV, signal.SIGKILL):
            process = self.start("-o", "out.pb.gz", HOST, "first=100", "pause", f"raise={number:d}",
                                 stdin=PIPE)
            process.stdout.readline()
            support.wait_until(self.has_spooled, "the first cut")
            support.finish(process, -number, input="\n")
            self.assertGreater(support.total_weight(self.stacks(), "first_work"), 0)

    def has_spooled(self):
        return any(path.stat().st_size for path in self.folder.glob("tmp/*/*"))

    def test_closing_every_descriptor_loses_nothing(self):
        self.assert_burned(self.profile("close-all", "create", "first=100"), "first_work", 100)
        self.assertEqual((self.folder / "own-file").read_text(), "")

    @unittest.skipUnless(os.geteuid() == 0, "only root can change its user")
    def test_giving_up_privileges_loses_nothing(self):
        self.assert_burned(self.profile("confine", "first=100"), None, 100)
        self.assert_burned(self.profile("setuid", "fork", "first=100"), None, 100)

    def test_live_memory_is_not_added_up_over_time(self):
        stacks = self.profile("leak=64", "sleep=900", flags=["--mode=live", "--alloc-interval=64k"])
        self.assertAlmostEqual(support.total_weight(stacks, "leak") / 2**26, 1, delta=0.2)

    def test_rotated_files_add_up(self):
        support.finish(self.start("--rotate=300ms", "-o", "%n.pb.gz", HOST, "first=700"))
        files = sorted(self.folder.glob("*.pb.gz"))
        self.assertGreaterEqual(len(files), 3)
        self.assert_burned(support.folded(*files), "first_work", 700)

    def test_duration_ends_sampling_but_not_the_program(self):
        stacks = self.profile("sleep=200", "exec", "second=60", "exit=5", status=5,
                              flags=["--duration=100ms", "--mode=wall"])
        self.assertEqual(support.total_weight(stacks, "second_work"), 0)

    def test_max_samples_holds_across_processes(self):
        self.profile("first=100", "exec", "second=100", flags=["--max-samples=5"])
        stacks = self.stacks("--value=count")
        self.assertEqual(support.total_weight(stacks, "second_work"), 0)
        self.assertEqual(support.total_weight(stacks), 5)

    def test_the_dump_signal_writes_while_the_program_runs(self):
        process = self.start("--dump-signal=USR1", "-o", "%n.txt", HOST, "pause", stdin=PIPE)
        process.stdout.readline()
        process.send_signal(signal.SIGUSR1)
        support.wait_until((self.folder / "1.txt").exists, "the dump")
        support.finish(process, input="\n")
        self.assertTrue((self.folder / "2.txt").exists())

    def test_a_thread_that_blocks_all_signals_is_sampled_only_if_asked(self):
        self.assertEqual(support.total_weight(self.profile("deaf-thread=50"), "second_work"), 0)
        self.assert_burned(self.profile("deaf-thread=100", flags=["--unblock"]), "second_work", 100)

    def test_a_warning_of_a_process_is_shown_once(self):
        script = 'for i in 1 2; do echo "Mind this." >>"$RTPROF_WARNINGS"; done'
        result = support.finish(self.start("-o", "out.txt", "sh", "-c", script))
        self.assertEqual(result.stderr, "rtprof: Mind this.\n")
        self.assertEqual((self.folder / "out.txt").read_text().count("Mind this."), 1)

    def test_a_failed_write_is_reported_and_keeps_the_status(self):
        (self.folder / "gone").mkdir()
        result = support.finish(self.start("-o", "gone/a.txt", "-o", "b.txt", "rmdir", "gone"))
        self.assertIn("cannot write gone/a.txt", result.stderr)
        self.assertTrue((self.folder / "b.txt").exists())


if __name__ == "__main__":
    support.main()
