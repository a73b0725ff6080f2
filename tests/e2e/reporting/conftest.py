from support.reports import baselines, first, second, two_runs

__all__ = ["baselines", "first", "second", "two_runs"]
