dnl Looks for what the lua binding needs.
