"""Callers of the pipeline that measure narrators: evaluation, blind judging, comparison and benchmarks."""
