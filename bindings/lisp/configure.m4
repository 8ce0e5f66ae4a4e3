dnl Looks for what the lisp binding needs.
