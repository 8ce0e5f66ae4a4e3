"""The examples of the README and of the page on embedding run, and every link leads somewhere.

Each binding's tests run the examples of its own page.
"""

import os
import re

import support
from support import BUILD, SOURCE

README = SOURCE / "README.md"
EMBEDDING = SOURCE / "docs/embedding.md"
PAGES = sorted((SOURCE / "docs").glob("*.md"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.M)}


def shape(report):
    """A report's title, column heads and first function, without the figures."""
    lines = report.splitlines()
    heads = next(number for number, line in enumerate(lines) if line.endswith("Function"))
    return lines[0].partition(":")[0], lines[heads].split(), lines[heads + 1].split()[-1]


class Examples(support.TestCase):
    def build(self, source, *libraries):
        program = self.folder / "example"
        support.run("cc", "-O1", "-Wall", "-Werror", f"-I{SOURCE}", "-o", program,
                    self.write("example.c", source), BUILD / "libruntime-prof.a", "-pthread",
                    *libraries)
        return program

    def embedding_example(self, mark):
        source, = (block for block in blocks(EMBEDDING, "c") if mark in block)
        return source

    def test_the_readme_shows_the_output_of_its_example(self):
        output = support.run(self.build(blocks(README, "c")[0])).stdout
        self.assertEqual(shape(output), shape(blocks(README, "text")[0]))

    def test_the_readmes_commands_for_unchanged_programs_work(self):
        script, = (block for block in blocks(README, "sh") if block.startswith("rtprof run"))
        self.write("script.py", "sum(i * i for i in range(3000000))")
        self.write("script.lua", "for i = 1, 1e6 do local t = {i} end")
        support.require("lua5.4")
        path = f"{BUILD}:/usr/bin:{os.environ['PATH']}"
        support.run("sh", "-ec", script, cwd=self.folder, env={"PATH": path})
        self.assertIn("script.lua", (self.folder / "profile.html").read_text())

    def test_deferring_to_a_safe_point(self):
        output = support.run(self.build(self.embedding_example("guest_main"))).stdout
        self.assertRegex(output, r"%.* guest_main")

    def test_the_walker_for_mruby(self):
        support.require("/usr/include/mruby.h")
        program = self.build(self.embedding_example("mrb_open"), "-lmruby", "-lm")
        script = self.write("script.rb", "def fib(n) n < 2 ? n : fib(n - 1) + fib(n - 2) end\n"
                                         "def work; fib(32) end\nwork\n")
        self.assertRegex(support.run(program, script).stdout, r"%.* fib\n")

    def test_the_glue_shown_is_that_of_the_example_vm(self):
        glue = (SOURCE / "bindings/example-vm/profiler.h").read_text()
        shown = [function for block in blocks(EMBEDDING, "c") if "profiler_" in block
                 for function in block.strip().split("\n\n")]
        self.assertEqual(len(shown), glue.count("static inline"))
        for function in shown:
            self.assertIn(function, glue)


class Links(support.TestCase):
    def test_every_link_leads_somewhere(self):
        for page in README, *PAGES:
            for link in re.findall(r"\]\((?!https?:)([^)]*)\)", page.read_text()):
                path, _, anchor = link.partition("#")
                target = page.parent / path if path else page
                with self.subTest(page=page.name, link=link):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_the_readme_lists_every_page(self):
        listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", README.read_text(), re.M)
        self.assertEqual(sorted(listed), [page.name for page in PAGES])


support.main()
