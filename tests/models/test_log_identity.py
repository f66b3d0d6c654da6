"""The episodes that chose a policy are found again, and no others are."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sterling as sl
from sterling.formats.table import table_of_frame
from sterling.formats.tables import read_table
from sterling.models.log_identity import episodes_that_chose, provenance_of, split_episodes
from sterling.policies.provenance import combined, provenance_in, read_provenance, with_provenance
from sterling.spaces import Labels

KINDS = ["clicks", "rare clicks", "sales", "people", "walks", "stores"]


def frame_of(kind, seed, episodes=400):
    """Logs whose episodes range from all distinct to nearly all alike."""
    rng = np.random.default_rng(seed)
    lengths = np.ones(episodes, int)
    if kind == "walks":
        lengths = rng.geometric(0.12, episodes)
    elif kind == "stores":
        lengths *= 30
    rows = lengths.sum()
    frame = pd.DataFrame({"episode": np.repeat(np.arange(episodes), lengths)})
    frame["state"] = rng.normal(size=rows) if kind == "people" else rng.integers(3, size=rows)
    frame["action"] = rng.choice(["wait", "call"], rows)
    clicks = 1.0 * (rng.random(rows) < (0.02 if kind == "rare clicks" else 0.3))
    frame["reward"] = rng.normal(size=rows) if kind == "sales" else clicks
    return frame


def log_of(frame, episodes=None):
    """With the given episodes, in that order."""
    if episodes is not None:
        rows = frame.groupby("episode").indices
        frame = frame.iloc[np.concatenate([rows[episode] for episode in episodes])]
        frame = frame.assign(episode=pd.factorize(frame.episode)[0])
    return sl.Log(frame, ends="terminated")


def as_token(provenance):
    return read_provenance(table_of_frame(with_provenance({"a": np.zeros(1)}, provenance), {}))


def contents(log, episodes):
    steps = log.select(episodes).to_frame().drop(columns="episode")
    return sorted(map(tuple, steps.astype(str).to_numpy()))


@pytest.mark.parametrize("kind", KINDS)
def test_independent_logs_lose_no_episodes(kind):
    sizes = [6, 12, 25, 50, 100, 100, 100, 100, 400, 400]
    logs = [log_of(frame_of(kind, seed, size)) for seed, size in enumerate(sizes)]
    for one in logs:
        both = provenance_of(one), as_token(provenance_of(one))
        for other in logs:
            if other is not one:
                assert not any(episodes_that_chose(each, other).any() for each in both)


@pytest.mark.parametrize("kind", ["rare clicks", "people"])
def test_the_same_design_with_new_rewards_is_another_log(kind):
    first = frame_of(kind, 0)
    second = first.assign(reward=frame_of(kind, 1).reward)
    assert not episodes_that_chose(provenance_of(log_of(first)), log_of(second)).any()


def test_equal_episodes_are_known_only_as_the_same_log():
    columns = {"action": ["a"] * 50, "reward": [1] * 50}
    log = sl.Log(columns)
    provenance = provenance_of(log.select(slice(20)))
    assert episodes_that_chose(provenance, log).tolist() == [True] * 20 + [False] * 30
    assert not episodes_that_chose(provenance, sl.Log(columns)).any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", [lambda provenance: provenance, as_token])
def test_a_log_is_known_again(kind, form):
    frame = frame_of(kind, 0)
    log = log_of(frame, range(100, 300))
    half = split_episodes(log, 0.5, seed=3)
    assert half.sum() == 100
    provenance = form(provenance_of(log, 0.5, seed=3))

    again = log_of(frame, range(100, 300))
    assert (episodes_that_chose(provenance, again) == half).all()
    assert (episodes_that_chose(provenance, again.select([7, 2, 9])) == half[[7, 2, 9]]).all()
    assert (episodes_that_chose(provenance, log_of(frame)) == np.pad(half, 100)).all()
    other_states = log_of(frame.assign(state=0), range(100, 300))
    assert episodes_that_chose(provenance, other_states)[half].all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_order_of_episodes_does_not_matter(kind):
    frame = frame_of(kind, 0, 150)
    log, shuffled = log_of(frame), log_of(frame, np.random.default_rng(0).permutation(150))
    half = contents(log, split_episodes(log, 0.5, seed=1))
    assert contents(log, split_episodes(log, 0.5, seed=2)) != half
    provenance = provenance_of(log, 0.5, seed=1)
    assert contents(shuffled, episodes_that_chose(provenance, shuffled)) == half
    # A table's short record cannot say which half it was, so none of the episodes is trusted.
    assert episodes_that_chose(as_token(provenance), shuffled).all()


@pytest.mark.parametrize("kind", KINDS)
def test_overlapping_slices_share_their_overlap(kind):
    frame = frame_of(kind, 0)
    chose = episodes_that_chose(
        provenance_of(log_of(frame, range(250))), log_of(frame, range(120, 400))
    )
    assert chose.tolist() == [True] * 130 + [False] * 150


@pytest.mark.parametrize("kind", ["sales", "people", "stores"])
def test_random_splits_of_distinct_episodes_share_their_overlap(kind):
    frame, rng = frame_of(kind, 0), np.random.default_rng(1)
    old, new = rng.permutation(400)[:250], rng.permutation(400)[:250]
    chose = episodes_that_chose(provenance_of(log_of(frame, old)), log_of(frame, new))
    assert (chose == np.isin(new, old)).all()


def test_long_episodes_that_have_grown_are_known():
    frame = frame_of("clicks", 0, 1_500).assign(episode=np.repeat(np.arange(5), 300))
    earlier = frame[(frame.index % 300 < 200) & (frame.episode < 3)]
    chose = episodes_that_chose(provenance_of(log_of(earlier)), log_of(frame))
    assert chose.tolist() == [True, True, True, False, False]


def test_a_table_of_a_scattered_selection_spares_only_what_was_held_out():
    log = log_of(frame_of("sales", 0))
    even = np.arange(400) % 2 == 0
    token = as_token(provenance_of(log.select(even)))
    assert episodes_that_chose(token, log)[even].all()
    assert episodes_that_chose(token, log.select(even)).all()
    assert not episodes_that_chose(token, log.select(~even)).any()


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_files_keep_a_log_and_a_provenance(ending, tmp_path):
    log = log_of(frame_of("sales", 0, 50))
    policy = sl.Policy.deterministic(Labels([0, 1]), Labels(["call"]), np.zeros(2, int))
    policy = replace(policy, provenance=provenance_of(log, 0.3, seed=2**63))
    assert list(policy.to_frame()) == ["state", "action"]
    pickle.loads(pickle.dumps(policy.greedy())).save(tmp_path / f"policy.{ending}")
    log.save(tmp_path / f"log.{ending}")
    provenance = read_provenance(read_table(tmp_path / f"policy.{ending}", {}))
    chose = episodes_that_chose(provenance, sl.read_log(tmp_path / f"log.{ending}"))
    assert (chose == split_episodes(log, 0.3, seed=2**63)).all()


def test_arrays_keep_the_provenance_of_several_logs():
    frame = frame_of("clicks", 0)
    parts = [provenance_of(log_of(frame, range(first, first + 100))) for first in (0, 300)]
    provenance = provenance_in(combined(parts[0], None, as_token(parts[1])).to_arrays())
    chose = episodes_that_chose(provenance, log_of(frame))
    assert chose.tolist() == [True] * 100 + [False] * 200 + [True] * 100


def test_an_edited_token_is_refused():
    with pytest.raises(sl.SterlingError, match=r"row 1: chosen_from is 'May'.*delete the column"):
        read_provenance(table_of_frame({"chosen_from": [None, "May"]}, {}))
