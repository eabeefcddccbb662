"""The HTML reports. Each is one file, with no script and nothing to fetch."""

import base64
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from faceindex.report import charts
from faceindex.report.charts import Chart, Line
from faceindex.report.shown import Basis, Miss, Shown, as_bgr, png

__all__ = ["Basis", "Miss", "Shown", "comparison_page", "evaluation_page"]

Summary = Mapping[str, Any]

MISSING = "–"
# In the order of the line styles, so that a method looks the same in every chart.
METHOD_NAMES = {
    "eigenfaces": "Eigenfaces",
    "fisherfaces": "Fisherfaces",
    "prm1": "PRM-1",
    "prm2": "PRM-2",
    "efm1": "EFM-1",
    "efm2": "EFM-2",
    "accurate": "Accurate preset",
    "deep": "Deep preset",
}


def evaluation_page(summary: Summary, basis: Basis | None, misses: Sequence[Miss]) -> str:
    """The report of `evaluate`."""
    return render(
        "evaluation.html",
        summary,
        basis=basis,
        misses=misses,
        cmc_chart=_cmc_chart(summary["cmc"]),
        open_set_chart=_open_set_chart(summary),
        det_chart=_det_chart(summary),
    )


def comparison_page(summary: Summary, basis: Basis | None) -> str:
    """The report of `compare`, with the five figures of Liu and Wechsler (2000)."""
    methods, spectra = summary["methods"], summary["spectra"]
    within = [(f"m = {m}", spectra["within"][m]) for m in sorted(spectra["within"], key=int)]
    return render(
        "comparison.html",
        summary,
        basis=basis,
        rates={name: method["rank1"] for name, method in methods.items() if method["rank1"] is not None},
        prm_chart=_features_chart(methods, ["eigenfaces", "fisherfaces", "prm1", "prm2"]),
        efm_chart=_features_chart(methods, ["fisherfaces", "efm1", "efm2"]),
        accurate_chart=_features_chart(methods, ["accurate", "deep"]),
        pca_chart=_spectrum_chart([("PCA", spectra["pca"])]),
        reduced_chart=_spectrum_chart(within[:-1]),
        full_chart=_spectrum_chart(within[-1:]),
    )


def _points(xs: Iterable[float | None], ys: Iterable[float | None]) -> list[tuple[float, float]]:
    return [(x, y) for x, y in zip(xs, ys, strict=False) if x is not None and y is not None]


def _column(rows: Iterable[Summary], key: str) -> list[Any]:
    return [row[key] for row in rows if row]


def _cmc_chart(cmc: Sequence[float | None]) -> Chart | None:
    if not (points := _points(range(1, len(cmc) + 1), cmc)):
        return None
    rates = charts.rate_axis("Probes found", [*(rate for _, rate in points), 1])
    return Chart(charts.rank_axis("Rank", len(cmc)), rates, [Line("CMC", points, marks=points[:1])])


def _trade_off(curve: Summary, targets: Sequence[Summary], x: str, y: str) -> Line:
    """A staircase, since no threshold gives the rates on a straight line between two points."""
    marks = _points(_column(targets, x), _column(targets, y))
    points = sorted(_points(curve[x], curve[y]) + marks, key=lambda point: (point[0], -point[1]))
    stairs = points[:1]
    for false_rate, miss_rate in points[1:]:
        stairs += [(false_rate, stairs[-1][1]), (false_rate, miss_rate)]
    return Line(f"{y.upper()} against {x.upper()}", stairs, marks=marks)


def _open_set_chart(summary: Summary) -> Chart | None:
    line = _trade_off(summary["open_set"], summary["fnir_at_fpir"], "fpir", "fnir")
    if not line.points:
        return None
    fpir, fnir = zip(*line.points, strict=True)
    x = charts.log_rate_axis("Strangers given a name (FPIR)", fpir)
    return Chart(x, charts.rate_axis("Enrolled people missed (FNIR)", [0, *fnir]), [line])


def _det_chart(summary: Summary) -> Chart | None:
    line = _trade_off(summary["det"], summary["fnmr_at_fmr"], "fmr", "fnmr")
    if not line.points:
        return None
    fmr, fnmr = zip(*line.points, strict=True)
    x = charts.log_rate_axis("False matches (FMR)", fmr)
    return Chart(x, charts.log_rate_axis("False non-matches (FNMR)", fnmr), [line])


def _features_chart(methods: Summary, names: Sequence[str]) -> Chart | None:
    def points(rows: Sequence[Summary]) -> list[tuple[float, float]]:
        return _points(_column(rows, "features"), _column(rows, "rank1"))

    lines = [
        Line(METHOD_NAMES[name], curve, list(METHOD_NAMES).index(name), points([methods[name]["peak"]]))
        for name in names
        if name in methods and (curve := points(methods[name]["curve"]))
    ]
    if not lines:
        return None
    features, rates = zip(*(point for line in lines for point in line.points), strict=True)
    return Chart(charts.count_axis("Features", features), charts.rate_axis("Rank-1 rate", rates), lines)


def _spectrum_chart(spectra: Sequence[tuple[str, Sequence[float]]]) -> Chart | None:
    lines = [
        Line(name, points, style % len(METHOD_NAMES))
        for style, (name, values) in enumerate(spectra)
        if (points := _points(range(1, len(values) + 1), values))
    ]
    if not lines:
        return None
    places, sizes = zip(*(point for line in lines for point in line.points), strict=True)
    return Chart(charts.count_axis("Eigenvalue", places), charts.log_axis("Share of the total", sizes), lines)


def percent(rate: float | None) -> str:
    """One decimal, or as many as show that the rate is neither none nor all."""
    if rate is None:
        return MISSING
    margin = 100 * min(rate, 1 - rate)
    if margin < 1e-10:
        return f"{rate:.0%}"
    decimals = max(1, 1 - math.floor(math.log10(margin)))
    return f"{100 * rate:.{decimals}f}".removesuffix("0" if decimals > 1 else "") + "%"


def _interval(bounds: Sequence[float | None] | None) -> str:
    return MISSING if not bounds or None in bounds else " to ".join(map(percent, bounds))


def _number(value: float | None, decimals: int = 0) -> str:
    return MISSING if value is None else f"{value:,.{decimals}f}"


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def _data_uri(image: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(png(as_bgr(image))).decode()


def _as_grey(axis: np.ndarray) -> np.ndarray:
    """Zero is mid-grey. The few largest weights saturate, or they would leave the rest flat."""
    reach = np.quantile(np.abs(axis), 0.995) or 1
    return np.clip(128 + 127 * axis / reach, 0, 255).astype(np.uint8)


def render(template: str, summary: Summary, **figures: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("faceindex.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent,
        interval=_interval,
        number=_number,
        counted=_counted,
        data_uri=_data_uri,
        as_grey=_as_grey,
        method_name=lambda name: METHOD_NAMES.get(name, name),
    )
    environment.globals.update(layout=charts)
    page = environment.get_template(template).render({**summary, **figures})
    return page.encode(errors="backslashreplace").decode()  # A path need not be valid Unicode.
