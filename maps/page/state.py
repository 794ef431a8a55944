"""What the page is told, as JSON."""

import base64
import dataclasses
from itertools import islice
from typing import Any

import numpy as np
from shapely.geometry import mapping

from eigenwatch.maps.assessment.check import MORE_POINTS
from eigenwatch.maps.page.cache import scene_key
from eigenwatch.maps.page.checking import Checker
from eigenwatch.maps.page.editing import Editor, UndoHistory
from eigenwatch.maps.page.imagery import Imagery
from eigenwatch.maps.page.session import Session
from eigenwatch.protocol.events import to_json

_PLAN_CELLS = 96
_LISTED_FAILURES = 500
_SILENT_S = 5


def short_fingerprint(fingerprint: int) -> int:
    """As much of a fingerprint as the page needs to tell an old tile from a new one."""
    return fingerprint & 0xFFFF_FFFF


def scene_state(session: Session, imagery: Imagery) -> dict[str, Any]:
    space = session.space
    request, pyramid = space.request, space.pyramid
    others = len(request.scene.rasters) - 1
    return {
        "kind": "scene",
        "key": f"{scene_key(space.scene)}-{pyramid.tile_size}",
        "name": request.name + (f" and {others} more" if others else ""),
        "width": pyramid.width,
        "height": pyramid.height,
        "tileSize": pyramid.tile_size,
        "levels": pyramid.levels,
        "bands": imagery.names,
        "trueColour": imagery.true_colour,
        "focus": request.focus_pixel(pyramid),
        "brightness": imagery.brightness,
        "warnings": space.warnings,
        "learns": not request.is_function,
    }


def labels_state(editor: Editor) -> dict[str, Any]:
    features = [
        {
            "type": "Feature",
            "id": e.id,
            "properties": {"code": e.code},
            "geometry": mapping(e.shape),
        }
        for e in editor.labels.examples
        if not e.shape.is_empty
    ]
    return {
        "kind": "labels",
        "classes": [dataclasses.asdict(each) for each in editor.labels.classes],
        "examples": features,
        "smooth": editor.labels.smooth,
        "file": str(editor.file.path),
    }


def status_state(session: Session, tab: str) -> dict[str, Any]:
    job, pyramid = session.job, session.space.pyramid
    total = int(np.count_nonzero(job.weights))
    failures = islice(job.failed.items(), _LISTED_FAILURES)
    leased = job.job_status.leased if job.job_status and job.waiting else ()
    history = session.space.editor.histories.get(tab) or UndoHistory()
    silent = "the coordinator does not answer" if job.silent_s > _SILENT_S else None
    return {
        "kind": "status",
        "model": short_fingerprint(job.fingerprint),
        "training": session.training,
        "problem": session.problem,
        "trouble": silent or job.refusal,
        "done": total - job.waiting if job.fingerprint else 0,
        "total": total,
        "workers": job.job_status.workers if job.job_status else None,
        "leased": [pyramid.tile(tile) for tile in leased if tile < pyramid.count],
        "failed": [[*pyramid.tile(tile), cause] for tile, cause in failures],
        "plan": _plan(session),
        "barren": session.barren,
        "accuracy": session.accuracy and to_json(session.accuracy),
        "measures": _measures(session),
        "check": check_state(session.space.checker),
        "export": session.export,
        "canUndo": bool(history.undo),
        "canRedo": bool(history.redo),
    }


def _measures(session: Session) -> dict[str, Any] | None:
    if (measures := session.measures) is None:
        return None
    return {
        "hold": session.measures_hold,
        "areas": [to_json(each) for each in measures.areas],
        "assessment": measures.assessment and to_json(measures.assessment),
        "problem": measures.problem,
    }


def check_state(checker: Checker) -> dict[str, Any] | None:
    """None if the points were given. A point's stratum would give the map's answer away."""
    check, points = checker.check, checker.points
    if checker.file is None:
        return None
    if check is None or points is None:
        return {"total": 0, "answered": 0, "skipped": 0}
    current = check.current
    return {
        "file": str(checker.file.path),
        "changed": checker.changed_s,
        "total": len(check.points),
        "answered": check.answered,
        "skipped": sum(point.skipped for point in check.points),
        "more": min(len(check.reserve), MORE_POINTS),
        "point": current,
        "place": None if current is None else np.nan_to_num(points.places[current]).tolist(),
    }


def _plan(session: Session) -> dict[str, Any]:
    """The full-resolution tiles, thinned to a small picture: 0 skipped, 1 waiting, 2 done."""
    job, pyramid = session.job, session.space.pyramid
    step = -(-max(pyramid.grids[0]) // _PLAN_CELLS)
    wanted = pyramid.plane(job.weights, 0)[::step, ::step] > 0
    cells = wanted * (1 + pyramid.plane(job.done.view(np.uint8), 0)[::step, ::step])
    encoded = base64.b64encode(cells.tobytes()).decode()
    return {"columns": cells.shape[1], "cellPixels": step * pyramid.tile_size, "cells": encoded}
