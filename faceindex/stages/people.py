"""Who each row of a catalog is, as numbers, and the folds of a cross-fit."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from faceindex.sources.entries import DIGEST
from faceindex.sources.names import canonical_names

FOLDS = 5


def subject_numbers(catalog: pa.Table) -> np.ndarray:
    """A number for each row's subject, or −1."""
    return pc.dictionary_encode(canonical_names(catalog["subject"])).indices.fill_null(-1).to_numpy()


@dataclass(frozen=True)
class People:
    subjects: np.ndarray  # −1 for an unlabelled image.
    labels: np.ndarray  # The same, but each unlabelled image has a number of its own.
    duplicates: np.ndarray  # Equal for byte-identical images.

    @classmethod
    def of(cls, catalog: pa.Table) -> "People":
        subjects = subject_numbers(catalog)
        labels = np.where(subjects < 0, subjects.max(initial=0) + np.cumsum(subjects < 0), subjects)
        duplicates = np.unique(catalog[DIGEST].to_numpy(), return_inverse=True)[1]
        return cls(subjects.astype(np.int32), labels.astype(np.int32), duplicates.astype(np.int32))

    def __getitem__(self, rows: np.ndarray | slice) -> "People":
        return People(self.subjects[rows], self.labels[rows], self.duplicates[rows])

    def image_folds(self) -> np.ndarray:
        """A fold for each row. A subject's images are dealt across them, and duplicates stay together."""
        _, first, places = np.unique(self.duplicates, return_index=True, return_inverse=True)
        # Duplicates are numbered by digest, which shuffles each subject's images without a seed.
        order = np.argsort(self.labels[first], kind="stable")
        return (np.argsort(order) % FOLDS)[places]

    def subject_folds(self) -> np.ndarray:
        """A fold for each row, the same for all of a subject's."""
        _, first, places = np.unique(self.labels, return_index=True, return_inverse=True)
        return (np.argsort(np.argsort(self.duplicates[first], kind="stable")) % FOLDS)[places]
