"""The errors that faceindex raises on purpose. Each message is one line that names the cause."""


class FaceIndexError(Exception):
    """Base of every error below."""


class InputError(FaceIndexError, ValueError):
    """A source, an image or a setting cannot be used."""


class DamagedIndexError(FaceIndexError):
    """An object that the index needs is missing, or does not match its digest."""


class ConflictError(FaceIndexError):
    """Another writer changed the index first. Nothing was lost: run the command again."""


class ClusterError(FaceIndexError):
    """The cluster cannot be reached, or cannot run the job."""


class TooFewImagesError(InputError):
    """Fewer than two different images are left to fit a model on."""
