/* Looking at a program before it runs. The loader ignores LD_PRELOAD for some
 * programs without a word, and a profile would then just be missing. */
#include "cli/program.h"

#include "cli/cli.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#ifdef __x86_64__
enum { OUR_MACHINE = EM_X86_64 };
#else
enum { OUR_MACHINE = EM_AARCH64 };
#endif

#ifdef __GLIBC__
enum { WE_USE_MUSL = 0 };
#else
enum { WE_USE_MUSL = 1 };
#endif

/* The kernel's limits on a #! line, and on scripts that are each other's interpreters. */
enum { HEAD_SIZE = 256, MOST_INTERPRETERS = 5 };

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool can_execute(const char *path) {
    struct stat file;
    if (stat(path, &file) != 0)
        return false;
    errno = S_ISDIR(file.st_mode) ? EISDIR : EACCES;
    return S_ISREG(file.st_mode) && access(path, X_OK) == 0;
}

static int refuse_to_run(const char *name) {
    int status = errno == ENOENT || errno == ENOTDIR ? PROF_EXIT_NOT_FOUND : PROF_EXIT_CANNOT_RUN;
    return prof_fail(status, "cannot run %s: %m", name);
}

static int search(const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "%s", name);
    if (strchr(name, '/'))
        return can_execute(name) ? 0 : refuse_to_run(name);
    const char *folders = getenv("PATH");
    folders = folders ? folders : "/bin:/usr/bin";
    bool denied = false;
    do {
        int size = (int)strcspn(folders, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", size ? size : 1, size ? folders : ".", name);
        if (can_execute(path))
            return 0;
        denied = denied || (errno == EACCES && access(path, F_OK) == 0);
        folders += size;
    } while (*folders++);
    errno = EACCES;
    if (denied)
        return refuse_to_run(name);
    if (can_execute(name))
        return prof_fail(PROF_EXIT_NOT_FOUND,
                         "cannot run %s: not found on PATH; did you mean ./%s?", name, name);
    return prof_fail(PROF_EXIT_NOT_FOUND, "cannot run %s: not found on PATH", name);
}

static int check_privileges(const char *path) {
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && mount.f_flag & ST_NOSUID))
        return 0;
    const char *cause = NULL;
    if (file.st_mode & S_ISUID && file.st_uid != getuid())
        cause = "is setuid";
    else if (file.st_mode & S_ISGID && file.st_mode & S_IXGRP && file.st_gid != getgid())
        cause = "is setgid";
    else if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        cause = "has file capabilities";
    if (!cause)
        return 0;
    return prof_fail(PROF_EXIT_TROUBLE,
                     "%s %s, so the loader will not preload the profiler; run a plain copy of it",
                     path, cause);
}

/* Leaves loader empty if the program names none. */
static void read_loader(int descriptor, const Elf64_Ehdr *header, char loader[PATH_MAX]) {
    Elf64_Phdr segment;
    ssize_t size = 0;
    for (size_t i = 0; i < header->e_phnum && size <= 0; i++) {
        off_t offset = (off_t)(header->e_phoff + i * sizeof segment);
        if (pread(descriptor, &segment, sizeof segment, offset) != sizeof segment)
            break;
        if (segment.p_type == PT_INTERP)
            size = pread(descriptor, loader, PROF_MIN(segment.p_filesz, PATH_MAX - 1),
                         (off_t)segment.p_offset);
    }
    loader[PROF_MAX(size, 0)] = '\0';
}

static int check_binary(const char *path, int descriptor, const Elf64_Ehdr *header) {
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != OUR_MACHINE)
        return prof_fail(PROF_EXIT_TROUBLE, "%s is built for another architecture than rtprof",
                         path);
    char loader[PATH_MAX];
    read_loader(descriptor, header, loader);
    if (!*loader && strncmp(last_part(path), "ld-", 3) == 0)
        return 0; /* the loader itself, which obeys LD_PRELOAD */
    if (!*loader)
        return prof_fail(
            PROF_EXIT_TROUBLE,
            "%s is statically linked, so the profiler cannot be preloaded; link it "
            "dynamically, or link libruntime-prof.a and start the profiler from within",
            path);
    if ((strstr(loader, "musl") != NULL) != WE_USE_MUSL)
        return prof_fail(PROF_EXIT_TROUBLE,
                         "%s uses %s, and this rtprof %s; build runtime-prof with the same libc",
                         path, WE_USE_MUSL ? "glibc" : "musl", WE_USE_MUSL ? "musl" : "glibc");
    return check_privileges(path);
}

/* The command in "env -S NAME=VALUE command ...", or NULL if other flags make that unsure. */
static const char *command_of_env(char **rest) {
    for (const char *word; (word = strtok_r(NULL, " \t", rest));)
        if (strcmp(word, "-S") != 0 && (!strchr(word, '=') || strncmp(word, "PATH=", 5) == 0))
            return word[0] == '-' || strchr(word, '=') ? NULL : word;
    return NULL;
}

/* Replaces path by the interpreter that the line names. */
static int follow_script(char *line, char path[PATH_MAX]) {
    line[strcspn(line, "\n")] = '\0';
    bool has_return = strchr(line, '\r') != NULL;
    char *rest, found[PATH_MAX];
    const char *interpreter = strtok_r(line, " \t", &rest);
    interpreter = interpreter ? interpreter : "/bin/sh";
    snprintf(found, sizeof found, "%s", interpreter);
    int status = can_execute(found) ? 0 : refuse_to_run(found);
    if (!status && strcmp(last_part(found), "env") == 0 && (interpreter = command_of_env(&rest)))
        status = search(interpreter, found);
    if (status)
        return prof_fail(status, "the #! line of %s%s: %s", path,
                         has_return ? " ends in a carriage return" : "", prof_error());
    memcpy(path, found, sizeof found);
    return 0;
}

/* A file that cannot be read, or is of another kind, is left to the kernel. */
static int inspect(char path[PATH_MAX], bool *was_script) {
    union {
        Elf64_Ehdr header;
        char text[HEAD_SIZE + 1];
    } head = {.text = ""};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    *was_script = false;
    if (descriptor < 0)
        return check_privileges(path);
    ssize_t size = read(descriptor, head.text, HEAD_SIZE);
    int status = 0;
    if (size >= (ssize_t)sizeof(Elf32_Ehdr) && memcmp(head.text, ELFMAG, SELFMAG) == 0)
        status = check_binary(path, descriptor, &head.header);
    else if ((*was_script = strncmp(head.text, "#!", 2) == 0))
        status = follow_script(head.text + 2, path);
    close(descriptor);
    return status;
}

int prof_program_find(const char *name, prof_program *program) {
    int status = search(name, program->path);
    memcpy(program->binary, program->path, PATH_MAX);
    bool was_script = true;
    for (int level = 0; !status && was_script && level <= MOST_INTERPRETERS; level++)
        status = inspect(program->binary, &was_script);
    return status;
}
