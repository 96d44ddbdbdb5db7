"""The paper's experiments: metrics, the comparison of methods, its report, and the reader study."""
