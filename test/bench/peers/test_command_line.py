"""The choice of cases, and what bad input is told."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from kiln_peers.suites import select

KILN = os.environ["KILN_PEER_LIBRARY"]


class SelectionTest(unittest.TestCase):
    def test_names_and_rows_narrow_the_run(self):
        self.assertEqual(
            [
                (w.suite, w.name, w.rows)
                for w in select(["gemv/4096x4096", "int8", "swiglu"], [4, 64])
            ],
            [("gemv", "4096x4096", (4, 64)), ("int8", "28672x4096", (4,))],
        )


class CommandLineTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, *arguments):
        command = [sys.executable, "-m", "kiln_peers", *arguments]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def assert_refused(self, message, *arguments):
        process = self.call(*arguments)
        self.assertEqual(process.returncode, 2)
        self.assertRegex(process.stderr, f"^kiln_peers: .*{message}")

    def test_report_prints_tables_and_writes_the_plot(self):
        entrant = {"name": "other", "role": "peer", "overlap": False}
        measurement = {"entrant": entrant, "microseconds": 1, "relative_error": 0, "fault": None}
        case = {"suite": "chain", "name": "tiny", "rows": 1, "measurements": [measurement]}
        document = {"version": 1, "environment": {"GPU": "G"}, "cases": [case]}
        (self.folder / "in.json").write_text(json.dumps(document))
        self.assertIn("| tiny | 1 |", self.call("report", "in.json", "--plot", "out.svg").stdout)
        self.assertIn("chain tiny", (self.folder / "out.svg").read_text())

    def test_report_refuses_other_files(self):
        self.assert_refused("No such file.*in.json", "report", "in.json")
        for text, message in {
            "{": "in.json is not a results file",
            '{"version": 9}': "its version is 9, not 1",
            '{"version": 1}': "it lacks the key 'environment'",
        }.items():
            with self.subTest(text):
                (self.folder / "in.json").write_text(text)
                self.assert_refused(message, "report", "in.json")

    def test_run_refuses_bad_arguments(self):
        for message, arguments in {
            "no suite or case 'conv'; use gemv": ["--only", "conv"],
            r"has 3 rows; use some of \[1, 4, 8\]": ["--only", "int8", "--rows", "3"],
            "cannot load absent.so": ["--peers", "absent.so"],
            "does not export kiln_peer": ["--peers", Path(KILN).with_name("libkiln.so.0")],
            "a name of its own": ["--peers", KILN, KILN],
        }.items():
            with self.subTest(message):
                self.assert_refused(message, "run", "-o", "out.json", "--kiln", KILN, *arguments)
