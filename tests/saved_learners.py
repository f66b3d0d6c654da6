"""The saved learners in `fixtures`. Run this file to write those of format 2 again.

Each is its learner of format 1, loaded and saved. The files of format 1 are never written again,
and `learned.json` has the values and the policies that they gave when that format was current.
`learned-vectors.json` does the same for learners whose observations are vectors. Those of agents
that format 1 lacks were saved in format 2, and are not written again either.
"""

import json
from pathlib import Path

import sterling as sl

FIXTURES = Path(__file__).parent / "fixtures"
LEARNED = json.loads((FIXTURES / "learned.json").read_text())
ON_VECTORS = json.loads((FIXTURES / "learned-vectors.json").read_text())
SEARCHING = json.loads((FIXTURES / "learned-search.json").read_text())
"""For the agents that act by search, the values of the positions after some moves."""
ONLY_IN_FORMAT_2 = {"sac", "td3", "tree-strap", "alpha-zero"}


def agent_with_a_module(frozen_scale=1.0):
    """The agent of dqn-module. No file holds a module, and one of format 1 no frozen parameter."""
    import torch

    module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Tanh())
    module[0].requires_grad_(False)
    module[0].weight.copy_(frozen_scale * torch.linspace(-1, 1, 12).view(4, 3))
    module[0].bias.zero_()
    function = sl.Network(module)
    return sl.DQN(
        function=function, learning_starts=20, batch_size=4, buffer_size=50, prioritized=True
    )


def load(name, version):
    agent = agent_with_a_module() if name == "dqn-module" else None
    return sl.load(FIXTURES / f"{name}-{version}.sterling", agent=agent)


if __name__ == "__main__":
    for name in {*LEARNED, *ON_VECTORS} - ONLY_IN_FORMAT_2:
        path = FIXTURES / f"{name}-2.sterling"
        path.unlink(missing_ok=True)
        load(name, 1).save(path)
