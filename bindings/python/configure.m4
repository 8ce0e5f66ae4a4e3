dnl Looks for a CPython that the binding supports, with its headers.
AC_ARG_VAR([PYTHON], [the Python to build the binding for, or "no"])
AC_MSG_CHECKING([for CPython 3.11 to 3.15 with its headers])
python_facts=
AS_IF([test -n "$PYTHON"], [python_candidates=$PYTHON], [python_candidates="/usr/bin/python3 python3"])
AS_IF([test "$prefix" = NONE], [python_prefix=$ac_default_prefix], [python_prefix=$prefix])
for python_candidate in $python_candidates; do
  test "$python_candidate" = no && break
  python_facts=`"$python_candidate" -I "$srcdir/bindings/python/describe.py" "$python_prefix" \
    2>&AS_MESSAGE_LOG_FD` && break
  python_facts=
done
eval "$python_facts"

dnl The compiler has the last word: it may be for another processor or another libc.
AS_IF([test -n "$python_facts"], [
  python_saved_flags=$CPPFLAGS
  CPPFLAGS="$CPPFLAGS -isystem $PYTHON_INCLUDE"
  AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <Python.h>
    #if defined __GLIBC__ != $python_uses_glibc || !defined __${python_machine}__
    #error this Python is for another system
    #endif]])], [], [python_facts=])
  CPPFLAGS=$python_saved_flags])

AS_IF([test -n "$python_facts"], [AC_MSG_RESULT([$python_candidate])], [
  AC_MSG_RESULT([no])
  AS_IF([test -n "$PYTHON" && test "$PYTHON" != no],
    [AC_MSG_WARN([the binding cannot be built for $PYTHON; config.log says why])])])
AC_SUBST([PYTHON_INCLUDE])
AC_SUBST([PYTHON_SUFFIX])
AC_SUBST([PYTHON_SITE])
AM_CONDITIONAL([HAVE_PYTHON], [test -n "$python_facts"])
