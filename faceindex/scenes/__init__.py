"""Faces in cluttered scenes: windows, and the face and background spaces that judge them."""

from faceindex.scenes.search import Found, find_faces
from faceindex.scenes.spaces import SAMPLE, FaceSpace

__all__ = ["SAMPLE", "FaceSpace", "Found", "find_faces"]
