dnl The Lisp binding is built where SBCL is found, on x86-64.
AC_ARG_VAR([SBCL], [the SBCL for the Lisp binding; "no" leaves the binding out])
AC_CHECK_PROG([SBCL], [sbcl], [sbcl], [no])
AS_IF([test "$SBCL" != no && test "$host_cpu" != x86_64],
  [AC_MSG_NOTICE([the Lisp binding needs x86-64, and is left out on $host_cpu])
   SBCL=no])
AM_CONDITIONAL([HAVE_SBCL], [test "$SBCL" != no])
