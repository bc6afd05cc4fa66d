"""Which weights a run hands back: the candidates, and the rule that picks one."""

from collections.abc import Iterator
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Candidate:
    name: str
    weights: Weights
    is_blend: bool = False


@dataclass(frozen=True)
class _Winner:
    weights: Weights
    verdict: Verdict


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
    winner, verdicts = _compete(plan, judge, _with_blends(trained, start))
    if winner is None:
        raise NotImproved(_why_none_won(judge.start, verdicts))

    plan.model.set_weights(winner.weights)
    assert winner.verdict.damaged and judge.start.damaged
    print(
        f"Keeping {winner.verdict.name}. On damaged validation images it takes the error from "
        f"{judge.start.damaged.error:.1f}% to {winner.verdict.damaged.error:.1f}%.",
        flush=True,
    )
    records = [verdict.record() for verdict in (judge.start, *verdicts)]
    return {"kept": winner.verdict.name, "candidates": records}


def _kept_candidate(plan: Plan, checkpoint: Checkpoint) -> Candidate | None:
    if not checkpoint.kept_weights:
        return None
    if plan.settings.keep == "average":
        return Candidate("the average of the late epochs", checkpoint.kept_weights)
    name = f"epoch {checkpoint.best_epoch}, the best on the validation images"
    return Candidate(name, checkpoint.kept_weights)


def _with_blends(trained: list[Candidate], start: Weights) -> Iterator[Candidate]:
    """In a blend, clean answers come back sooner than the gain goes (Wortsman et al., 2022)."""
    yield from trained
    for share in _BLENDS:
        pairs = zip(start, trained[-1].weights, strict=True)
        weights = [_blended(old, new, share) for old, new in pairs]
        name = f"a blend of {share:.0%} new weights with the start"
        yield Candidate(name, weights, is_blend=True)


def _blended(old: np.ndarray, new: np.ndarray, share: float) -> np.ndarray:
    if old.dtype.kind != "f":
        return old
    return (old + share * (new - old)).astype(old.dtype)


def _compete(
    plan: Plan, judge: Judge, candidates: Iterator[Candidate]
) -> tuple[_Winner | None, list[Verdict]]:
    """The best candidate, if any beats the start, and the verdicts on those that were tried."""
    winner = None
    verdicts = []
    for candidate in candidates:
        # On pictures that the start knows by heart, a blend nearer to it only seems the better.
        if winner and candidate.is_blend and plan.data.validation_is_seen:
            break
        plan.model.set_weights(candidate.weights)
        verdict = judge(candidate.name)
        verdicts.append(verdict)
        is_an_improvement = verdict.beats_the_start(judge.start)
        if is_an_improvement and (winner is None or verdict.beats(winner.verdict)):
            winner = _Winner(candidate.weights, verdict)
        elif winner and candidate.is_blend:
            break  # Those nearer to the start gain less still.
    return winner, verdicts


def _why_none_won(start: Verdict, verdicts: list[Verdict]) -> str:
    assert start.damaged
    harm = ""
    if verdicts[0].fault:
        harm = f"The trained weights {verdicts[0].fault}. "
    errors = [verdict.damaged.error for verdict in verdicts if verdict.damaged]
    if not errors:
        return f"{harm}No blend with the start mends that. Check the labels, or give more pictures."
    return (
        f"{harm}Nothing that is as good on clean images beats the start on damaged ones: "
        f"{min(errors):.1f}% wrong at best, against its {start.damaged.error:.1f}%. "
        "Give more pictures or more --steps, and no --learning_rate."
    )
