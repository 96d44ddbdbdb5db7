"""Method `dare`: the paper, exactly. docs/methods.md explains it."""
