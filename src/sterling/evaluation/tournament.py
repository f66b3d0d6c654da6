"""The result of a round robin."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sterling import checks
from sterling.arrays import Array, Floats
from sterling.errors import SterlingError
from sterling.evaluation.ratings import elo_ratings, interval_of, mean_share
from sterling.files import PathLike
from sterling.formats.results import Tabular
from sterling.formats.summaries import Summarized, Summary, TableSection
from sterling.solvers.interval import Interval
from sterling.text import plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Pairing(Summarized):
    """How one player of a tournament did against another, over both seats.

    Attributes
    ----------
    player, opponent : str
        Their names.
    wins, draws, losses : int
        The player's games, by their outcome.
    share : Interval
        The player's share of the points, from 0 to 1, with its 95% interval. A draw is half a win.
    rating_difference : Interval
        The player's rating less the opponent's, with its 95% interval. It rests on all the games
        of the tournament.
    """

    player: str
    opponent: str
    wins: int
    draws: int
    losses: int
    share: Interval
    rating_difference: Interval

    def _summary(self) -> Summary:
        lead = self.rating_difference
        facts = {
            "games": f"won {self.wins:,}, drew {self.draws:,} and lost {self.losses:,}",
            "share": self.share.described(),
            "rating difference": f"{lead:z.0f} (95% interval {lead.low:z.0f} to {lead.high:z.0f})",
        }
        return Summary(f"{self.player} against {self.opponent}", facts)


@dataclass(frozen=True, eq=False, repr=False)
class Tournament(Tabular):
    """A round robin, as `play` returns it. Its table has a row for each player and opponent.

    Attributes
    ----------
    game : str
        The game's name.
    players : tuple of str
        The players' names, in the order in which they were given.
    ratings : dict
        Each player's Elo rating as an `Interval`, from the best to the worst. Their mean is 0, and
        a lead of 400 points stands for odds of 10 to 1. The intervals are for 95%.
    games : int
        How many games each pair played.
    scores : ndarray
        `scores[i, j, k, seat]` is what player i won from player j after their opening k, as player
        0 or as player 1. Ratings count only its sign.
    seed : int
        The seed that repeats the tournament, unless a planner's budget is in seconds.
    opening : int
        How many moves at the start of each game were made at random.
    """

    game: str
    players: tuple[str, ...]
    scores: Floats
    seed: int
    opening: int

    @property
    def games(self) -> int:
        return self.scores[0, 1].size

    @cached_property
    def _shares(self) -> Floats:
        return (1 + np.sign(self.scores).mean(axis=3)) / 2

    @cached_property
    def _fit(self) -> tuple[Floats, Floats]:
        return elo_ratings(self._shares)

    @property
    def ratings(self) -> dict[str, Interval]:
        values, draws = self._fit
        best_first = np.argsort(-values, kind="stable")
        return {self.players[i]: interval_of(values[i], draws[:, i]) for i in best_first}

    def pair(self, player: str, opponent: str) -> Pairing:
        """How one player did against another.

        Parameters
        ----------
        player, opponent : str
            Two of `players`.

        Returns
        -------
        Pairing
            The `wins`, `draws`, `losses` and `share` of `player`, and the `rating_difference`.
        """
        i = self.players.index(checks.choice("player", player, self.players))
        j = self.players.index(checks.choice("player", opponent, self.players))
        if i == j:
            raise SterlingError(f"{player!r} did not play itself. Name two different players.")
        scores = self.scores[i, j]
        values, draws = self._fit
        return Pairing(
            player,
            opponent,
            wins=int((scores > 0).sum()),
            draws=int((scores == 0).sum()),
            losses=int((scores < 0).sum()),
            share=mean_share(self._shares[i, j]),
            rating_difference=interval_of(values[i] - values[j], draws[:, i] - draws[:, j]),
        )

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Draw the ratings with their intervals, beside each pair's share of the points.

        Parameters
        ----------
        path : str or Path, optional
            Where to save the picture: .png, .pdf, .svg or .jpg.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from sterling.plots.canvas import saved
        from sterling.plots.tournaments import standings

        ratings = self.ratings
        order = [self.players.index(name) for name in ratings]
        shares = self._shares.mean(axis=2)[np.ix_(order, order)]
        return saved(standings(ratings, shares, self._title), path)

    @property
    def _title(self) -> str:
        return f"Tournament: {len(self.players)} players of {self.game}"

    def _columns(self) -> dict[str, Array]:
        ratings = self.ratings
        pairs = [self.pair(*names) for names in itertools.permutations(ratings, 2)]
        return (
            _pair_columns(pairs)
            | _interval_columns("share", [pair.share for pair in pairs])
            | _interval_columns("rating", [ratings[pair.player] for pair in pairs])
        )

    def _summary(self) -> Summary:
        facts = {
            "games": f"{self.games:,} for each pair, half from each seat",
            "opening": f"{plural(self.opening, 'move')} at random" if self.opening else None,
            "seed": self.seed,
        }
        ratings = self.ratings
        standings = {"player": np.array(list(ratings), object)}
        standings |= _printed_columns("rating", list(ratings.values()), "{:z.0f}")
        pairs = [self.pair(*names) for names in itertools.combinations(ratings, 2)]
        results = _pair_columns(pairs)
        results |= _printed_columns("share", [pair.share for pair in pairs], "{:.1%}")
        return Summary(self._title, facts, [TableSection(standings), TableSection(results)])


def _pair_columns(pairs: list[Pairing]) -> dict[str, Array]:
    return {
        "player": np.array([pair.player for pair in pairs], object),
        "opponent": np.array([pair.opponent for pair in pairs], object),
        "wins": np.array([pair.wins for pair in pairs]),
        "draws": np.array([pair.draws for pair in pairs]),
        "losses": np.array([pair.losses for pair in pairs]),
    }


def _interval_columns(name: str, intervals: list[Interval]) -> dict[str, Array]:
    return {
        name: np.array(intervals, float),
        f"{name}_low": np.array([interval.low for interval in intervals]),
        f"{name}_high": np.array([interval.high for interval in intervals]),
    }


def _printed_columns(name: str, intervals: list[Interval], form: str) -> dict[str, Array]:
    ends = [f"{form.format(one.low)} to {form.format(one.high)}" for one in intervals]
    values = [form.format(one.value) for one in intervals]
    return {name: np.array(values), "95% interval": np.array(ends)}
