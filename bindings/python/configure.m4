dnl Looks for what the python binding needs.
