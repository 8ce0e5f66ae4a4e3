dnl Looks for the headers of Lua 5.4. The module takes Lua itself from its host,
dnl so only the tests' own host needs LUA_LIBS.
AC_ARG_WITH([lua], [AS_HELP_STRING([--without-lua], [leave out the Lua binding])],
  [], [with_lua=check])
AC_ARG_VAR([LUA_CFLAGS], [compiler flags that find the headers of Lua 5.4])
AC_ARG_VAR([LUA_LIBS], [linker flags for Lua 5.4, for the tests])

have_lua=no
AS_IF([test "$with_lua" != no], [
  AC_MSG_CHECKING([for Lua 5.4])
  lua_saved_CPPFLAGS=$CPPFLAGS
  for lua_package in lua5.4 lua-5.4 lua54 lua; do
    lua_flags=${LUA_CFLAGS-`${PKG_CONFIG-pkg-config} --cflags $lua_package 2>/dev/null ||
      echo -I/usr/include/$lua_package`}
    CPPFLAGS="$lua_saved_CPPFLAGS $lua_flags"
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
      #include <lauxlib.h>
      #include <unwind.h>
      char is_5_4[LUA_VERSION_NUM == 504 ? 1 : -1];]])], [have_lua=yes; break])
  done
  CPPFLAGS=$lua_saved_CPPFLAGS
  AC_MSG_RESULT([$have_lua])])

AS_IF([test $have_lua = yes], [
  LUA_CFLAGS=$lua_flags
  LUA_LIBS=${LUA_LIBS-`${PKG_CONFIG-pkg-config} --libs $lua_package 2>/dev/null ||
    echo -l$lua_package`}],
  [test "$with_lua" = yes],
  [AC_MSG_ERROR([the Lua binding needs the headers of Lua 5.4; set LUA_CFLAGS to find them])])
AM_CONDITIONAL([HAVE_LUA], [test $have_lua = yes])
