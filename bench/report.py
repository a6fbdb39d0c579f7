"""A job's figures and goals, and the tables that show them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.measure import Cost


@dataclass(frozen=True)
class Goal:
    what: str
    found: float | None
    bound: float
    is_ceiling: bool

    @property
    def verdict(self) -> str:
        if self.found is None:
            return "not measured"
        return "met" if (self.found <= self.bound if self.is_ceiling else self.found >= self.bound) else "MISSED"


@dataclass
class Result:
    job: str
    costs: dict[str, Cost] = field(default_factory=dict)
    goals: list[Goal] = field(default_factory=list)
    failure: str | None = None


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown that lines up in a terminal too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def _cost_cells(cost: Cost) -> list[str]:
    micros = [cost.cpu_per_record * 1e6 if cost.records else None, cost.warm and cost.warm * 1e6]
    return [f"{cost.records:,}" if cost.records else "", *map(_number, [cost.wall, cost.cpu, *micros, cost.megabytes])]


def _goal_cells(goal: Goal) -> list[str]:
    return [goal.what, _number(goal.found), f"{'≤' if goal.is_ceiling else '≥'} {_number(goal.bound)}", goal.verdict]


def render(results: Sequence[Result]) -> str:
    """A job that failed shows no figures: they would be those of a wrong answer."""
    passed = [result for result in results if result.failure is None]
    costs = [[result.job, program, *_cost_cells(cost)] for result in passed for program, cost in result.costs.items()]
    goals = [[result.job, *_goal_cells(goal)] for result in passed for goal in result.goals]
    parts = []
    if costs:
        parts.append(_table(["Job", "Program", "Records", "Wall s", "CPU s", "CPU µs each", "Warm", "Peak MB"], costs))
    if goals:
        parts.append(_table(["Job", "Measure", "Found", "Goal", ""], goals))
    parts += [f"{result.job} FAILED: {result.failure}" for result in results if result.failure is not None]
    return "\n\n".join(parts)
