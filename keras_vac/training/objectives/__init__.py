"""What a run learns from. An objective gives each training picture a target, and adds to the loss.

Every run learns from `Labels`. Any other objective is listed here, and a setting gives its weight.
`tutor.py` adds a teacher's, and the field pictures, whose targets change during the run.
"""

from keras_vac.training.objectives.base import WeightedObjective
from keras_vac.training.objectives.own_answers import OwnAnswers, OwnFeatures

OBJECTIVES: tuple[type[WeightedObjective], ...] = (OwnAnswers, OwnFeatures)
