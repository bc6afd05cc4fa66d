"""An input or an output of a model's file, as the program that runs it sees it."""

from dataclasses import dataclass

# None stands for a length that is open.
Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Port:
    """`quantisation` is (scale, zero point), for integers that stand for real numbers."""

    name: str
    shape: Shape
    dtype: str
    quantisation: tuple[float, int] | None = None

    @property
    def real_dtype(self) -> str:
        """That of the values that it stands for."""
        return "float32" if self.quantisation else self.dtype

    def __str__(self) -> str:
        sides = ", ".join("any" if side is None else str(side) for side in self.shape)
        text = f"{self.name} {self.dtype} [{sides}]"
        if self.quantisation:
            scale, zero_point = self.quantisation
            text += f" (scale {scale:.4g}, zero at {zero_point})"
        return text
