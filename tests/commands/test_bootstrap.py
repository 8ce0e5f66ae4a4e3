"""How bootstrap installs packages."""

import os

import support


class Bootstrap(support.TestCase):
    """On a pretended machine: its PATH holds a few plain tools, and mocks of the rest."""

    def mock(self, name, body):
        self.write(name, f"#!/bin/sh\n{body}\n").chmod(0o755)

    def bootstrap(self):
        for tool in ["dirname", "tr", "env", "true"]:
            os.symlink(support.require(tool), self.folder / tool)
        self.mock("dpkg-query", 'case "$*" in *libc6-dev) printf installed;; esac')
        self.mock("sudo", 'exec "$@"')
        self.mock("autoreconf", "exit 9")
        self.mock("cc", "")
        self.mock("make", "")
        return support.run(support.SOURCE / "bootstrap", "demo", env={"PATH": self.folder},
                           status=None)

    def test_it_says_what_it_installs_and_installs_only_that(self):
        self.mock("apt-get", 'echo "apt-get $*" >&2')
        self.mock("apt-cache", 'echo "  Candidate: 1.0"')
        result = self.bootstrap()
        self.assertRegex(result.stderr, r"(?s)about to install with apt-get: autoconf automake\n"
                                        r".*apt-get install .*recommends autoconf automake\n")
        self.assertEqual(result.returncode, 9, "it goes on to build")

    def test_where_it_cannot_install_it_names_the_packages(self):
        result = self.bootstrap()
        self.assertRegex(result.stderr, r"Install these .*: autoconf automake\n")
        self.assertEqual(result.returncode, 1)


if __name__ == "__main__":
    support.main()
