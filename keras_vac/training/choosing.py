"""Which weights a run hands back: the candidates, and the rule that picks one."""

from collections.abc import Iterator
from dataclasses import dataclass

import keras
import numpy as np

from keras_vac._utils.errors import NotImproved
from keras_vac._utils.types import JsonObject
from keras_vac.augment import Damage
from keras_vac.training.checkpoint import Checkpoint, Weights
from keras_vac.training.judging import Judge, Verdict
from keras_vac.training.plan import Plan
from keras_vac.training.user_model import UserModel

# The shares of new weights in the blends, in the order in which they are tried.
_BLENDS = (0.8, 0.6, 0.4, 0.2, 0.1)
_MORE_TRAINING = "Check the labels. Give more pictures or more --steps, and no --learning_rate."
_FRESH_PICTURES = (
    "The start may have trained on these validation images, which would favour it. "
    "Put pictures that it has never seen in val/, beside train/."
)


@dataclass(frozen=True)
class Candidate:
    name: str
    weights: Weights


@dataclass(frozen=True)
class _Winner:
    weights: Weights
    verdict: Verdict


class _Contest:
    """`winner` is the best candidate so far, if any has beaten the start."""

    def __init__(self, model: keras.Model, judge: Judge) -> None:
        self._model = model
        self._judge = judge
        self.winner: _Winner | None = None
        self.verdicts: list[Verdict] = []

    def enter(self, candidate: Candidate) -> bool:
        """Returns whether it is now the winner."""
        self._model.set_weights(candidate.weights)
        verdict = self._judge(candidate.name)
        self.verdicts.append(verdict)
        if not verdict.beats_the_start(self._judge.start):
            return False
        if self.winner and not verdict.beats(self.winner.verdict):
            return False
        self.winner = _Winner(candidate.weights, verdict)
        return True


def choose_trained(plan: Plan, checkpoint: Checkpoint) -> None:
    """Give the plan's model the weights that its `keep` names."""
    kept = _kept_candidate(plan, checkpoint)
    if kept:
        print(f"Keeping {kept.name}", flush=True)
        plan.model.set_weights(kept.weights)


def choose_against_the_start(plan: Plan, checkpoint: Checkpoint, start: Weights) -> JsonObject:
    """Give the plan's model the best weights that beat the start, and return their record."""
    assert isinstance(plan.source, UserModel)
    trained = [Candidate("the last epoch", plan.model.get_weights())]
    kept = _kept_candidate(plan, checkpoint)
    if kept:
        trained.append(kept)

    plan.model.set_weights(start)
    damage = plan.damage or Damage()
    judge = Judge(plan.source.predictor, plan.data, damage, plan.settings.split_seed)
    contest = _Contest(plan.model, judge)
    for candidate in trained:
        contest.enter(candidate)
    # A blend nearer to the start only seems the better on pictures that the start knows by heart,
    # and validation pictures do not show what it gives up in the field.
    is_last_resort = plan.data.validation_is_seen or plan.field is not None
    _enter_blends(contest, _blends(trained[-1].weights, start), is_last_resort)
    winner = contest.winner
    if winner is None:
        cure = _FRESH_PICTURES if plan.data.validation_is_seen else _MORE_TRAINING
        raise NotImproved(f"{_why_none_won(judge.start, contest.verdicts)} {cure}")

    plan.model.set_weights(winner.weights)
    assert winner.verdict.damaged and judge.start.damaged
    print(
        f"Keeping {winner.verdict.name}. On damaged validation images it takes the error from "
        f"{judge.start.damaged.error:.1f}% to {winner.verdict.damaged.error:.1f}%.",
        flush=True,
    )
    records = [verdict.record() for verdict in (judge.start, *contest.verdicts)]
    return {"kept": winner.verdict.name, "candidates": records}


def _kept_candidate(plan: Plan, checkpoint: Checkpoint) -> Candidate | None:
    if not checkpoint.kept_weights:
        return None
    if plan.settings.keep == "average":
        return Candidate("the average of the late epochs", checkpoint.kept_weights)
    name = f"epoch {checkpoint.best_epoch}, the best on the validation images"
    return Candidate(name, checkpoint.kept_weights)


def _blends(trained: Weights, start: Weights) -> Iterator[Candidate]:
    """In a blend, clean answers come back sooner than the gain goes (Wortsman et al., 2022)."""
    for share in _BLENDS:
        weights = [_blended(old, new, share) for old, new in zip(start, trained, strict=True)]
        yield Candidate(f"a blend of {share:.0%} new weights with the start", weights)


def _blended(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    if old.dtype.kind != "f":
        return old
    return (old + share * (new - old)).astype(old.dtype)


def _enter_blends(contest: _Contest, blends: Iterator[Candidate], is_last_resort: bool) -> None:
    """From the most new weights to the fewest, for as long as another might win."""
    for blend in blends:
        if contest.winner and is_last_resort:
            return
        has_won = contest.enter(blend)
        if contest.winner and not has_won:
            return  # Those nearer to the start gain less still.


def _why_none_won(start: Verdict, verdicts: list[Verdict]) -> str:
    assert start.damaged
    harm = ""
    if verdicts[0].fault:
        harm = f"The trained weights {verdicts[0].fault}. "
    errors = [verdict.damaged.error for verdict in verdicts if verdict.damaged]
    if not errors:
        return f"{harm}No blend with the start mends that."
    return (
        f"{harm}Nothing that is as good on clean images beats the start on damaged ones by more "
        f"than chance: {min(errors):.1f}% wrong at best, against its {start.damaged.error:.1f}%."
    )
