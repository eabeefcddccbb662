"""The networks that the benchmarks use, and OpenCV's own way of running them, which is the peer.

python networks.py FOLDER OUTPUT embeds a folder's photos on a process pool, as OpenCV's sample does each.
"""

import os
import sys
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np

MODELS = Path(os.environ.get("FACEINDEX_TEST_DATA", ".")).resolve().parent / "models"
NETWORKS = {"network": MODELS / "mobilefacenet.onnx", "detector": MODELS / "yunet.onnx"}
SIDE = 640
_loaded = []


def detect(photo, least=0.6):
    """YuNet's rows for a BGR photo, at its own size."""
    if not _loaded:
        cv2.setNumThreads(1)
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        _loaded.append(cv2.FaceDetectorYN.create(str(NETWORKS["detector"]), "", (1, 1)))
        _loaded.append(cv2.FaceRecognizerSF.create(str(NETWORKS["network"]), ""))
    _loaded[0].setScoreThreshold(least)
    _loaded[0].setInputSize(photo.shape[1::-1])
    return np.empty((0, 15)) if (rows := _loaded[0].detect(photo)[1]) is None else rows


def embed(path):
    """A photo under 640 pixels is not enlarged, and only the largest face is embedded."""
    photo = cv2.imread(str(path))
    scale = min(SIDE / max(photo.shape), 1)
    rows = detect(cv2.resize(photo, None, fx=scale, fy=scale) if scale < 1 else photo)
    if not len(rows):
        return np.zeros(128, np.float32)
    return _loaded[1].feature(_loaded[1].alignCrop(photo, rows[rows[:, 2].argmax()] / scale))[0].copy()


if __name__ == "__main__":
    with Pool(len(os.sched_getaffinity(0))) as pool:
        np.save(sys.argv[2], pool.map(embed, sorted(Path(sys.argv[1]).glob("*/*.jpg")), 8))
