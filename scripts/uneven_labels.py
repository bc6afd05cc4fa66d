"""List a folder's splits as a CSV file, with some classes cut to a tenth of their training and validation pictures.

python scripts/uneven_labels.py flowers roses daisy > uneven.csv
"""

import csv
import sys
from pathlib import Path

if __name__ == "__main__":
    root, *rare = sys.argv[1:]
    writer = csv.writer(sys.stdout)
    writer.writerow(["file", "label", "split"])
    for folder in sorted(Path(root).glob("*/*/")):
        step = 10 if folder.name in rare and folder.parent.name != "test" else 1
        writer.writerows(
            [file, folder.name, folder.parent.name] for file in sorted(folder.iterdir())[::step]
        )
