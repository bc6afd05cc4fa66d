"""Which weights a run hands back: the candidates, and the rule that picks one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from keras_vac._utils.errors import NotImproved
from keras_vac.augment import Damage
from keras_vac.training.checkpoint import Checkpoint, best_epoch
from keras_vac.training.judging import Judge, Judged
from keras_vac.training.plan import Plan
from keras_vac.training.user_model import UserModel

Weights = list[np.ndarray]
_BLENDS = (0.8, 0.6, 0.4, 0.2, 0.1)


@dataclass(frozen=True)
class Candidate:
    name: str
    weights: Weights
    is_blend: bool = False


def choose(plan: Plan, checkpoint: Checkpoint, start_weights: Weights) -> dict[str, object]:
    """Give the plan's model the weights to keep. Returns the record of the choice, if there was a start to beat."""
    trained = _trained_candidates(plan, checkpoint)
    if plan.request.must_improve:
        return _choose_against_the_start(plan, trained, start_weights)
    if checkpoint.kept_weights:
        print(f"Keeping {trained[-1].name}", flush=True)
        plan.model.set_weights(trained[-1].weights)
    return {}


def _trained_candidates(plan: Plan, checkpoint: Checkpoint) -> list[Candidate]:
    last = Candidate("the last epoch", plan.model.get_weights())
    if not checkpoint.kept_weights:
        return [last]
    if plan.settings.keep == "average":
        return [last, Candidate("the average of the late epochs", checkpoint.kept_weights)]
    name = f"epoch {best_epoch(checkpoint.history)}, the best on the validation images"
    return [last, Candidate(name, checkpoint.kept_weights)]


def _with_blends(trained: list[Candidate], start: Weights) -> Iterator[Candidate]:
    """Towards the start (Wortsman et al., 2022), whose clean answers come back sooner than the gain goes."""
    yield from trained
    for share in _BLENDS:
        weights = [
            (old + share * (new - old)).astype(old.dtype) if old.dtype.kind == "f" else old
            for old, new in zip(start, trained[-1].weights, strict=True)
        ]
        yield Candidate(f"a blend of {share:.0%} new weights with the start", weights, is_blend=True)


def _choose_against_the_start(plan: Plan, trained: list[Candidate], start_weights: Weights) -> dict[str, object]:
    assert isinstance(plan.source, UserModel)
    plan.model.set_weights(start_weights)
    judge = Judge(plan.source.predictor, plan.data, plan.damage or Damage(), plan.settings.split_seed)
    best, best_weights = judge.start, start_weights
    judged = [judge.start]
    for candidate in _with_blends(trained, start_weights):
        # On pictures that the start knows by heart, a blend nearer to it only seems the better under damage.
        if candidate.is_blend and plan.data.validation_is_seen and best is not judge.start:
            break
        plan.model.set_weights(candidate.weights)
        verdict = judge(candidate.name)
        judged.append(verdict)
        if verdict.beats_the_start(judge.start) and (best is judge.start or verdict.beats(best)):
            best, best_weights = verdict, candidate.weights
        elif candidate.is_blend and best is not judge.start:
            break  # Those nearer to the start gain less still.
    if best is judge.start:
        raise NotImproved(_why_none_won(judged))

    plan.model.set_weights(best_weights)
    assert best.damaged and judge.start.damaged
    print(
        f"Keeping {best.name}. On damaged validation images it takes the error from "
        f"{judge.start.damaged.error:.1f}% to {best.damaged.error:.1f}%.",
        flush=True,
    )
    return {"kept": best.name, "candidates": [one.record() for one in judged]}


def _why_none_won(judged: list[Judged]) -> str:
    start, first, *_ = judged
    assert start.damaged
    errors = [one.damaged.error for one in judged[1:] if one.damaged]
    harm = f"The trained weights {first.fault}. " if first.fault else ""
    if not errors:
        return f"{harm}No blend with the start mends that. Check the labels, or give more pictures."
    return (
        f"{harm}Nothing that is as good on clean images beats the start on damaged ones: {min(errors):.1f}% wrong at "
        f"best, against its {start.damaged.error:.1f}%. Give more pictures or more --steps, and no --learning_rate."
    )
