"""GPU MODE: a task.yml, with a reference that brings its own checker."""
