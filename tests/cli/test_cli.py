import io
import json
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import gymnasium
import pandas as pd
import pytest

import sterling as sl
from sterling.cli.main import main

MACHINE = Path(__file__).parents[2] / "examples" / "machine.csv"


@pytest.fixture
def sterling(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("machine.csv").write_bytes(MACHINE.read_bytes())

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["sterling", *shlex.split(line)])
        with pytest.raises(SystemExit) as stop:
            main()
        output, errors = capsys.readouterr()
        assert stop.value.code == status, errors
        return errors if status else json.loads(output) if "--json" in line else output

    return run


def test_solve(sterling):
    assert "start value  6.3275" in sterling("solve Taxi-v4")
    result = sterling(
        "solve machine.csv --discount .95 --start worn --json --out p.csv --plot p.png"
    )
    assert result["policy"] == pd.read_csv("p.csv").action.tolist() == ["run", "repair", "replace"]
    assert result["start_value"] == result["values"][1]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    estimate = sterling(
        "evaluate p.csv machine.csv --discount .95 --start worn --baseline random --json"
    )
    assert estimate["value"] == pytest.approx(result["start_value"])
    assert estimate["difference"]["high"] < 0


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        ("FrozenLake-v1 --horizon 100", 0.7442),
        ("FrozenLake-v1 --set is_slippery=false --discount 1", 1),
        ("FrozenLake-v1 --set is_slippery=False --discount 1", 1),
        ("gambler --set win=0.25 --start 50", 0.25),
        ("gridworld-4x4 --start [1,2]", -3),
        ("access-control --criterion average", 2.7476),
        ("machine.csv --column cost=downtime --criterion average", 0.2308),
    ],
)
def test_solve_options(sterling, arguments, value):
    assert sterling(f"solve {arguments} --json")["start_value"] == pytest.approx(value, abs=1e-4)


def test_train_and_resume(sterling):
    options = "sarsa Taxi-v4 --seed 1 --step-size 0.5 --epsilon 'Visits(10, per=state)' --json"
    whole = sterling(f"train {options} --steps 2e5")
    sterling(f"train {options} --steps 1e5 --save taxi.sterling")
    assert (
        sterling("train resume taxi.sterling --steps 1e5 --json --out p.csv --plot c.svg") == whole
    )
    values = [
        sterling(f"evaluate {p} Taxi-v4 --exact --json")["value"]
        for p in ("p.csv", "taxi.sterling")
    ]
    assert values[0] == values[1]


def test_train_writes_diagnostics(sterling):
    train = "train sarsa cliff-walking --steps 1024 --epsilon 0.25 --seed 0"
    sterling(f"{train} --save learner --diagnostics d.csv --diagnostics d.svg")
    assert pd.read_csv("d.csv")["epsilon"].tolist() == [0.25] * 8
    assert "value_loss" in Path("d.svg").read_text()
    sterling("train resume learner --steps 1024 --diagnostics d.csv")
    assert pd.read_csv("d.csv")["step"].tolist() == list(range(128, 2_049, 128))
    assert "d.doc" in sterling(f"{train} --diagnostics d.doc", 2)
    assert "used twice" in sterling(f"{train} --diagnostics d.csv --out d.csv", 2)
    assert "reports none" in sterling("train lstd random-walk --steps 9 --diagnostics d.csv", 2)


def test_compare_takes_several_problems_and_metrics(sterling):
    options = "--steps 300 --seeds 2 --max-episode-steps 5 --vary discount=0.5,0.9 --json"
    table = sterling(
        f"compare sarsa cliff-walking --also windy-gridworld --metric length,greedy {options}"
    )
    assert table["problem"] == ["cliff-walking"] * 4 + ["windy-gridworld"] * 4
    assert table["metric"] == ["length", "length", "greedy", "greedy"] * 2
    assert table["discount"] == [0.5, 0.9] * 4
    assert table["final"][4:] == pytest.approx([5, 5, -5, -5])


@pytest.mark.parametrize(
    "env", ["FrozenLake-v1 --set is_slippery=False", "Blackjack-v1 --set natural=true"]
)
def test_an_env_with_options_resumes(sterling, env):
    sterling(f"train q-learning {env} --steps 500 --seed 0 --save learner")
    whole = sterling(f"train q-learning {env} --steps 900 --seed 0 --json")
    assert sterling("train resume learner --steps 400 --json") == whole


@pytest.mark.usefixtures("interpreted")
def test_an_env_of_the_users_resumes_once_its_module_is_imported(sterling, monkeypatch):
    Path("own_envs.py").write_text(
        "import gymnasium\ngymnasium.register('Own-v0', 'envs:endless')\n"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setitem(gymnasium.registry, "Own-v0", None)  # So that it is removed afterward.

    def forget():
        del sys.modules["own_envs"], gymnasium.registry["Own-v0"]

    del gymnasium.registry["Own-v0"]
    sterling("train q-learning own_envs:Own-v0 --steps 50 --seed 0 --save learner")
    whole = sterling("train q-learning own_envs:Own-v0 --steps 90 --seed 0 --json")
    forget()
    assert "give --import" in sterling("train resume learner --steps 40", 2)
    assert "own_envs" not in sys.modules
    assert "No module named" in sterling("train resume learner --steps 40 --import missing_envs", 2)
    assert sterling("train resume learner --steps 40 --import own_envs --json") == whole
    del sys.modules["own_envs"]


def test_list(sterling):
    listed = sterling("list --json")
    assert "double-q-learning" in listed["agents"]
    shown = sterling("list")
    assert all(name in shown for group in listed.values() for name in group)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve machine.csv", "--discount"),
        ("solve missing.csv --discount 0.9", "No such file"),
        ("solve CartPole-v1", "not a model"),
        ("solve forest --set age=4", "Did you mean 'ages'"),
        ("solve machine.csv --discount 0.9 --out machine.csv", "used twice"),
        ("solve forest --out no/p.csv", "does not exist"),
        ("train q-learning Taxi-v4 --steps 1e15 --plot curve.txt", ".png"),
        ("train q-learning Taxi-v4 --steps 10 --epsilon 2", "epsilon"),
        ("train q-learning Taxi-v4 --steps 10 --epsilon 'print(1)'", "Unknown name 'print'"),
        ("train q-learning Taxi-v4 --steps 10 --epsilon 1/10", "--epsilon takes"),
        ("train q-learnin Taxi-v4 --steps 10", "q-learning"),
        ("evaluate machine.csv Taxi-v4", "sum to"),
    ],
)
def test_bad_input(sterling, line, message):
    assert message in sterling(line, 2)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "sterling", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "solve" in result.stdout
    assert "numpy" not in result.stderr


@pytest.mark.skipif(os.name == "nt", reason="needs a POSIX terminal")
def test_progress_shows_on_a_terminal_only(monkeypatch, capsys):
    from sterling import progress

    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setenv("TERM", "xterm")
    with progress.progress("Training") as report:
        report(0.5, "[b]7 steps")
    assert capsys.readouterr().err == ""
    reader, writer = os.openpty()
    with open(writer, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with progress.progress("Training") as report:
            report(0.5, "[b]7 steps")
            shown = b""
            while b"steps" not in shown:
                shown += os.read(reader, 1_000)
    os.close(reader)
    assert b"50%" in shown
    assert b"[b]7 steps" in shown


def test_prediction_and_features(sterling):
    sterling("solve machine.csv --discount 0.9 --out policy.csv")
    options = "--discount 0.9 --policy policy.csv --behavior random --steps 1e6 --seed 0 --json"
    exact = sterling("evaluate policy.csv machine.csv --discount 0.9 --json")["values"]
    assert sterling(f"train td machine.csv {options} --n 2,3")["values"] == pytest.approx(
        exact, rel=0.05
    )
    car = sterling("train sarsa MountainCar-v0 --steps 1e3 --function 'Linear(Fourier(2))' --json")
    assert len(car["weights"]) == 9


def test_compare(sterling):
    agents = "q-learning 'Sarsa(epsilon=0.1)'"
    options = "--episodes 50 --seeds 4 --vary step-size=0.1,0.5 --out t.csv --plot t.png --json"
    result = sterling(f"compare {agents} cliff-walking {options}")
    assert result["step_size"] == [0.1, 0.5] * 2
    assert pd.read_csv("t.csv")["mean"].tolist() == pytest.approx(result["mean"])
    assert "Did you mean 'sarsa'" in sterling("compare sarsaa forest --steps 5", 2)


def test_training_a_table_imports_no_sparse_algebra():
    code = "import sys, sterling as sl; sl.train(sl.QLearning(), 'Taxi-v4', 9); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.sparse", "pandas", "matplotlib", "sklearn"} & set(modules)


def test_reading_options(sterling):
    Path("moves.csv").write_text("old;sell;sold;1\nold;keep;old;1\n")
    Path("pay.csv").write_text("old;sell;2.400\nold;keep;10\n")
    columns = "--column state=0 --column action=1 --column next_state=2 --column probability=3"
    options = f"moves.csv {columns} --rewards pay.csv --discount 0.5"
    assert "--decimal" in sterling(f"solve {options}", 2)
    assert "--terminal" in sterling(f"solve {options} --decimal ,", 2)
    options += " --decimal , --terminal sold"
    assert sterling(f"solve {options} --json")["start_value"] == pytest.approx(2400)
    assert sterling(f"evaluate random {options} --json")["value"] == pytest.approx(1205 / 0.75)
    assert sterling(f"search {options} --seed 0 --json")["action"] == "sell"
    assert "used twice" in sterling(f"solve {options} --out pay.csv", 2)


def test_a_matrix_and_a_sheet(sterling):
    Path("chain.csv").write_text(",a,b\na,0.5,0.5\nb,0,1\n")
    Path("pay.csv").write_text("state,reward\na,3\n")
    for command in ("solve", "evaluate random"):
        assert "Markov chain" in sterling(f"{command} chain.csv --discount 1", 2)
    result = sterling("solve chain.csv --rewards pay.csv --discount 1 --json")
    assert result["start_value"] == pytest.approx(6)
    sterling("solve machine.csv --discount 0.9 --out policy.xlsx")
    assert "'About'" in sterling("solve policy.xlsx --sheet Abot", 2)
    assert "--sheet is for a file" in sterling("solve forest --sheet a", 2)


@pytest.mark.parametrize(
    "line",
    [
        "train td forest --steps 100 --policy rule.csv --save rule.csv",
        "train q-learning forest --steps 100 --behavior rule.csv --out ./rule.csv",
        "train q-learning forest --steps 100 --behavior link.csv --out rule.csv",
        "compare \"TD(policy='rule.csv')\" forest --steps 100 --seeds 2 --out rule.csv",
        "compare td forest --steps 100 --seeds 2 --vary \"policy='rule.csv'\" --out rule.csv",
        "compare \"TD(policy='table.csv')\" forest --steps 100 --seeds 2 --out .",
        "search forest --planner \"MCTS(rollout='rule.csv')\" --out rule.csv",
        "evaluate random forest --baseline rule.csv --out rule.csv",
    ],
)
def test_no_output_overwrites_an_input(sterling, line):
    Path("rule.csv").write_text(text := "state,action\n0,wait\n1,wait\n2,cut\n")
    os.link("rule.csv", "link.csv")
    os.link("rule.csv", "table.csv")
    assert "used twice" in sterling(line, 2)
    assert Path("rule.csv").read_text() == Path("table.csv").read_text() == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve forest --set ages=4 --set ages=5", "gives ages twice"),
        ("train sarsa forest --steps 10 --max-episode-steps 0", "at least 1"),
        ("compare sarsa sarsa forest --steps 10", "listed twice"),
        ("evaluate random tiger --exact", "--exact needs a model"),
    ],
)
def test_options_that_would_have_no_effect(sterling, line, message):
    assert message in sterling(line, 2)


def test_goals(sterling):
    line = "FrozenLake-v1 --criterion probability --goal 15 --json"
    result = sterling(f"solve {line} --out p.csv")
    assert result["start_value"] == pytest.approx(14 / 17)
    assert (result["relative_bound"] <= 1e-6, result["goal"].index(True)) == (True, 15)
    assert sterling(f"evaluate p.csv {line}")["value"] == pytest.approx(14 / 17)
    assert sterling(f"solve {line} --avoid 0")["start_value"] == 0
    breaking = "solve machine.csv --criterion probability --goal broken --start new --json"
    assert (
        sterling(breaking)["start_value"] == sterling(f"{breaking} --maximize")["start_value"] == 1
    )
    assert sterling(f"{breaking} --minimize")["start_value"] == 0
    Path("chain.csv").write_text("state,next_state,probability\na,b,0.25\na,c,0.75\n")
    chain = "solve chain.csv --criterion probability --goal b --json"
    assert sterling(chain)["start_value"] == pytest.approx(0.25)
    assert "--maximize is for a file" in sterling("train sarsa forest --steps 1 --maximize", 2)
    assert "--constant is for a file" in sterling("solve forest --constant K=2", 2)


def test_a_prism_file(sterling):
    pytest.importorskip("stormpy")
    Path("courier.prism").write_bytes(MACHINE.with_name("courier.prism").read_bytes())
    file = "courier.prism --constant legs=3"
    asked = f"""{file} --property 'Rmin=? [ F "delivered" ]'"""
    assert "lowest total cost until the goal" in sterling(f"solve {asked} --out p.csv")
    assert sterling(f"evaluate p.csv {asked} --json")["value"] == pytest.approx(12)
    result = sterling(f"solve {file} --goal delivered --minimize --start '(1, False)' --json")
    assert result["start_value"] == pytest.approx(8)
    assert "--constant legs=" in sterling("solve courier.prism", 2)


def test_sensitivity(sterling):
    found = sterling("sensitivity forest --vary 'fire=beta(2, 8)' --vary old=1,4 --draws 9 --json")
    assert found["base_case"] == pytest.approx({"fire": 0.2, "old": 2.5})
    assert list(found["tornado"]) == ["old", "fire"]
    Path("model.py").write_text(
        "import sterling as sl\n"
        "def build(price, gain):\n"
        "    paid = {'no': {'cost': 0, 'qaly': 0}, 'yes': {'cost': price, 'qaly': gain}}\n"
        "    return sl.MDP.from_function(lambda _, a: [(1, 0, paid[a])], list(paid), 0)\n"
    )
    Path("draws.csv").write_text("price\n10\n30\n50\n70\n")
    for action in ("no", "yes"):
        Path(f"{action}.csv").write_text(f"state,action\n0,{action}\n")
    line = "sensitivity model.py:build --table draws.csv --set gain=2 --horizon 3"
    line += " --policy no=no.csv --policy yes=yes.csv"
    net = "--weight qaly=100 --weight cost=-1 --discount 0.5 --discount-of qaly=1 --no-one-way"
    found = sterling(f"{line} {net} --json")
    assert found["means"]["yes"] == pytest.approx(100 * 2 * 3 - 40 * (1 + 0.5 + 0.25))
    assert "no, by 120.0000" in sterling(f"{line} --out values.csv")
    assert pd.read_csv("values.csv")["yes: cost"].tolist() == [30, 90, 150, 210]
    curves = sterling(f"{line} --cost cost --effect qaly --willingness 30 --json")
    assert curves["acceptability"] == {"no": [0.25], "yes": [0.75]}
    assert "no distribution 'open'" in sterling("sensitivity forest --vary 'fire=open(1)'", 2)
    assert "no parameters to vary" in sterling("sensitivity machine.csv --vary p=0,1", 2)
    assert "draws.csv" in sterling(f"{line} --out draws.csv", 2)


def test_measures_and_traces(sterling):
    machine = "machine.csv --start new --horizon 3"
    result = sterling(f"solve {machine} --optimize downtime --maximize --out p.csv --json")
    assert (list(result["measures"]), result["minimize"]) == (["downtime", "cost"], False)
    weights = "--weight cost=1 --weight downtime=50 --minimize"
    result = sterling(f"solve {machine} {weights} --trace t.csv --trace t.png --json")
    total, cost, downtime = (one["value"] for one in result["measures"].values())
    assert total == pytest.approx(cost + 50 * downtime)
    assert pd.read_csv("t.csv").cost.tolist() == pytest.approx([0, 0, 0.3 * 5, cost])
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")

    result = sterling(f"evaluate random {machine} --discount 0 --discount-of downtime=1 --json")
    assert result["value"] == 0
    assert result["measures"]["downtime"]["value"] == pytest.approx(0.15 + 0.15 + 0.06 * 4)
    rates = "--discount 0.5 --discount-of downtime=1"
    result = sterling(f"evaluate random {machine} {weights} {rates} --json")
    total, cost, downtime = (one["value"] for one in result["measures"].values())
    assert downtime == pytest.approx(0.15 + 0.15 + 0.06 * 4)
    assert result["value"] == pytest.approx(total) == pytest.approx(cost + 50 * downtime)
    assert "not both" in sterling(f"solve {machine} --optimize cost --weight cost=1", 2)
    assert "needs a number" in sterling(f"solve {machine} --weight cost=high", 2)
    assert "--trace-steps" in sterling("solve forest --trace t.csv", 2)
    assert "needs --trace" in sterling("solve forest --trace-steps 3", 2)


def test_limits_and_frontiers(sterling):
    Path("jobs.csv").write_text(
        "state,action,next_state,probability,cost,hours\n"
        "due,ourselves,due,1,2,6\ndue,hire,due,1,10,2\ndue,both,due,1,9,4\n"
    )
    jobs = "jobs.csv --criterion average"
    result = sterling(f"solve {jobs} --at-most hours=3 --out p.csv --plot p.png --json")
    assert (result["start_value"], result["prices"]["hours"]) == pytest.approx((8, 2))
    assert sterling(f"evaluate p.csv {jobs} --json")["value"] == pytest.approx(8)
    assert "reached is 6." in sterling(f"solve {jobs} --at-least hours=7", status=2)
    options = "--lower hours --willingness 3 --best-out best.csv --plot f.svg --json"
    result = sterling(f"frontier {jobs} cost hours {options}")
    assert [row["ratio"] for row in result["table"]] == [None, pytest.approx(2)]
    assert list(pd.read_csv("best.csv").action) == ["hire"]
    given = "--policy mixed=p.csv --policy any=random --policy hire=best.csv --lower hours"
    result = sterling(f"frontier {jobs} cost hours {given} --json")
    assert [row["policy"] for row in result["table"]] == ["any", "mixed", "hire"]


def test_solve_with_ambiguity_and_a_temperature(sterling):
    model = "machine.csv --discount .95 --start new"
    robust = sterling(f"solve {model} --ambiguity .2 --json --out p.csv")
    # The machine wears with a probability of 0.4, and is then repaired for 5.
    assert robust["start_value"] == pytest.approx(0.95 * 0.4 * 5 / (0.05 * (1 + 0.95 * 0.4)))
    estimate = sterling(f"evaluate p.csv {model} --ambiguity .2 --json")
    assert estimate["value"] == pytest.approx(robust["start_value"])
    assert estimate["ambiguity"] == robust["ambiguity"] == 0.2
    logit = sterling(f"solve {model} --temperature 2 --json --plot p.png")
    assert logit["temperature"] == 2
    assert 0 < logit["probabilities"][1][0] < logit["probabilities"][1][1]
    assert "neither a file nor" in sterling(f"solve {model} --ambiguity 0,2", status=2)


def test_rules(sterling):
    result = sterling("solve forest --horizon 9 --rules 3 --rules-out rules.csv --json")
    assert len(result["rules"]["table"]) == len(pd.read_csv("rules.csv")) <= 3
    value = sterling("evaluate rules.csv forest --horizon 9 --json")["value"]
    assert result["rules"]["loss"] == pytest.approx(result["start_value"] - value, abs=1e-9)
    assert "always: wait" in sterling("solve forest --rules 2 --no-sums")
    machine = sterling("solve machine.csv --discount .95 --rules 2")
    assert "wherever it is available: repair" in machine
    assert "need --rules" in sterling("solve forest --rules-out rules.csv", 2)
    assert "not for a POMDP" in sterling("solve tiger --rules 2", 2)


def test_tune(sterling):
    Path("mine.py").write_text(
        "def rule(age, limit, early): return 'wait' if age > limit else early"
    )
    line = "tune mine.py forest --vary early=cut,wait --vary"
    result = sterling(f"{line} 'limit=range(3)' --out tried.csv --json")
    assert result["parameters"] == {"early": "wait", "limit": 0}
    assert [row["value"] for row in result["table"]] == pytest.approx(
        pd.read_csv("tried.csv").value
    )
    assert "4 combinations" in sterling(f"{line} limit=0,1")
    assert "whole numbers" in sterling(f"{line} 'limit=range(0.5)'", 2)
    assert "no function 'other'" in sterling("tune mine.py:other forest --vary a=1", 2)
    assert "a Python function" in sterling("tune policy.csv forest --vary a=1", 2)


@pytest.mark.usefixtures("interpreted")
def test_record(sterling):
    options = "--episodes 2 --max-episode-steps 3 --fps 10 --seed 1 --json"
    result = sterling(f"record random cliff-walking walk.gif {options}")
    assert (result["frames"], result["fps"], result["seed"]) == (8, 10, 1)
    assert Path("walk.gif").read_bytes().startswith(b"GIF89a")
    assert ".gif or .mp4" in sterling("record random cliff-walking walk.avi", status=2)


def test_train_says_that_no_episode_terminated(sterling):
    line = "train q-learning cliff-walking --steps 100 --max-episode-steps 5"
    assert "none has terminated" in sterling(line)
    assert "none has terminated" in sterling(f"{line} --json")["warning"]


NIM = """
import gymnasium
import sterling as sl

class Nim:
    def __init__(self, stones):
        self.stones = stones

    def start(self, out, rng):
        out[:] = self.stones, 0

    def player(self, state):
        return int(state[1])

    def sample(self, state, action, out, rng):
        out[:] = max(state[0] - action - 1, 0), 1 - state[1]
        return (1 - 2 * state[1]) * (out[0] == 0), out[0] == 0

def build(stones=4):
    return sl.Game(Nim(stones), gymnasium.spaces.MultiDiscrete([8, 2]), ["one", "two"], name="nim")
"""


@pytest.fixture
def typed(sterling, monkeypatch):
    """Writes nim.py, and returns a function that sets what the person types."""
    Path("nim.py").write_text(NIM)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda keys: monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(keys), "utf-8")
    )


@pytest.mark.usefixtures("interpreted")
def test_a_script_gives_the_game_to_train_on(sterling, typed):
    Path("nim.py").write_text(NIM + "\n\ndef number():\n    return 1\n")
    sterling("train alpha-zero nim.py --steps 4 --envs 2 --simulations 2 --save nim.sterling")
    assert sl.load("nim.sterling").steps == 4
    assert "must return a game" in sterling("train alpha-zero nim.py:number --steps 4", 2)
    assert "is a script" in sterling("train alpha-zero nim.py --steps 4 --minimize", 2)


@pytest.mark.parametrize(
    ("options", "keys", "ending"),
    [
        ("", b"one\ntwo\n", "You win."),
        ("", b"three\n\n\xff\x1b[2J\n TWO \n", "You lose."),
        ("--first computer", b"one\n", "You lose."),
        ("--first computer --set stones=3", b"two\n", "You win."),
        ("", b"quit\none\n", "You left the game."),
        ("", b"", "You left the game."),
    ],
)
def test_a_person_plays(sterling, typed, options, keys, ending):
    typed(keys)
    output = sterling(f"play nim.py alpha-beta {options}")
    assert output.endswith(f"{ending}\n")
    assert output.count("is not a legal move") == 2 * (b"three" in keys)
    assert "\x1b" not in output


def test_ctrl_c_ends_a_game(sterling, monkeypatch):
    def interrupt(prompt):
        raise KeyboardInterrupt

    monkeypatch.setattr("builtins.input", interrupt)
    assert sterling("play connect-four random", 130) == ""


def test_saved_learners_play_a_tournament(sterling, typed, interpreted):
    game = runpy.run_path("nim.py")["build"]()
    sl.train(sl.ActorCritic(), game, steps=0).save("actor.sterling")
    sl.train(sl.QLearning(), game, steps=0).save("q.sterling")
    line = "play nim.py actor.sterling q.sterling random --games 10 --opening 0 --seed 0 --json"
    searching = sterling(f"{line} --simulations 200 --out t.csv --plot t.svg")
    alone = sterling(f"{line} --no-search")
    assert next(iter(searching["ratings"])) == "actor.sterling"
    assert (
        searching["ratings"]["actor.sterling"]["value"]
        > alone["ratings"]["actor.sterling"]["value"]
    )
    assert [pair["wins"] for pair in searching["pairs"]] == pd.read_csv("t.csv").wins.tolist()
    assert "this problem has" in sterling("play tic-tac-toe q.sterling", 2)
    assert "--seconds is for a search" in sterling("play nim.py q.sterling --seconds 1", 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("student", "is not a game"),
        ("nim.py --set piles=2", "does not fit what --set gives"),
        ("tic-tac-toe mtcs", "Did you mean 'mcts'"),
        ("tic-tac-toe lost.sterling", "There is no file"),
        ("tic-tac-toe --first me", "Choose from: you, computer"),
        ("tic-tac-toe --json", "--json is for a tournament"),
        ("tic-tac-toe --no-search", "is for a saved learner"),
        ("tic-tac-toe mcts random --first you", "swap seats"),
        ("tic-tac-toe mcts mcts", "listed twice"),
    ],
)
def test_play_refuses(sterling, typed, arguments, message):
    assert message in sterling(f"play {arguments}", 2)


@pytest.mark.usefixtures("interpreted")
def test_training_against_an_opponent(sterling):
    train = "train q-learning tic-tac-toe --steps 5"
    assert "AlphaBeta(depth=1)" in sterling(f"{train} --opponent 'AlphaBeta(depth=1)' --save a")
    assert "AlphaBeta(depth=1)" in sterling("train resume a --steps 5")
    assert "a, from both seats" in sterling(f"{train} --opponent a --save b")
    assert "--opponent" in sterling("train resume b --steps 5", 2)
    assert "random, from both seats" in sterling("train resume b --steps 5 --opponent random")
    assert "is no file" in sterling(f"{train} --opponent nobody", 2)
