"""The preload library under RTPROF, without rtprof."""

import os

import support

HOST = support.BUILD / "tests/commands/host"


class Environment(support.TestCase):
    def preloaded(self, command, *program, **options):
        return support.run(*program, env={"LD_PRELOAD": support.PRELOAD, "RTPROF": command},
                           cwd=self.folder, **options)

    def functions(self, name):
        text = (self.folder / name).read_text()
        return {work for work in ("first_work", "second_work") if work in text}

    def test_with_no_file_the_report_goes_to_standard_error(self):
        result = self.preloaded("start,interval=1ms", HOST, "first=100", "exit=3", status=3)
        self.assertIn("first_work", result.stderr)
        self.assertEqual(result.stdout, "")

    def test_the_report_takes_the_options_of_the_start(self):
        result = self.preloaded("start,interval=1ms,format=folded", HOST, "first=100")
        self.assertGreater(support.total_weight(support.parse_folded(result.stderr), "main"), 0)

    def test_the_report_outlasts_closing_standard_error(self):
        result = self.preloaded("start,interval=1ms", HOST, "close-at-exit", "first=100")
        self.assertIn("first_work", result.stderr)

    def test_the_report_never_lands_in_a_file_of_the_program(self):
        self.preloaded("start", HOST, "close-all", "create", "create", "create", "first=20")
        self.assertEqual((self.folder / "own-file").read_text(), "")

    def test_a_reader_that_has_gone_leaves_the_exit_status_alone(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.preloaded("start", HOST, "exit=3", stderr=writer, status=3)
        os.close(writer)

    def test_with_a_file_nothing_is_printed(self):
        result = self.preloaded("start,interval=1ms,file=out.folded", HOST, "first=100")
        self.assertEqual(result.stderr, "")
        self.assertEqual(self.functions("out.folded"), {"first_work"})

    def test_a_bad_command_is_reported_once_and_the_program_runs(self):
        result = self.preloaded("start,intervl=1ms", "bash", "-c", f"{HOST} exit=1; echo ran")
        self.assertEqual(result.stdout, "ran\n")
        self.assertEqual(result.stderr, 'runtime-prof: RTPROF: unknown option "intervl"; '
                                        "did you mean interval?\n")

    def test_children_print_nothing(self):
        result = self.preloaded("start", "bash", "-c", f"{HOST} fork 2>&1; (true) 2>&1; true")
        self.assertEqual(result.stdout, "")
        self.assertNotEqual(result.stderr, "")

    def test_children_write_only_files_that_name_their_process(self):
        for steps in (["fork"], ["fork", "exec"]):
            with self.subTest(steps):
                result = self.preloaded("start,interval=1ms,file=out.folded,file=%p.folded", HOST,
                                        "first=80", *steps, "pid", "second=80")
                self.assertEqual(self.functions("out.folded"), {"first_work"})
                self.assertEqual(self.functions(f"{int(result.stdout)}.folded"), {"second_work"})

    def test_a_child_does_not_write_before_its_parent(self):
        self.preloaded("start,file=out.txt", "bash", "-c", f"{HOST} fork; test ! -e out.txt; exit")
        self.assertTrue((self.folder / "out.txt").exists())

    def test_a_failed_write_is_reported(self):
        (self.folder / "gone").mkdir()
        result = self.preloaded("start,file=gone/out.txt", "bash", "-c", "rmdir gone; exit")
        self.assertRegex(result.stderr, r"^runtime-prof: cannot write .*gone/out.txt")


if __name__ == "__main__":
    support.main()
