"""Tables and the plot, from results that went through their file."""

import re
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from kiln_peers.plot import to_svg
from kiln_peers.results import Case, Entrant, Measurement, Results, Role, load, save
from kiln_peers.tables import to_markdown, to_table

DOCS = Path(__file__).parents[3] / "docs"
KILN = Entrant("Kiln", Role.KILN)
OVERLAP = Entrant("Kiln", Role.KILN, overlap=True)
READ = Entrant("read", Role.LIMIT)
SLOW = Entrant("slow", Role.PEER)
FAST = Entrant("fast", Role.PEER)


def results_of(*measurements):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        save(Results({"GPU": "A <&> B"}, [Case("gemv", "8x8", 4, list(measurements))]), path)
        return load(path)


class ReportTest(unittest.TestCase):
    def setUp(self):
        times = {KILN: 20, OVERLAP: 5, READ: 4, SLOW: 30, FAST: 10}
        self.results = results_of(*(Measurement(*item) for item in times.items()))

    def test_a_table_compares_kiln_with_the_fastest_peer(self):
        self.assertIn(
            "| Case | M | Kiln | Kiln overlap | read | slow | fast | Speedup | Speedup overlap |\n"
            "| --- | --: | --: | --: | --: | --: | --: | --: | --: |\n"
            "| 8x8 | 4 | 20.0 | 5.00 | 4.00 | 30.0 | 10.0 | 0.50 | 2.00 |\n",
            to_markdown(self.results),
        )

    def test_on_a_cpu_the_second_entry_rounds_its_activations(self):
        rounding = Measurement(Entrant("Kiln", Role.KILN, int8=True), 5)
        results = results_of(Measurement(KILN, 20), rounding, Measurement(FAST, 10))
        results.environment = {"CPU": "Z"}
        self.assertIn("| Kiln | Kiln int8 | fast | Speedup | Speedup int8 |", to_markdown(results))
        self.assertIn("| 20.0 | 5.00 | 10.0 | 0.50 | 2.00 |", to_markdown(results))
        self.assertIn("Kiln with int8", to_svg(results))

    def test_faults_are_marked_and_named(self):
        text = to_markdown(
            results_of(
                Measurement(KILN, 20),
                Measurement(SLOW, fault="no kernel\nand a long log"),
                Measurement(FAST, 10, 1.4, "wrong"),
            )
        )
        self.assertIn("| 8x8 | 4 | 20.0 | failed | 10.0? | 0.50? |\n", text)
        self.assertIn("- slow, gemv/8x8, M = 4: no kernel\n- fast, gemv/8x8, M = 4: wrong\n", text)

    def test_the_plot_draws_a_loss_as_long_as_an_equal_win(self):
        panel = ElementTree.fromstring(to_svg(self.results)).find("{*}g")
        loss, win = (panel.find(f"{{*}}rect[@class='{bar}']") for bar in ("plain", "option"))
        self.assertEqual(loss.get("height"), win.get("height"))
        self.assertAlmostEqual(
            float(win.get("y")) + float(win.get("height")), float(loss.get("y")), delta=0.11
        )

    def test_the_plot_marks_what_could_not_run(self):
        svg = to_svg(results_of(Measurement(KILN, fault="no kernel"), Measurement(FAST, 10)))
        self.assertIn("n/a", ElementTree.fromstring(svg).itertext())

    def test_a_model_is_reported_in_tokens_a_second(self):
        results = Results({}, [Case("model", "m", 512, [Measurement(KILN, 20000)])])
        self.assertEqual(to_table(results).splitlines()[-1], "| m | 512 | 25600 |")


class PublishedFiguresTest(unittest.TestCase):
    def test_the_plots_and_the_tables_come_from_the_raw_results(self):
        parts = {
            f"{file.stem}-{case.suite}": results.of_suite(case.suite)
            for file in (DOCS / "results").glob("*.json")
            for results in [load(file)]
            for case in results.cases
        }
        page = (DOCS / "performance.md").read_text()
        plots = re.findall(r"\(results/(.+)\.svg\)", page)
        tables = re.findall(r"^\| Case \| M .*(?:\n\|.*)+", page, re.MULTILINE)
        self.assertTrue(plots and tables)
        for name in plots:
            self.assertEqual((DOCS / f"results/{name}.svg").read_text(), to_svg(parts[name]), name)
        for table in tables:
            self.assertIn(table, map(to_table, parts.values()))
