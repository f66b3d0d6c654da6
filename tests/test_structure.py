"""The shape of the source."""

import graphlib

import grimp


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("sterling", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    ordered = list(graphlib.TopologicalSorter(imports).static_order())
    assert ordered.index("sterling.errors") < ordered.index("sterling.api.solve")
