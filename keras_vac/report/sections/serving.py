"""Whether a model's server agrees with its evaluation."""

from collections.abc import Iterator

from keras_vac.report.section import Panel, Row, Section
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import serving_summary
from keras_vac.results.schema import Disagreement, Model, Models, Serving, blocks_of

_MOST_DISAGREEMENTS = 10
_LEAD = (
    "Each file's bytes also went through the SavedModel's own decoder, as they would in production."
)


class ServingSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        yield Panel("serving", "Serving", _LEAD, content=blocks_of(models, "serving"), late=True)

    def lines(self, models: Models) -> Iterator[str]:
        for name, serving in blocks_of(models, "serving").items():
            yield serving_summary(name, serving)
            for disagreement in serving["disagreements"][:_MOST_DISAGREEMENTS]:
                yield f"  {_describe(disagreement)}"
            more = len(serving["disagreements"]) - _MOST_DISAGREEMENTS
            if more > 0:
                yield f"  The report and results.json list {more:,} more."

    def rows(self, model: Model) -> Iterator[Row]:
        if "serving" not in model:
            return
        serving: Serving = model["serving"]
        count = len(serving["disagreements"])
        yield Row("serving", "disagreements", count, images=serving["files"])


def _describe(disagreement: Disagreement) -> str:
    evaluated = f"evaluated as {disagreement['evaluated']}"
    served = "refused"
    if disagreement["served"] is not None:
        served = f"served as {disagreement['served']}"
    return f"{disagreement['file']}: {evaluated}, {served}. {disagreement['cause']}"
