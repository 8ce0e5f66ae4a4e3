"""What a release promises to a compiler and a linker."""

import re

import support
from support import BUILD, SOURCE

HEADERS = [SOURCE / "runtime-prof/prof.h", SOURCE / "runtime-prof/runtime.h"]
SHARED = BUILD / "libruntime-prof.so.1"
STATIC = BUILD / "libruntime-prof.a"
BASELINE = SOURCE / "tests/release/libruntime-prof.so.1.abi"

PROGRAM = """
#include <runtime-prof/runtime.h>
int main(void) {
    prof_options options = PROF_OPTIONS_INIT;
    prof_frame frame;
    options.mode = PROF_CPU | PROF_WALL;
    prof_frame_push(prof_thread_self(), &frame, prof_intern("guest", NULL, 0));
    prof_frame_pop(prof_thread_self(), &frame);
    return prof_start_sampling(&options) || prof_stop_sampling();
}
"""

# What callers compile in, and abidiff cannot see since no exported function names it.
CONSTANTS = {
    "PROF_OK": 0, "PROF_ERROR_ARGUMENT": 1, "PROF_ERROR_STATE": 2, "PROF_ERROR_MEMORY": 3,
    "PROF_ERROR_SYSTEM": 4, "PROF_ERROR_UNSUPPORTED": 5, "PROF_ERROR_FORMAT": 6,
    "PROF_CPU": 1, "PROF_WALL": 2, "PROF_ALLOC": 4, "PROF_LOCK": 8, "PROF_LIVE": 16,
    "PROF_EVENT": 32, "PROF_LATE >> 63": 1, "PROF_WHOLE_FUNCTION": 0, "PROF_WHOLE_MODULE + 1": 0,
}


def defined_symbols(*arguments):
    listing = support.run(support.require("nm"), "--defined-only", *arguments).stdout
    return set(re.findall(r"^[0-9a-f]+ [B-Z] (\S+)$", listing, re.M))


class Headers(support.TestCase):
    def test_a_program_builds_as_c99_c11_and_cpp(self):
        source = self.write("program.c", PROGRAM)
        for compiler, language, standard in (
                ("gcc", "c", "c99"), ("gcc", "c", "c11"), ("clang", "c", "c99"),
                ("g++", "c++", "c++11"), ("g++", "c++", "c++20"), ("clang++", "c++", "c++11")):
            with self.subTest(compiler=compiler, standard=standard):
                support.run(support.require(compiler), f"-std={standard}", "-Wall", "-Wextra",
                            "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", f"-I{SOURCE}",
                            "-x", language, source, "-x", "none", SHARED, f"-Wl,-rpath,{BUILD}",
                            "-o", self.folder / "program")
                support.run(self.folder / "program")

    def test_constants_keep_their_values(self):
        checks = "".join(f'_Static_assert(({name}) == {value}, "{name}");\n'
                         for name, value in CONSTANTS.items())
        support.run("cc", "-fsyntax-only", f"-I{SOURCE}", self.write("values.c", PROGRAM + checks))


class Libraries(support.TestCase):
    def test_the_shared_library_exports_the_headers_functions_each_with_a_version(self):
        text = "".join(header.read_text() for header in HEADERS)
        declared = set(re.findall(r"^PROF_API [^(]*?(prof_\w+)\(", text, re.M))
        exported = defined_symbols("-D", SHARED)
        self.assertEqual({name.partition("@@RUNTIME_PROF_")[0] for name in exported}, declared)
        self.assertEqual([name for name in exported if "@@" not in name], [])

    def test_it_has_its_soname_and_needs_only_libc(self):
        dynamic = support.run("readelf", "-d", SHARED, env={"LC_ALL": "C"}).stdout
        self.assertIn("soname: [libruntime-prof.so.1]", dynamic)
        needed = re.findall(r"Shared library: \[(.*?)\]", dynamic)
        self.assertTrue(needed)
        for name in needed:
            self.assertRegex(name, r"^(libc|libpthread|ld-linux.*)\.so")

    def test_the_static_library_has_only_prefixed_symbols(self):
        symbols = defined_symbols("-g", STATIC)
        self.assertIn("prof_start_sampling", symbols)
        self.assertEqual([name for name in symbols if not name.startswith("prof_")], [])

    def test_the_static_library_can_go_into_a_shared_one(self):
        support.run("cc", "-shared", "-pthread", "-Wl,-z,text,-z,defs,--whole-archive", STATIC,
                    "-Wl,--no-whole-archive", "-o", self.folder / "plugin.so")
        self.assertIn("prof_command", defined_symbols("-D", self.folder / "plugin.so"))

    def test_a_static_link_takes_only_the_formats_that_it_uses(self):
        support.run("cc", f"-I{SOURCE}", SOURCE / "bench/smallest.c", STATIC, "-pthread",
                    "-o", self.folder / "smallest")
        listing = support.run("nm", self.folder / "smallest").stdout
        self.assertIn("prof_write_flat", listing)
        self.assertNotRegex(listing, r"prof_(write_(html|jfr|pprof|speedscope)|gzip|command)")

    def test_the_abi_is_that_of_the_baseline(self):
        if ".debug_info" not in support.run("readelf", "-SW", SHARED).stdout:
            support.missing("the library's debug information")
        support.run(support.require("abidiff"), "--no-added-syms", "--no-architecture",
                    "--suppressions", self.write("private", PRIVATE), BASELINE, SHARED)


# Callers hold these by pointer alone.
PRIVATE = r"""
[suppress_type]
name_regexp = ^prof_(profile|runtime|walk|fiber)$
"""

support.main()
