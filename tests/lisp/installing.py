"""ASDF gives a working binding from the checkout alone, and from an installed tree.

Each test builds the whole library, so CI runs this file and make check does not.
"""

import shutil

import support
from support import SOURCE

PROGRAM = """
(require "asdf")
(asdf:load-system "runtime-prof")
(defun hot () (let ((x 0)) (declare (fixnum x)) (dotimes (i 30000000 x) (setf x (logxor x i)))))
(runtime-prof:with-profiling (:sample-interval 0.001 :loop t :max-samples 30 :report :flat) (hot))
"""


class Installing(support.TestCase):
    def setUp(self):
        super().setUp()
        self.checkout = self.folder / "checkout"
        shutil.copytree(SOURCE, self.checkout, symlinks=True, ignore=shutil.ignore_patterns(
            ".git", "build", "node_modules", "autom4te.cache", "configure", "Makefile.in"))

    def assert_profiles(self, **environment):
        environment = {"XDG_CACHE_HOME": self.folder / "cache", "RUNTIME_PROF_LIBDIR": "",
                       "CL_SOURCE_REGISTRY": "", **environment}
        done = support.run(support.require("sbcl"), "--script", self.write("hot.lisp", PROGRAM),
                           env=environment, cwd=self.folder, timeout=600)
        self.assertRegex(done.stdout, r"\n +1 .* HOT")

    def test_the_checkout_alone_is_enough_and_stays_as_it_was(self):
        before = sorted(self.checkout.rglob("*"))
        self.assert_profiles(CL_SOURCE_REGISTRY=self.checkout / "bindings/lisp")
        self.assertEqual(sorted(self.checkout.rglob("*")), before)
        library, = (self.folder / "cache").rglob("libruntime-prof-lisp.so")
        built = library.stat().st_mtime_ns
        self.assert_profiles(CL_SOURCE_REGISTRY=self.checkout / "bindings/lisp")
        self.assertEqual(library.stat().st_mtime_ns, built, "it was built again")

    def test_an_installed_tree_works_after_the_source_is_deleted(self):
        prefix, staging = self.folder / "prefix", self.folder / "staging"
        for command in (["autoreconf", "-i"], ["./configure", f"--prefix={prefix}"],
                        ["make", "-j2", "install", f"DESTDIR={staging}"]):
            support.run(*command, cwd=self.checkout, timeout=600)
        (staging / prefix.relative_to("/")).rename(prefix)
        shutil.rmtree(self.checkout)
        self.assert_profiles(XDG_DATA_DIRS=prefix / "share")


if __name__ == "__main__":
    support.main()
