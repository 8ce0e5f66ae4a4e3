"""Readers that we did not write give our totals."""

import gzip
import random
import re

import support

GENERATE = support.BUILD / "tests/reports/generate"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"

# The parts of pprof's schema that these tests look at. protoc checks that strings are UTF-8.
SCHEMA = """syntax = "proto3";
message Sample { repeated uint64 location = 1; repeated int64 value = 2; }
message Part { uint64 id = 1; }
message Mapping { uint64 id = 1; int64 path = 5; bool has_functions = 7; }
message Profile {
  repeated Sample sample = 2; repeated Mapping mapping = 3;
  repeated Part location = 4; repeated Part function = 5; repeated string text = 6;
}"""


def generate(*arguments, input=None):
    return support.run(GENERATE, *arguments, input=input, text=False).stdout


class OutsideReaders(support.TestCase):
    def setUp(self):
        super().setUp()
        self.example = self.write("example.pb.gz", generate("example"))

    def pprof(self, *arguments, path=None):
        return support.run(support.require("go"), "tool", "pprof", "-symbolize=local", *arguments,
                           path or self.example, cwd=self.folder,
                           env={"HOME": self.folder}).stdout

    def protoc(self, packed):
        self.write("profile.proto", SCHEMA)
        result = support.run(support.require("protoc"), "--decode=Profile", "profile.proto",
                             cwd=self.folder, input=gzip.decompress(packed), text=False)
        return result.stdout.decode()

    def test_pprof_top_gives_each_modes_total(self):
        for column, unit, total in [("cpu", "ms", "2004ms"), ("wall", "ms", "3000ms"),
                                    ("alloc_space", "B", "67108864B"), ("delay", "ms", "70ms"),
                                    ("inuse_objects", "", "64"), ("page-faults", "", "5000")]:
            top = self.pprof("-top", f"-sample_index={column}", f"-unit={unit or 'minimum'}")
            self.assertIn(f" of {total} total", top)

    def test_pprof_shows_the_first_mode_and_guest_names_as_they_are(self):
        top = self.pprof("-top", "-unit=ms")
        self.assertIn("File: shop\n", top)
        self.assertIn("Type: cpu\n", top)
        self.assertRegex(top, r"\n +1600ms .* price\n +300ms .* <lambda>\n")

    def test_pprof_tags_gives_labels_and_threads(self):
        tags = self.pprof("-tags", "-unit=ms")
        self.assertRegex(tags, r"tenant: Total 704\.0+ms\n.*: acme")
        self.assertRegex(tags, r"1300\.0+ms .*: shop\n")

    def test_pprof_list_gives_lines(self):
        self.write("shop.py", "".join(f"line{number}\n" for number in range(1, 8)))
        listing = self.pprof("-list=price", "-unit=ms")
        self.assertRegex(listing, r"1200ms +1200ms +3:line3\n +400ms +400ms +4:line4\n")

    def test_we_read_what_pprof_makes_of_our_file(self):
        self.pprof("-proto", "-output=again.pb.gz")
        for mode, total in [("cpu", 2004000000), ("wall", 3000000000), ("event", 5000)]:
            stacks = support.folded(self.folder / "again.pb.gz", "--mode", mode)
            self.assertEqual(support.total_weight(stacks), total)

    def test_protoc_finds_our_totals_and_no_mixed_sample(self):
        text = self.protoc(self.example.read_bytes())
        rows = [[int(value) for value in re.findall(r"value: (\d+)", sample)]
                for sample in re.findall(r"^sample {.*?^}", text, re.S | re.M)]
        self.assertEqual([sum(column) for column in zip(*rows)],
                         [200, 2004000000, 300, 3000000000, 4096, 64 << 20, 7, 70000000,
                          64, 1 << 20, 500, 5000])
        for row in rows:
            self.assertEqual(len({index // 2 for index, value in enumerate(row) if value}), 1, row)

    def test_any_profile_is_utf8_with_ids_in_order(self):
        for seed in range(8):
            packed = generate("random", seed)
            text = self.protoc(packed)
            for part in "mapping", "location", "function":
                ids = [int(id) for id in re.findall(rf"^{part} {{\n  id: (\d+)", text, re.M)]
                self.assertEqual(ids, list(range(1, len(ids) + 1)), f"{part}, seed {seed}")
            self.assertIn("Samples:", self.pprof("-raw", path=self.write("random.pb.gz", packed)))

    def test_flamegraph_gives_our_total_whatever_the_names(self):
        names = self.write("names.folded", "main;worker 12 30\nmain;a\x1b[2J</script>\" 5\n")
        for path, options, total in [(self.example, ["--mode", "cpu"], "2,004,000,000"),
                                     (names, [], "35")]:
            folded = support.rtprof("report", path, "--format", "folded", *options).stdout
            drawn = support.run("perl", support.require(FLAMEGRAPH), input=folded)
            self.assertEqual(drawn.stderr, "")
            self.assertIn(f"all ({total} samples", drawn.stdout)
        self.assertIn("worker_12 (30 samples", drawn.stdout)

    def test_gzip_unpacks_what_we_pack(self):
        dice = random.Random(1)
        # Uneven counts make the Huffman tree of code widths deeper than the format allows.
        skewed = dice.choices(range(256), [1 / (1 + byte) ** 1.2 for byte in range(256)], k=400000)
        far = dice.randbytes(32767)
        for content in [b"", b"a", bytes(300000), dice.randbytes(70000), bytes(skewed), far * 5,
                        (far + b"12") * 3, b"".join(b"line %d\n" % n for n in range(30000))]:
            packed = generate("gzip", input=content)
            unpacked = support.run(support.require("gzip"), "-d", input=packed, text=False).stdout
            self.assertTrue(unpacked == content, f"{len(content)} bytes came back otherwise")
            self.assertLess(len(packed), len(gzip.compress(content, 1)) * 1.1 + 100)


if __name__ == "__main__":
    support.main()
