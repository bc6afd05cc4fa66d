"""Which model holds up best, by how much, and at what price: the sentences that lead every view."""

from dataclasses import dataclass

from keras_vac.report.measures import Score, gap, measure_name, ranking, scores
from keras_vac.report.schema import SWEEPS, Models, having
from keras_vac.report.wording import counted, figure, listed, span

_SUITES_BY_PREFERENCE = ("corruptions", *SWEEPS, "clean")


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    suite: str
    scores: list[Score]  # Those that it speaks of; lowest error first, if they are ranked.
    ranked: bool = False


def verdict(models: Models) -> Verdict:
    """Judge on mCE, or failing that a sweep, or failing that clean error: the first that two models share."""
    for suite in _SUITES_BY_PREFERENCE:
        if len(ranked := ranking(models, suite)) > 1:
            return _comparison(models, suite, ranked)
    suite = next(suite for suite in _SUITES_BY_PREFERENCE if len(having(models, suite)) == len(models))
    everyone = list(scores(models, suite).values())
    if len(everyone) == 1:
        return _one_model(models, suite, everyone[0])
    headline = "These models were scored on different images, so they are not ranked."
    details = [f"{score.model}: {measure_name(suite)} {_with_interval(score)}." for score in everyone]
    return Verdict(headline, [*details, "Evaluate them together for a paired comparison."], suite, everyone)


def _one_model(models: Models, suite: str, score: Score) -> Verdict:
    headline = f"The {measure_name(suite)} of {score.model} is {figure(score.error)}%."
    details = [f"Its 95% interval is {span(score.interval)}, over {counted(score.per_image.size, 'image')}."]
    if suite != "clean":
        details.append(f"Its clean error is {_with_interval(scores(models, 'clean')[score.model])}.")
    if suite == "corruptions":
        errors = models[score.model]["corruptions"]["errors"]
        means = {corruption: sum(row) / len(row) for corruption, row in errors.items()}
        worst = max(means, key=means.__getitem__)
        details.append(f"It is weakest under {worst}, with {figure(means[worst])}% error.")
    return Verdict(headline, details, suite, [score])


def _comparison(models: Models, suite: str, ranked: list[Score]) -> Verdict:
    best, rival = ranked[:2]
    measure, lead = measure_name(suite), gap(rival, best)
    if lead.within_noise:
        headline = f"{best.model} and {rival.model} are within noise of each other on {measure}."
    else:
        lowest = "lowest" if len(ranked) > 2 else "lower"
        headline = f"{best.model} has the {lowest} {measure}, {figure(lead.points)} points below {rival.model}."
    details = [
        f"{'They lead the field, at' if lead.within_noise and len(ranked) > 2 else 'That is'} "
        f"{figure(best.error)}% against {figure(rival.error)}%. The paired 95% interval of the gap is "
        f"{span(lead.interval)} points, over {counted(best.per_image.size, 'image')}."
    ]
    if suite != "clean":
        clean = scores(models, "clean")
        details += _price(clean[best.model], clean[rival.model])
    return Verdict(headline, details + _left_out(models, suite, ranked), suite, ranked, ranked=True)


def _price(best: Score, rival: Score) -> list[str]:
    if not best.comparable_with(rival):
        return []
    cost = gap(best, rival)
    evidence = f"{figure(best.error)}% against {figure(rival.error)}%, paired interval {span(cost.interval, True)}"
    if cost.within_noise:
        return [f"Their clean errors are within noise of each other ({evidence})."]
    if cost.points > 0:
        return [f"{best.model} costs {figure(cost.points)} points of clean error ({evidence})."]
    return [f"{best.model} is also {figure(-cost.points)} points better on clean images ({evidence})."]


def _left_out(models: Models, suite: str, ranked: list[Score]) -> list[str]:
    scored, reasons = scores(models, suite), dict[str, list[str]]()
    for name in models:
        if name not in scored:
            reasons.setdefault(f"no {measure_name(suite)}", []).append(name)
        elif scored[name].images != ranked[0].images:
            reasons.setdefault("scored on different images", []).append(name)
        elif scored[name].conditions != ranked[0].conditions:
            reasons.setdefault("scored at different strengths", []).append(name)
    sentences = [f"Not ranked: {listed(names)} ({reason})." for reason, names in reasons.items()]
    if suite != "corruptions" and len(having(models, "corruptions")) > 1:
        sentences.append("The mCE figures are not compared, because they come from different corrupted images.")
    return sentences


def _with_interval(score: Score) -> str:
    return f"{figure(score.error)}% (95% interval {span(score.interval)})"
