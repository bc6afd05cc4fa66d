"""The verdict: which model is best, by how much, and whether that is beyond noise."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.wording import counted, figure, framed_apart, listed, span
from keras_vac.results.comparison import Estimate, Score, gap, measure_name, ranking, scores
from keras_vac.results.schema import Clean, Corruptions, Models, blocks_of

_UNEVEN_RATIO = 2  # The largest class over the smallest.


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    suite: str
    scores: list[Score]  # Those that it speaks of; lowest error first, if they are ranked.
    ranked: bool = False


def verdict_on(models: Models) -> Verdict:
    """Where classes are uneven the balanced error comes first: the plain one hides rare classes."""
    verdict = _verdict_on_best_suite(models)
    balanced = balanced_errors(models)
    if not balanced or _may_be_seen(models):
        return verdict
    return _led_by_balanced_error(verdict, balanced)


def balanced_errors(models: Models) -> dict[str, Estimate]:
    """For the models whose images have uneven classes."""
    errors = {}
    for name, clean in blocks_of(models, "clean").items():
        is_stored = "balanced_error" in clean and "balanced_interval" in clean
        if is_stored and _has_uneven_classes(clean):
            errors[name] = Estimate(clean["balanced_error"], clean["balanced_interval"])
    return errors


def _has_uneven_classes(clean: Clean) -> bool:
    sizes = [entry["images"] for entry in clean["classes"]]
    if not sizes:
        return False
    return max(sizes) > _UNEVEN_RATIO * min(sizes)


def _may_be_seen(models: Models) -> bool:
    return any(model["images"].get("may_be_seen") for model in models.values())


def _led_by_balanced_error(verdict: Verdict, balanced: dict[str, Estimate]) -> Verdict:
    names = sorted(balanced, key=lambda name: balanced[name].value)
    each = "; ".join(f"{name} {_with_interval(*balanced[name])}" for name in names)
    reason = f"The classes are uneven, and the balanced error weighs them alike: {each}."
    best, *others = names
    were_ranked = {score.model for score in verdict.scores if verdict.ranked}
    if others and not were_ranked.issuperset(names):
        return replace(verdict, details=[reason, *verdict.details])

    headline = f"The balanced error of {best} is {figure(balanced[best].value)}%"
    if others:
        headline += _standing(balanced[best], others[0], balanced[others[0]])
    details = [reason, verdict.headline, *verdict.details]
    return replace(verdict, headline=f"{headline}.", details=details)


def _standing(best: Estimate, runner_up_name: str, runner_up: Estimate) -> str:
    """The results keep no pairing for the balanced error, so its intervals must lie apart."""
    if best.interval[1] < runner_up.interval[0]:
        return ", the lowest"
    return f", and its interval overlaps that of {runner_up_name}"


def _verdict_on_best_suite(models: Models) -> Verdict:
    """Judge on the first suite that two models share, or else on the first that all of them ran."""
    suites = _suites_by_preference(models)
    for suite in suites:
        ranked = ranking(models, suite)
        if len(ranked) > 1:
            return _comparison(models, suite, ranked)

    run_by_all = [suite for suite in suites if len(blocks_of(models, suite)) == len(models)]
    suite = run_by_all[0]
    all_scores = list(scores(models, suite).values())
    if len(all_scores) == 1:
        return _one_model(models, suite, all_scores[0])
    return _unranked(suite, all_scores)


def _suites_by_preference(models: Models) -> list[str]:
    """mCE, the field folders, the conditions, the sweeps, and clean error."""
    suites = ["corruptions"]
    for key in ("field", "conditions"):
        for blocks in blocks_of(models, key).values():
            for name, block in blocks.items():
                if "per_image" in block and "group" not in block:
                    suites.append(f"{key}.{name}")
    return [*suites, *SWEEPS, "clean"]


def _one_model(models: Models, suite: str, score: Score) -> Verdict:
    headline = f"The {measure_name(suite)} of {score.model} is {figure(score.error)}%."
    images = counted(score.per_image.size, "image")
    details = [f"Its 95% interval is {span(score.interval)}, over {images}."]
    if suite != "clean":
        clean = scores(models, "clean")[score.model]
        details.append(f"Its clean error is {_with_interval(clean.error, clean.interval)}.")
    if suite == "corruptions":
        details.append(_weakest_corruption(models[score.model]["corruptions"]))
    return Verdict(headline, details, suite, [score])


def _weakest_corruption(corruptions: Corruptions) -> str:
    means = {name: sum(errors) / len(errors) for name, errors in corruptions["errors"].items()}
    worst = max(means, key=lambda name: means[name])
    return f"It is weakest under {worst}, with {figure(means[worst])}% error."


def _unranked(suite: str, all_scores: list[Score]) -> Verdict:
    headline = "These models were scored on different images, so they are not ranked."
    details = []
    for score in all_scores:
        error = _with_interval(score.error, score.interval)
        details.append(f"{score.model}: {measure_name(suite)} {error}.")
    details.append("Evaluate them together for a paired comparison.")
    return Verdict(headline, details, suite, all_scores)


def _comparison(models: Models, suite: str, ranked: list[Score]) -> Verdict:
    if suite == "clean" and _may_be_seen(models):
        headline = "These models are not ranked: one may have trained on these images."
        return Verdict(headline, [], suite, ranked)

    best, runner_up = ranked[:2]
    details = [_evidence(ranked)]
    if suite != "clean" and not _may_be_seen(models):
        clean = scores(models, "clean")
        details += _cost_in_clean_error(clean[best.model], clean[runner_up.model])
    details += framed_apart({name: models[name] for name in (best.model, runner_up.model)})
    details += _left_out_of_ranking(models, suite, best)
    return Verdict(_ranking_headline(suite, ranked), details, suite, ranked, ranked=True)


def _ranking_headline(suite: str, ranked: list[Score]) -> str:
    best, runner_up = ranked[:2]
    measure = measure_name(suite)
    lead = gap(runner_up, best)
    if lead.within_noise:
        return f"{best.model} and {runner_up.model} are within noise of each other on {measure}."
    lowest = "lowest" if len(ranked) > 2 else "lower"
    points = figure(lead.points)
    return f"{best.model} has the {lowest} {measure}, {points} points below {runner_up.model}."


def _evidence(ranked: list[Score]) -> str:
    best, runner_up = ranked[:2]
    lead = gap(runner_up, best)
    opening = "That is"
    if lead.within_noise and len(ranked) > 2:
        opening = "They lead the field, at"
    images = counted(best.per_image.size, "image")
    return (
        f"{opening} {figure(best.error)}% against {figure(runner_up.error)}%. "
        f"The paired 95% interval of the gap is {span(lead.interval)} points, over {images}."
    )


def _cost_in_clean_error(best: Score, runner_up: Score) -> list[str]:
    if not best.comparable_with(runner_up):
        return []
    cost = gap(best, runner_up)
    evidence = (
        f"{figure(best.error)}% against {figure(runner_up.error)}%, "
        f"paired interval {span(cost.interval, signed=True)}"
    )
    if cost.within_noise:
        return [f"Their clean errors are within noise of each other ({evidence})."]
    points = figure(abs(cost.points))
    if cost.points > 0:
        return [f"{best.model} costs {points} points of clean error ({evidence})."]
    return [f"{best.model} is also {points} points better on clean images ({evidence})."]


def _left_out_of_ranking(models: Models, suite: str, best: Score) -> list[str]:
    scored = scores(models, suite)
    reasons: dict[str, list[str]] = {}
    for name in models:
        if name not in scored:
            reason = f"no {measure_name(suite)}"
        elif scored[name].images != best.images:
            reason = "scored on different images"
        elif scored[name].conditions != best.conditions:
            reason = "scored at different strengths or in other cells"
        else:
            continue
        reasons.setdefault(reason, []).append(name)

    sentences = [f"Not ranked: {listed(names)} ({reason})." for reason, names in reasons.items()]
    if suite != "corruptions" and len(blocks_of(models, "corruptions")) > 1:
        sentences.append(
            "The mCE figures are not compared, because they come from different corrupted images."
        )
    return sentences


def _with_interval(error: float, interval: Sequence[float]) -> str:
    return f"{figure(error)}% (95% interval {span(interval)})"
