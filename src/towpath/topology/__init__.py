"""Topics and routes, as data. The runners, `topics plan` and the diagrams all read it."""
