"""The `dare` command: a thin file for each subcommand."""
