"""Native frames get the names that binutils gives, whatever has become of their files."""

import pathlib
import re

import support

HERE = pathlib.Path(__file__).resolve().parent
NAMER = support.BUILD / "tests/unwinding/namer"


def tool(*command):
    return support.run(*command).stdout


def symbols(path):
    lines = map(str.split, tool("nm", "--defined-only", path).splitlines())
    return {name: int(address, 16) for address, _, name in lines}


def build_id(path):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", path))[1]


class Names(support.TestCase):
    def plugin(self, file, *flags, name="hidden", room=200, source="plugin.c"):
        path = self.folder / file
        tool("gcc", "-O1", "-shared", "-fPIC", "-Wl,--build-id", f"-DNAME={name}", f"-DROOM={room}",
             *flags, HERE / source, "-o", path)
        return path

    def namer(self, *words, program=NAMER, **options):
        return support.run(program, *words, cwd=self.folder, **options).stdout

    def at(self, library, symbol, offsets, **options):
        words = [word for offset in offsets for word in ("at", symbol, offset)]
        lines = self.namer("load", library, *words, **options).splitlines()
        return [line.split("\t")[1:] for line in lines]

    def test_a_static_function_in_a_library_loaded_later_has_its_name(self):
        self.assertRegex(self.namer("load", self.plugin("a.so"), "call", "print"),
                         r" hidden entry obey main .*root\n$")

    def test_a_location_has_the_offsets_and_build_id_that_pprof_needs(self):
        path = self.plugin("a.so")
        listing = tool("objdump", "-dF", path)
        in_file = int(re.search(r"<entry> \(File Offset: (\w+)\):", listing)[1], 16)
        self.assertEqual(self.at("./a.so", "entry", [5]),
                         [["entry", "5", "0", str(path), build_id(path), str(in_file + 5)]])

    def test_a_second_plugin_at_the_same_address_has_its_own_names_and_rules(self):
        for flag in "-Wl,--build-id", "-Wl,--build-id=none":
            first = self.plugin("a.so", flag, name="first", room=300)
            second = self.plugin("b.so", flag, name="other", room=900)
            visits = [word for path in (first, second, first)
                      for word in ("load", path, "call", "unload")]
            stacks = [line.split() for line in self.namer(*visits, "print").splitlines()]
            self.assertEqual([stack[2:5] + stack[-1:] for stack in stacks],
                             [[name, "entry", "obey", "root"]
                              for name in ("first", "other", "first")])
            self.assertEqual(len({stack[1] for stack in stacks}), 1, "they share no address")

    def test_stripped_code_is_named_by_its_start_even_when_unloaded(self):
        path = self.plugin("a.so")
        expected = f" a.so+{symbols(path)['hidden']:#x} entry obey "
        tool("strip", path)
        self.assertIn(expected, self.namer("load", path, "call", "print"))
        self.assertIn(expected, self.namer("load", path, "call", "unload", "print"))

    def test_a_replaced_file_lends_no_names(self):
        for flag in "-Wl,--build-id", "-Wl,--build-id=none":
            path = self.plugin("a.so", flag, name="first", room=300)
            start = symbols(path)["first"]
            self.plugin("b.so", flag, name="other", room=900)
            output = self.namer("load", path, "call", "run", "mv b.so a.so", "print")
            self.assertIn(f" a.so+{start:#x} entry obey ", output)
            self.assertIn("a.so was replaced on disk", output)

    def test_a_deleted_library_keeps_its_exported_names(self):
        for style in "gnu", "sysv":
            path = self.plugin("a.so", f"-Wl,--hash-style={style}")
            output = self.namer("load", path, "call", "run", "rm a.so", "print")
            self.assertRegex(output, r" a.so\+0x\w+ entry obey ")
            self.assertRegex(output, "cannot read symbols from .*a.so .No such file")

    def test_a_renamed_library_and_a_deleted_program_keep_all_their_names(self):
        program = self.write("copy", NAMER.read_bytes())
        program.chmod(0o700)
        output = self.namer("load", self.plugin("a.so"), "call", "run", "rm copy; mv a.so b.so",
                            "print", program=program)
        self.assertRegex(output, r" hidden entry obey main .*root\n$")

    def test_a_debug_file_is_found_by_build_id_or_by_link(self):
        path = self.plugin("a.so")
        debug = self.folder / f".build-id/{build_id(path)[:2]}/{build_id(path)[2:]}.debug"
        debug.parent.mkdir(parents=True)
        tool("objcopy", "--only-keep-debug", path, debug)
        tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", path)
        visit = "load", path, "call", "print"
        self.assertNotIn(" hidden ", self.namer(*visit))
        self.assertIn(" hidden entry ", self.namer("debug", self.folder, *visit))
        debug.rename(self.folder / debug.name)
        self.assertIn(" hidden entry ", self.namer(*visit))
        self.plugin(debug.name, name="other", room=900)
        self.assertNotIn(" other ", self.namer(*visit))

    def test_plt_entries_are_named_as_objdump_names_them(self):
        for flags in [], ["-fcf-protection", "-Wl,-z,ibtplt"]:
            path = self.plugin("a.so", *flags, "-Wl,--defsym=resume_stepping=0",
                               source="workload.c")
            entries = re.findall(r"^(\w+) <(\w+@plt)>:", tool("objdump", "-d", path), re.MULTILINE)
            base = symbols(path)["workload"]
            seen = self.at(path, "workload", [int(start, 16) + 5 - base for start, _ in entries])
            self.assertGreater(len(entries), 10)
            self.assertEqual([place[:2] for place in seen], [[name, "5"] for _, name in entries])

    def test_the_public_alias_is_preferred(self):
        for alias, name in ("__libc_malloc", "malloc"), ("__write", "write"):
            self.assertEqual(self.at("libc.so.6", alias, [1])[0][0], name)

    def test_the_vdso_has_names(self):
        self.assertEqual(self.at("linux-vdso.so.1", "__vdso_getcpu", [0])[0][0], "getcpu")

    def test_cpp_names_are_demangled_when_the_process_has_a_demangler(self):
        name = "_ZN7example7throwerEi"
        path = self.plugin("a.so", name=name)
        self.assertIn(f" {name} ", self.namer("load", path, "call", "print"))
        self.assertIn(" example::thrower(int) ",
                      self.namer("load", path, "call", "print",
                                 env={"LD_PRELOAD": "libstdc++.so.6"}))
        self.assertIn(" example::thrower(int) ",
                      self.namer("load", "libstdc++.so.6", "unload", "load", path, "call", "print"))


if __name__ == "__main__":
    support.main()
