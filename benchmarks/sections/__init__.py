"""One module per section. Each has `measure(rig)`, which yields the rows of its report."""
