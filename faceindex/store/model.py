"""A model as one .npz file of arrays and JSON. Nothing is pickled."""

import io
import json
from dataclasses import asdict
from typing import Any

import numpy as np

from faceindex.faces.descriptors import descriptor_named
from faceindex.model import Model
from faceindex.search.threshold import ImpostorTail
from faceindex.store.objects import MODELS, Staging, Store
from faceindex.subspace.projection import Projection

_FACE_SPACE = "face_space."


def write_model(staging: Staging, model: Model) -> str:
    projection = model.projection
    facts = {
        "descriptor": model.descriptor.name,
        "unit_length": projection.unit_length,
        "scale": projection.scale,
        "radius": model.radius,
        "likeness_floor": model.likeness_floor,
        "tail": model.tail and asdict(model.tail),
    }
    arrays: dict[str, Any] = {_FACE_SPACE + name: array for name, array in model.face_space.items()}
    file = io.BytesIO()
    np.savez(file, json=json.dumps(facts), mean=projection.mean, matrix=projection.matrix, **arrays)
    return staging.write(MODELS, "npz", file.getbuffer())


def read_model(store: Store, name: str) -> Model:
    arrays = np.load(io.BytesIO(*store.read(name)), allow_pickle=False)
    facts = json.loads(arrays["json"].item())
    return Model(
        descriptor=descriptor_named(facts["descriptor"]),
        projection=Projection(arrays["mean"], arrays["matrix"], facts["unit_length"], facts["scale"]),
        tail=facts["tail"] and ImpostorTail(**facts["tail"]),
        radius=facts["radius"],
        likeness_floor=facts["likeness_floor"],
        face_space={
            key.removeprefix(_FACE_SPACE): arrays[key] for key in arrays if key.startswith(_FACE_SPACE)
        },
    )
