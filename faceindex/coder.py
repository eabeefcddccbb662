"""Where a FaceCoder that release 0.1.0 pickled looks for its class."""

from faceindex.estimator import FaceCoder

__all__ = ["FaceCoder"]
