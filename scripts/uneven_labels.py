"""List a folder's splits as a CSV file, with some classes made rare.

Those classes are cut to a tenth of their training and validation pictures.

python scripts/uneven_labels.py flowers roses daisy > uneven.csv
"""

import csv
import sys
from pathlib import Path


def main(root: str, *rare_classes: str) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(["file", "label", "split"])
    for folder in sorted(Path(root).glob("*/*/")):
        label = folder.name
        split = folder.parent.name
        files = sorted(folder.iterdir())
        if label in rare_classes and split != "test":
            files = files[::10]
        for file in files:
            writer.writerow([file, label, split])


if __name__ == "__main__":
    main(*sys.argv[1:])
