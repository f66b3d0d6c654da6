"""Storm on its own benchmark set. It builds each model once, and only checking is timed."""

import stormpy

from benchmarks import qvbs
from benchmarks.timing import best_of

METHODS = {
    "topological": "TOPOLOGICAL",
    "ovi": "OPTIMISTIC_VALUE_ITERATION",
    "ii": "INTERVAL_ITERATION",
    "svi": "SOUND_VALUE_ITERATION",
}


def check(name):
    """Sound to a relative 1e-6 by default, and to an absolute 1e-6 by a named method."""
    instance = qvbs.instances()[name]
    text = (qvbs.FOLDER / instance["file"]).read_text("utf-8-sig")
    wanted = [instance["property"]]
    jani, queries = stormpy.parse_jani_model_from_string(text, property_filter=wanted)
    jani, [query] = stormpy.instantiate_constants(jani, instance["constants"], queries)
    model = stormpy.build_model(jani, [query])

    formula = query.get_raw_formula()
    method = instance["storm_method"]
    environment = stormpy.environments.sound()
    if method in METHODS:
        settings = environment.solver().min_max()
        settings.method = getattr(stormpy.environments.MinMaxMethod, METHODS[method])
        settings.relative_termination_criterion = False
    seconds, _ = best_of(lambda: stormpy.model_checking(model, formula, environment=environment), 2)
    return {"peer": f"storm/{method}", "seconds": seconds}
