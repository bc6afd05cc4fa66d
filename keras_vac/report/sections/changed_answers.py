"""The answers for field pictures that hardening has changed."""

from collections.abc import Iterator

from keras_vac.report.section import Panel, Row, Section
from keras_vac.report.verdict import Verdict
from keras_vac.results.schema import Model, Models, blocks_of


class ChangedAnswersSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        pictured = []
        for block in blocks_of(models, "changed_answers").values():
            pictured += [change for change in block["changes"] if "picture" in change]
        lead = " ".join([*self.lines(models), "These were drawn at random."])
        yield Panel("changed_answers", "Changed answers in the field", lead, content=pictured)

    def lines(self, models: Models) -> Iterator[str]:
        for name, block in blocks_of(models, "changed_answers").items():
            yield (
                f"{name} changes {len(block['changes']):,} of the answers for {block['images']:,} "
                "field pictures, which changed.csv lists. A change is not yet a correction."
            )

    def rows(self, model: Model) -> Iterator[Row]:
        block = model.get("changed_answers")
        if block:
            share = 100 * len(block["changes"]) / block["images"]
            yield Row("changed_answers", "share", share, images=block["images"])
