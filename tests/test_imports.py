import graphlib

import grimp


def test_no_module_imports_itself_by_any_path():
    """Imports inside functions, and those for annotations alone, count too."""
    graph = grimp.build_graph("pnpkit", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100
