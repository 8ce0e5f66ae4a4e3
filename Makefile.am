# One make for the whole tree: each part adds to these lists in a file of its own.

# Every object is position-independent and hides its symbols, so the same ones
# make the static and the shared library. Calls avoid the PLT, whose first use
# would enter the loader from the signal handler.
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) -I$(top_srcdir)/runtime-prof -I$(top_builddir)
AM_CFLAGS = -std=c11 -Wall -Wextra -pthread -fPIC -fvisibility=hidden \
	-fno-plt -fasynchronous-unwind-tables -ffunction-sections -fdata-sections
AM_LDFLAGS = -pthread
LDADD = libruntime-prof.a
ARFLAGS = cr

lib_LIBRARIES = libruntime-prof.a
libruntime_prof_a_SOURCES =
pkginclude_HEADERS = runtime-prof/prof.h runtime-prof/runtime.h

# Linux alone needs no libtool: a shared library is a program linked with -shared.
# It is never unloaded, since a late signal or a thread's end may still enter it.
sharedexecdir = $(libdir)
sharedexec_PROGRAMS = libruntime-prof.so.1
libruntime_prof_so_1_SOURCES =
libruntime_prof_so_1_LDADD = $(libruntime_prof_a_OBJECTS)
libruntime_prof_so_1_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,-soname,libruntime-prof.so.1 \
	-Wl,-z,nodelete -Wl,-z,now -Wl,--gc-sections

libruntime-prof.so: libruntime-prof.so.1
	$(AM_V_GEN)rm -f $@ && $(LN_S) libruntime-prof.so.1 $@

install-exec-hook:
	cd "$(DESTDIR)$(libdir)" && rm -f libruntime-prof.so && \
		$(LN_S) libruntime-prof.so.1 libruntime-prof.so

uninstall-hook:
	rm -f "$(DESTDIR)$(libdir)/libruntime-prof.so"

noinst_DATA = libruntime-prof.so
bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
BUILT_SOURCES =
CLEANFILES = libruntime-prof.so
EXTRA_DIST = tests/check.h
TESTS =

TEST_EXTENSIONS = .py .sh
PY_LOG_COMPILER = /usr/bin/python3 -B
SH_LOG_COMPILER = bash
AM_TESTS_ENVIRONMENT = export SOURCE='$(abs_top_srcdir)' BUILD='$(abs_top_builddir)' \
	PYTHONPATH='$(abs_top_srcdir)/tests';

include runtime-prof/sampling.am
include runtime-prof/hazards.am
include runtime-prof/unwinding.am
include runtime-prof/reports.am
include runtime-prof/viewers.am
include runtime-prof/commands.am
include bindings/example-vm/local.am
include bindings/lua/local.am
include bindings/lisp/local.am
include bindings/python/local.am
include tests/sampling/local.am
include tests/unwinding/local.am
include tests/reports/local.am
include tests/viewers/local.am
include tests/commands/local.am
include tests/hazards/local.am
include tests/release/local.am
include bench/local.am
