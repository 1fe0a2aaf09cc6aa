"""Tables of numbers in plain text, such as angles and trajectories."""

import codecs
import re
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.image import Image
from ..core.limits import require_entries

ENDINGS = (".txt", ".csv", ".tsv", ".dat", ".tlt", ".rawtlt")


def read(file: Path) -> Image:
    """Comments after # or %, and a header above the numbers, are left out."""
    require_entries((file.stat().st_size,), file)
    content = file.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    lines = content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").splitlines()
    lines = [re.split("[#%]", line)[0].strip() for line in lines]
    _refuse_doubtful_commas([line for line in lines if line[:1].isdigit() or line[:1] == "-"], file)
    rows: list[list[float]] = []
    for number, line in enumerate(lines, start=1):
        if not line or (not rows and line[0] in ",;"):  # pandas leaves the name of its index empty
            continue
        cells = re.split(r"[\s,;]+", (line.replace(",", ".") if ";" in line else line).strip("[],; "))
        try:
            rows.append([float(cell.strip('"')) for cell in cells if cell])
        except ValueError:
            if rows:
                raise InputError(f"line {number} of {file} is not all numbers; mend it, or begin it with #") from None
    if len({len(row) for row in rows}) > 1:  # a list that was wrapped
        return Image(np.concatenate(rows))
    return Image(np.array(rows).squeeze())


def _refuse_doubtful_commas(lines: list[str], file: Path) -> None:
    """A column such as 0,5 and 1,25 is two columns too."""
    if len(lines) > 1 and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines):
        before, after = zip(*(line.partition(",")[::2] for line in lines), strict=True)
        is_numbered = all(after) and list(map(int, before)) == list(range(int(before[0]), int(before[0]) + len(lines)))
        if any(after) and not (is_numbered and len(set(after)) > len(lines) / 2):
            raise InputError(f"the commas of {file} may mark decimals or columns; write decimals with a point")
