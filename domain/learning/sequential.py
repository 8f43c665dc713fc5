"""Tests by betting, which stay valid however often anyone looks.

A coin decides whether a task gets an instruction, so `(given - chance) * (score - centre)` has the mean
`chance * (1 - chance) * lift` for any centre that was fixed beforehand. Staking wealth on it is then a losing or a fair
game while the claim is false, and by Ville's inequality such wealth ever grows `1 / LEVEL` times with a probability of
at most `LEVEL`. Nobody knows the true lift, so the wealth is shared among several guesses at it.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

LEVEL = 0.04
WORTHWHILE_LIFT = 0.1
TRIAL_CHANCE = 0.5
WATCH_CHANCE = 0.9
DEFAULT_EPISODES = 400

_LIFTS = (0.12, 0.22, 0.3, 0.38)
_START = (1.0,) * len(_LIFTS)
_MOST_AT_STAKE = 0.9
_PRIOR_EPISODES = 4
_WATCH_PATIENCE = 100  # half of a watch's wealth is put in during this many episodes

Wealth = tuple[float, ...]
Conclusion = Literal["helps", "useless", "undecided"]


class Tally(Struct, frozen=True, omit_defaults=True, gc=False):
    """Outcomes so far, each scored from 0 to 1, and what betting on them has made."""

    given: int = 0
    given_score: float = 0.0
    withheld: int = 0
    withheld_score: float = 0.0
    pro: Wealth = ()
    contra: Wealth = ()

    @property
    def episodes(self) -> int:
        return self.given + self.withheld


def after_trial(tally: Tally, given: bool, score: float) -> Tally:
    """Bets that the lift is above nothing, and that it is below what is worthwhile."""
    centre = _centre(tally)
    pro = _bet(tally.pro or _START, given, score, centre, TRIAL_CHANCE, 1, 0)
    contra = _bet(tally.contra or _START, given, score, centre, TRIAL_CHANCE, -1, WORTHWHILE_LIFT)
    return replace(_counted(tally, given, score), pro=pro, contra=contra)


def verdict(tally: Tally, most_episodes: int) -> Conclusion | None:
    if strength(tally.pro) >= 1 / LEVEL:
        return "helps"
    if strength(tally.contra) >= 1 / LEVEL:
        return "useless"
    return "undecided" if tally.episodes >= most_episodes else None


def after_watch(tally: Tally, given: bool, score: float) -> Tally:
    """Bets that the lift is below nothing.

    Wealth that was all staked at the start would be gone after a long good spell, and a later regression unnoticed. So
    each episode brings a little more, in instalments that add up to 1.
    """
    spell = tally.episodes + _WATCH_PATIENCE
    instalment = _WATCH_PATIENCE / (spell * (spell + 1))
    wealth = tuple(part + instalment for part in tally.contra or (0.0,) * len(_LIFTS))
    contra = _bet(wealth, given, score, _centre(tally), WATCH_CHANCE, -1, 0)
    return replace(_counted(tally, given, score), contra=contra)


def has_regressed(tally: Tally) -> bool:
    return strength(tally.contra) >= 1 / LEVEL


def strength(wealth: Wealth) -> float:
    """An e-value: how many times the stake has grown."""
    return sum(wealth) / len(wealth) if wealth else 1.0


def _bet(wealth: Wealth, given: bool, score: float, centre: float, chance: float, side: int, bar: float) -> Wealth:
    def gain(given: bool, score: float) -> float:
        return side * ((given - chance) * (score - centre) - chance * (1 - chance) * bar)

    worst = -min(gain(False, 0), gain(False, 1), gain(True, 0), gain(True, 1))
    cap, variance, won = _MOST_AT_STAKE / worst, centre * (1 - centre), gain(given, score)
    return tuple(part * (1 + min(lift / variance, cap) * won) for part, lift in zip(wealth, _LIFTS, strict=True))


def _centre(tally: Tally) -> float:
    return (tally.given_score + tally.withheld_score + _PRIOR_EPISODES / 2) / (tally.episodes + _PRIOR_EPISODES)


def _counted(tally: Tally, given: bool, score: float) -> Tally:
    if given:
        return replace(tally, given=tally.given + 1, given_score=tally.given_score + score)
    return replace(tally, withheld=tally.withheld + 1, withheld_score=tally.withheld_score + score)
