"""Several scales in one test: their posteriors, which of them needs the next item, and what each reports.

The core passes every kernel here its `workspace.scales`, which is None in a one-scale test. numba compiles that case
apart and drops the code after `if scales is None`, so such a test pays nothing.

The session's own `ability` is the mean of the scales' abilities.
"""
