"""The codes by which `audit` measures the labelled faces.

A model that was fitted on a wrong label makes it look right. So each face is measured by a model that was
fitted without it, unless there are so many that no label moves the model.
"""

from typing import NamedTuple

import numpy as np

from faceindex.curation.filing.shelf import Shelf
from faceindex.curation.library import Library
from faceindex.errors import InputError
from faceindex.execution.rows import Rows, Shuffled, positions_in, rows_where
from faceindex.fitting.cross_fit import CrossFit, Folds, each_fold

# Every subject weighs the same in a fit. With so many that have several faces, none has much weight.
_MANY_SUBJECTS = 10_000
# Past so many faces, fitting again costs far more than the rest. A fit of embeddings resists wrong labels.
_MANY_FACES = 200_000
_MANY_EMBEDDINGS = 10_000
_UNLABELLED_FACES = 20_000  # That are fitted on again, at most. They only shape the principal axes.

type Part = tuple[Shelf, np.ndarray]  # Faces as one model encodes them, and whether it measures each.


class Measuring(NamedTuple):
    """Shelves of the examined faces."""

    by_image: list[Part]  # All have every face, in one order. Each face is measured on one of them.
    by_subject: list[Shelf]  # Each subject is on one, whose model did not draw its faces together.


def shelve_for_measuring(library: Library, rows: np.ndarray) -> Measuring:
    """Shelve these labelled rows."""

    def as_stored() -> Shelf:
        return _shelve(library, library.codes, rows)

    if not _needs_refits(library.identities.subjects, library.judge.trained):
        shelf = as_stored()
        return Measuring([(shelf, np.broadcast_to(True, len(shelf)))], [shelf])
    refits = _Refits.of(library, rows)
    by_image = refits.by_image()
    # Any fit but that of embeddings draws the faces of one name together, whoever they are.
    return Measuring(by_image, [as_stored()] if library.judge.trained else refits.by_subject())


def _needs_refits(subjects: np.ndarray, are_embeddings: bool) -> bool:
    is_labelled = subjects >= 0
    if np.count_nonzero(is_labelled) > (_MANY_EMBEDDINGS if are_embeddings else _MANY_FACES):
        return False
    return int(np.count_nonzero(np.bincount(subjects[is_labelled]) > 1)) < _MANY_SUBJECTS


class _Refits(NamedTuple):
    library: Library
    cross_fit: CrossFit  # Of the labelled rows, and some others.
    fitted_rows: np.ndarray  # Their numbers in the library.
    examined: np.ndarray  # Numbered as in `cross_fit`.

    @classmethod
    def of(cls, library: Library, rows: np.ndarray) -> _Refits:
        identities = library.identities
        takes_part = identities.subjects >= 0
        unlabelled = rows_where(~takes_part)
        takes_part[unlabelled[:: 1 + len(unlabelled) // _UNLABELLED_FACES]] = True
        cross_fit = CrossFit.of_index(library.catalog, library.model, identities, takes_part)
        fitted_rows = rows_where(takes_part)
        return cls(library, cross_fit, fitted_rows, np.searchsorted(fitted_rows, rows))

    def by_image(self) -> list[Part]:
        rows = self.fitted_rows[self.examined]
        folds = self.cross_fit.by_image(self.library.identities[rows])

        def part(fold: int) -> Part:
            shelf = self._shelve_without(folds, fold, rows)
            return shelf, folds.probes[np.searchsorted(rows, shelf.rows)] == fold

        return each_fold(self.library.runner, part, folds.probes, "Fitting without each face", len(rows))

    def by_subject(self) -> list[Shelf]:
        rows = self.fitted_rows[self.examined]
        subjects = self.library.identities.subjects[rows]
        folds = self.cross_fit.by_subject(self.cross_fit.identities)
        fold_of_subject = np.zeros(subjects.max() + 1, np.int8)
        fold_of_subject[subjects] = folds.probes[self.examined]
        row_folds = fold_of_subject[subjects]

        def shelve(fold: int) -> Shelf:
            return self._shelve_without(folds, fold, rows[row_folds == fold])

        return each_fold(self.library.runner, shelve, row_folds, "Fitting without each subject", len(rows))

    def _shelve_without(self, folds: Folds, fold: int, rows: np.ndarray) -> Shelf:
        try:
            _, codes = self.cross_fit.without(folds, fold)
        except InputError:  # Too few faces are left to fit on.
            codes = self.cross_fit.codes
        positions = positions_in([self.fitted_rows], len(self.library.identities.subjects))
        if isinstance(codes, Shuffled):
            positions[self.fitted_rows] = codes.positions
            codes = codes.held
        return _shelve(self.library, Shuffled(codes, positions), rows)


def _shelve(library: Library, codes: Rows | Shuffled, rows: np.ndarray) -> Shelf:
    identities = library.identities
    return Shelf.of(library.runner, codes, rows, identities.subjects[rows], identities.duplicates)
