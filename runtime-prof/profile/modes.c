/* Choosing among the modes of a profile. */
#include "profile/view.h"

typedef struct mode_list {
    char text[96];
} mode_list;

static mode_list list_modes(unsigned modes, const char *separator) {
    mode_list list = {"nothing"};
    size_t used = 0;
    for (prof_mode mode = 0; mode < PROF_MODE_COUNT; mode++)
        if (modes >> mode & 1)
            used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s%s",
                                     used ? separator : "", prof_mode_name(mode));
    return list;
}

int prof_check_modes(const prof_profile *profile, unsigned modes) {
    unsigned missing = modes & ~profile->modes;
    if (missing >> PROF_MODE_COUNT)
        return prof_fail(PROF_ERROR_ARGUMENT, "%#x is not a mode", modes);
    if (missing)
        return prof_fail(PROF_ERROR_ARGUMENT, "the profile has no %s mode: it recorded %s",
                         list_modes(missing, " or ").text, list_modes(profile->modes, "+").text);
    return PROF_OK;
}

int prof_only_mode(const prof_profile *profile, unsigned modes, const char *what, prof_mode *mode) {
    int status = prof_check_modes(profile, modes);
    if (status)
        return status;
    if (!modes)
        modes = profile->modes;
    if (modes & (modes - 1))
        return prof_fail(PROF_ERROR_ARGUMENT,
                         "%s is of one mode, and this profile has several: choose mode=%s", what,
                         list_modes(modes, " or mode=").text);
    *mode = modes ? (prof_mode)__builtin_ctz(modes) : PROF_MODE_CPU;
    return PROF_OK;
}
