"""An assessment as files beside its map: all of it as JSON, and its classes for a spreadsheet."""

import csv
import json
from pathlib import Path

from eigenwatch.maps.events import Assessment, ClassEstimate
from eigenwatch.protocol.events import to_json
from eigenwatch.system.files import replacing

_FORMULA_SIGNS = ("=", "+", "-", "@")


def report_paths(map_path: Path) -> tuple[Path, Path]:
    return Path(f"{map_path}.assessment.json"), Path(f"{map_path}.assessment.csv")


def write_report(map_path: Path, assessment: Assessment) -> Assessment:
    """Returns the assessment with the names of its files."""
    whole, table = report_paths(map_path)
    with replacing(whole) as draft:
        text = json.dumps(to_json(assessment), indent=1, ensure_ascii=False)
        draft.write_text(f"{text}\n", "utf-8", "backslashreplace")
    # Without the byte order mark, Excel garbles names.
    with replacing(table) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        columns = [*ClassEstimate.__struct_fields__, "overall", "overall_margin"]
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        overall = {"overall": assessment.overall, "overall_margin": assessment.margin}
        for each in assessment.classes:
            name = f"'{each.name}" if each.name.startswith(_FORMULA_SIGNS) else each.name
            writer.writerow(to_json(each) | overall | {"name": name, "rough": " ".join(each.rough)})
    return assessment.replace(files=(str(whole), str(table)))
