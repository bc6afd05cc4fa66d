"""The common corruptions of Hendrycks and Dietterich (2019).

They are as CIFAR-10-C and ImageNet-C define them.
"""

from keras_vac.corruptions.digital import jpeg_round_trip
from keras_vac.corruptions.generate import corrupt, corrupt_severities
from keras_vac.corruptions.strengths import BENCHMARK, GROUPS, VALIDATION

__all__ = ["BENCHMARK", "GROUPS", "VALIDATION", "corrupt", "corrupt_severities", "jpeg_round_trip"]
