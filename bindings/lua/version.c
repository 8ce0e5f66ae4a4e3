/* Refuses a Lua whose private objects are not as layout.h says. */
#include "binding.h"

#include <stdlib.h>

enum { OLDEST_RELEASE = 3 };

/* Any Lua can get this far, so only what all of them have may be used. */
static void check_release(lua_State *L) {
    const char *volatile ident = lua_ident; /* NULL where it is not exported */
    const char *version = ident ? strstr(ident, "Lua 5.") : NULL;
    if (version && strncmp(version, "Lua 5.4.", 8) == 0 &&
        strtol(version + 8, NULL, 10) >= OLDEST_RELEASE)
        return;
    char name[16] = "this Lua";
    if (version)
        snprintf(name, sizeof name, "Lua %.*s", (int)strcspn(version + 4, " "), version + 4);
    luaL_error(L, "runtime_prof does not support %s: it needs Lua 5.4.%d or a later 5.4", name,
               OLDEST_RELEASE);
}

/* Follows a pointer only once the API has vouched for it or for the fields around it. */
static bool state_matches(lua_State *L, const lua_Debug *innermost) {
    const raw_state *state = (const raw_state *)L;
    void *context = NULL;
    lua_Alloc allocator = lua_getallocf(L, &context);
    return state->tag == LUA_TTHREAD && state->call == (const raw_call *)innermost->i_ci &&
           state->top == state->call->function + 1 + lua_gettop(L) &&
           state->error_jump - (uintptr_t)&context < 16384 &&
           state->global->allocator[0] == (const void *)allocator &&
           state->global->registry.pointer == lua_topointer(L, LUA_REGISTRYINDEX);
}

static bool frame_matches(lua_State *L, lua_Debug *known) {
    lua_frame frame = {.call = *(const raw_call *)known->i_ci};
    lua_getinfo(L, "Sl", known);
    if (!prof_lua_read_function(NULL, (const raw_state *)L, &frame) || frame.is_c ||
        frame.prototype.first_line != known->linedefined ||
        frame.prototype.last_line != known->lastlinedefined ||
        (const char *)(frame.prototype.source + 1) != known->source)
        return false;
    return raw_text_of(NULL, frame.prototype.source).length == known->srclen &&
           (int)prof_lua_line(NULL, &frame.prototype, frame.call.saved_position) ==
               known->currentline;
}

static int layout_matches(lua_State *L) {
    lua_Debug innermost;
    lua_Debug caller;
    lua_pushboolean(L, lua_getstack(L, 0, &innermost) && lua_getstack(L, 1, &caller) &&
                           state_matches(L, &innermost) && frame_matches(L, &caller));
    return 1;
}

void prof_lua_check_version(lua_State *L) {
    check_release(L);
    luaL_checkversion(L);
    if (luaL_loadstring(L, "local function try(check)\n\nreturn (check())\nend\n"
                           "return (try(...))") != LUA_OK)
        lua_error(L);
    lua_pushcfunction(L, layout_matches);
    if (lua_pcall(L, 1, 1, 0) != LUA_OK)
        lua_error(L);
    if (!lua_toboolean(L, -1))
        luaL_error(L, "runtime_prof does not support this build of Lua 5.4: its internal "
                      "structures have been changed");
    lua_pop(L, 1);
}
