"""Our speedscope, JFR and folded files, read by other people's readers."""

import collections
import itertools
import json
import re

import support
import tools

SECOND = 10**9
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
VALIDATE = """
const Ajv = require('ajv');
const ajv = new Ajv({ strict: false });
const valid = ajv.compile(require('speedscope/dist/release/file-format-schema.json'));
for (const file of process.argv.slice(1)) {
  if (!valid(require(file))) throw new Error(`${file}: ${ajv.errorsText(valid.errors)}`);
}
"""
PLAIN_NAMES = {
    "</script><script>alert(1)</script>", "say \"hi\" 'there' \\", "semi;colon 12",
    r"line\x0abreak\x0d\x0a", r"\x1b[31mred\x1b]0;title\x07", r"broken \xff\xc3( \xed\xa0\x80",
    "café 🔥 \\xe2\\x80\\xa8"}


def jfr(*arguments):
    quick_start = ("-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-J-Dfile.encoding=UTF-8",
                   "-J-Dstdout.encoding=UTF-8")
    return support.run(support.require("jfr"), *quick_start, *arguments).stdout


def jfr_events(path):
    events = collections.defaultdict(list)
    recording = json.loads(jfr("print", "--json", "--stack-depth", 9, path))["recording"]
    for event in recording["events"]:
        events[event["type"]].append(event["values"])
    return events


def nanoseconds(duration):
    return round(float(re.fullmatch(r"PT([\d.]+)S", duration)[1]) * SECOND)


def frames_of(event):
    return [frame["method"]["name"] for frame in event["stackTrace"]["frames"]]


class Speedscope(support.TestCase):
    def load(self, kind):
        return json.loads(tools.fixture(kind, self.folder / "x.speedscope.json").read_bytes())

    def test_files_fit_the_schema(self):
        files = [tools.fixture(kind, self.folder / f"{kind}.speedscope.json")
                 for kind in ("known", "timed", "hostile", "empty")]
        tools.node("-e", VALIDATE, *files)
        for file in files:  # what the schema cannot say
            data = json.loads(file.read_bytes())
            for profile in data["profiles"]:
                self.assertEqual(len(profile["samples"]), len(profile["weights"]))
                self.assertEqual(sum(profile["weights"]), profile["endValue"])
                for stack in profile["samples"]:
                    self.assertLess(max(stack), len(data["shared"]["frames"]))

    def test_each_mode_and_thread_is_a_profile(self):
        seen = [(each["name"], each["unit"], each["endValue"])
                for each in self.load("known")["profiles"]]
        self.assertEqual(seen, [
            ("CPU time, main (thread 100)", "nanoseconds", 8 * SECOND),
            ("CPU time, worker (thread 101)", "nanoseconds", 2 * SECOND),
            ("Wall time, main (thread 100)", "nanoseconds", 8 * SECOND),
            ("Wall time, worker (thread 101)", "nanoseconds", 12 * SECOND),
            ("Allocation, main (thread 100)", "bytes", 4 << 20),
            ("Lock waits, worker (thread 101)", "nanoseconds", SECOND * 3 // 10),
            ("Live memory, main (thread 100)", "bytes", 1 << 20),
            ("page-faults, main (thread 100)", "none", 5000)])

    def test_samples_are_in_time_order(self):
        data = self.load("timed")
        names = [frame["name"] for frame in data["shared"]["frames"]]
        stacks = [[names[frame] for frame in stack] for stack in data["profiles"][0]["samples"]]
        runs = [(stack, len(list(same))) for stack, same in itertools.groupby(stacks)]
        self.assertEqual(runs, [(["main", "early"], 100), (["main", "late"], 300)])

    def test_names_stay_text(self):
        data = self.load("hostile")
        self.assertLess(PLAIN_NAMES, {frame["name"] for frame in data["shared"]["frames"]})
        self.assertEqual(sum(each["endValue"] for each in data["profiles"]), 10 * SECOND)


class Jfr(support.TestCase):
    def test_the_summary_counts_an_event_for_each_period_or_sample(self):
        summary = jfr("summary", tools.fixture("known", self.folder / "x.jfr"))
        for name, count in {"jdk.ExecutionSample": 1000, "profiler.WallClockSample": 2000,
                            "jdk.ObjectAllocationSample": 10, "jdk.JavaMonitorEnter": 7}.items():
            self.assertRegex(summary, rf"{name} +{count} ")

    def test_events_have_our_totals_stacks_and_threads(self):
        events = jfr_events(tools.fixture("known", self.folder / "x.jfr"))
        for name, field, read, total in [
                ("jdk.ExecutionSample", "weight", nanoseconds, 10 * SECOND),
                ("profiler.WallClockSample", "weight", nanoseconds, 20 * SECOND),
                ("jdk.ObjectAllocationSample", "weight", int, 4 << 20),
                ("jdk.ObjectAllocationSample", "objects", int, 1100),
                ("jdk.JavaMonitorEnter", "duration", nanoseconds, SECOND * 3 // 10),
                ("profiler.LiveObject", "allocationSize", int, 1 << 20),
                ("profiler.CounterSample", "events", int, 5000)]:
            self.assertEqual(sum(read(event[field]) for event in events[name]), total, name)
        stacks = collections.Counter((event["sampledThread"]["osName"], *frames_of(event))
                                     for event in events["jdk.ExecutionSample"])
        self.assertEqual(stacks["main", "sqrt", "physics", "update", "main"], 400)
        self.assertEqual(stacks["worker", "sqrt", "compress", "start"], 200)
        states = [event["state"] for event in events["profiler.WallClockSample"]]
        self.assertEqual(states.count("STATE_SLEEPING"), 1200)
        self.assertEqual(events["jdk.ObjectAllocationSample"][0]["objectClass"]["name"], "table")
        self.assertEqual(events["jdk.JavaMonitorEnter"][0]["labels"], "tenant=acme")

    def test_events_keep_their_times(self):
        text = jfr("print", "--xml", "--stack-depth", 0, "--events", "ExecutionSample",
                   tools.fixture("timed", self.folder / "x.jfr"))
        seconds = collections.Counter(re.findall(r'name="startTime">[^<]*T\d+:\d+:(\d+)', text))
        self.assertEqual(seconds, {"20": 100, "21": 100, "22": 100, "23": 100})

    def test_names_stay_text(self):
        text = jfr("print", tools.fixture("hostile", self.folder / "x.jfr"))
        self.assertEqual(text.count("jdk.ExecutionSample {"), 1000)
        self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\ufffd]")
        for name in PLAIN_NAMES:
            self.assertIn(f".{name}() line:", text)

    def test_an_empty_profile_is_a_recording(self):
        self.assertEqual(jfr_events(tools.fixture("bare", self.folder / "x.jfr")), {})


class Text(support.TestCase):
    def test_flamegraph_pl_reads_hostile_names_with_our_total(self):
        folded = tools.fixture("hostile", self.folder / "x.folded")
        result = support.run("perl", support.require(FLAMEGRAPH), folded)
        self.assertEqual(result.stderr, "")
        self.assertIn("all (10,000,000,000 samples, 100%)", result.stdout)
        self.assertEqual(result.stdout.count("(1,000,000,000 samples, 10.00%)</title>"), 10)

    def test_names_stay_text_in_every_text_format(self):
        stored = tools.fixture("hostile", self.folder / "x.pb.gz")
        commands = [("report", stored, "--format", name)
                    for name in ("flat", "graph", "hot", "folded", "html", "speedscope")]
        commands += [("diff", stored, stored, "--format", name) for name in ("flat", "html")]
        for command in commands:
            text = support.rtprof(*command).stdout
            self.assertNotRegex(text, "[\x00-\x09\x0b-\x1f\u2028\udc80-\udcff]", command)
            self.assertNotIn("line\nbreak", text, command)
            self.assertIn("[31mred", text, command)


if __name__ == "__main__":
    support.main()
