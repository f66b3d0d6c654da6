"""The shape of the source."""

import graphlib
import subprocess
import sys

import grimp


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("sterling", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    ordered = list(graphlib.TopologicalSorter(imports).static_order())
    assert ordered.index("sterling.errors") < ordered.index("sterling.api.solve")


def test_training_one_agent_imports_no_other():
    script = "import sys, sterling as sl; sl.train, sl.evaluate, sl.QLearning; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "sterling.agents.control.q_learning" in modules
    assert "sterling.agents.registry" not in modules
