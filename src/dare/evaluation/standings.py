"""Who did best in a comparison, and by how much, read from its figures and put into sentences."""

from collections.abc import Iterable

from dare.evaluation.baselines import MEAN_FRAME
from dare.evaluation.compare import RANKED
from dare.evaluation.summary import Figures
from dare.evaluation.trial import HELD_OUT

TITLES = {
    "anatomy": "anatomy",
    "ncc": "NCC",
    "filled_ncc": "filled NCC",
    "ssim": "SSIM",
    "sharpness": "sharpness",
    "coverage": "coverage",
}
"""Of every score, in the order in which they are shown."""
SIGNIFICANT = 0.05
_DECIMALS = 3
_BLANK, _WELL_COVERED = 0.01, 0.9


class Standings:
    def __init__(self, figures: Figures) -> None:
        self._figures, self._methods = figures, figures["methods"]
        self._scored = figures["methods"] | figures["baselines"]
        self._tests = {
            (test["first"], test["second"], test["region"], test["metric"]): test for test in figures["tests"]
        }
        self.sizes_of_plus = [name for name, run in self._methods.items() if run["method"] == "plus"]
        contenders = self.best_of_each_method("anatomy")
        self.leading = [name for name, run in self._methods.items() if name == run["method"] or name in contenders]
        """Each method as it was set up, and at the setting where its anatomy is best."""

    def median(self, name: str, metric: str, region: str = "whole") -> float:
        median: float = self._scored[name][region][metric]["median"]
        return median

    def best(self, metric: str, among: Iterable[str]) -> str:
        return max(among, key=lambda name: self.median(name, metric))

    def best_of_each_method(self, metric: str) -> list[str]:
        """Each method once, at its best setting, from the highest score down."""
        ranked = sorted(self._methods, key=lambda name: -self.median(name, metric))
        best: dict[str, str] = {}
        for name in ranked:
            best.setdefault(self._methods[name]["method"], name)
        return list(best.values())

    def test(self, first: str, second: str, metric: str, region: str = "whole") -> Figures:
        """The paired test of the first against the second, whichever way round it was made."""
        test: Figures | None = self._tests.get((first, second, region, metric))
        if test is not None:
            return test
        turned: Figures = self._tests[second, first, region, metric]
        negated = {name: -turned[name] for name in ("median_difference", "rank_biserial")}
        return (
            turned | negated | {"first": first, "second": second, "higher": turned["lower"], "lower": turned["higher"]}
        )

    def verdict(self, first: str, second: str, metric: str, region: str = "whole") -> str:
        """A difference counts if the test finds it, and the medians as they are printed show it too."""
        test = self.test(first, second, metric, region)
        if test["p"] < SIGNIFICANT:
            ours, theirs = (round(self.median(name, metric, region), _DECIMALS) for name in (first, second))
            if (ours - theirs) * test["rank_biserial"] > 0:
                return "higher" if ours > theirs else "lower"
        return "not clearly different"

    def winners(self) -> list[str]:
        """A sentence for each score that ranks the methods."""
        if all(self.median(name, "coverage") < _BLANK for name in self._methods):
            return ["No method did best: all are blank, as the ground truth lies outside what was swept."]
        return [self._winner(metric) for metric in RANKED]

    def cautions(self) -> list[str]:
        lines = []
        best, baseline = (self.best("anatomy", among) for among in (self._methods, self._figures["baselines"]))
        if self.verdict(best, baseline, "anatomy") != "higher":
            score = formatted("anatomy", self.median(baseline, "anatomy"))
            lines.append(f"In anatomy, no method is clearly above the baseline '{baseline}' ({score}).")
        if self._figures["protocol"] == HELD_OUT:
            lines.append(
                "Held-out frames lie between near neighbours, so they flatter every method. "
                "Another pass is the truer test."
            )
        for name in self.leading:
            if (covered := self.median(name, "coverage")) < _BLANK:
                lines.append(f"The median preview of {name} is blank, so its filled NCC is that of the {MEAN_FRAME}.")
            elif covered < _WELL_COVERED:
                lines.append(f"Only {covered:.0%} of the median frame is covered by {name}.")
        return lines

    def _winner(self, metric: str) -> str:
        best, *others = self.best_of_each_method(metric)
        score = f"{self.median(best, metric):.{_DECIMALS}f}, at a sharpness of {self.median(best, 'sharpness'):.2f}"
        if not others:
            return f"In {TITLES[metric]}, {best} scores {score}."
        lead = "clearly" if self.verdict(best, others[0], metric) == "higher" else "but not clearly"
        second = f"{others[0]} ({self.median(others[0], metric):.{_DECIMALS}f})"
        return f"In {TITLES[metric]}, {best} did best ({score}), {lead} ahead of {second}."


def as_text(figures: Figures) -> str:
    """The medians over the whole image and who did best, for a terminal."""
    standings, scored = Standings(figures), figures["methods"] | figures["baselines"]
    built, width = sum(sweep["frames"] for sweep in figures["built_from"]), max(map(len, scored))
    lines = [f"Built from {built} frames and scored on {figures['frames']} others ({figures['protocol']})."]
    lines += [f"With --set {name}={value}" for name, value in figures["options"].items()]
    columns = {metric: max(len(title), 6) + 2 for metric, title in TITLES.items()}
    titles = "".join(f"{TITLES[metric]:>{column}}" for metric, column in columns.items())
    lines += ["", f"{'medians':<{width}}{titles}{'reslice':>11}{'build':>9}{'model':>11}"]
    for name, run in scored.items():
        cells = [formatted(metric, standings.median(name, metric)).rjust(column) for metric, column in columns.items()]
        if name in figures["methods"]:
            cells.append(f"{run['reslice_ms']['median']:8.2f} ms{run['build_s']:7.2f} s{run['model_mb']:8.1f} MB")
        lines.append(f"{name:<{width}}{''.join(cells)}")
    lines += [f"The last {len(figures['baselines'])} are baselines, which reslice nothing.", ""]
    lines += standings.winners() + standings.cautions()
    lines += [f"{name} was not run. {reason}" for name, reason in figures["not_run"].items()]
    return "\n".join(lines)


def formatted(metric: str, value: float) -> str:
    return format(value, {"sharpness": ".2f", "coverage": ".0%"}.get(metric, f".{_DECIMALS}f"))
