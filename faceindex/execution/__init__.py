"""Where graphs run, and how rows are cut into tasks. The only code that starts a cluster."""
