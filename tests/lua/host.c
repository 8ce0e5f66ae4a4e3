/* The binding inside a C program that embeds Lua. */
#include "bindings/lua/prof_lua.h"
#include "tests/check.h"

#include <lauxlib.h>
#include <lualib.h>

#include <pthread.h>

/* Every allocation is sampled, so one call of a function is enough. */
#define START_EXACT "start,mode=alloc,alloc-interval=1"

static char folded[1 << 18];

static int keep(void *context, const char *bytes, size_t size) {
    size_t used = strlen(folded);
    (void)context;
    snprintf(folded + used, sizeof folded - used, "%.*s", (int)size, bytes);
    return 0;
}

/* Leaves the stacks in folded, without the frames' files and lines. */
static void stop_and_fold(void) {
    folded[0] = '\0';
    CHECK_OK(prof_command("stop,format=folded", keep, NULL));
    char *to = folded;
    for (const char *from = folded; *from; from++) {
        const char *close = strncmp(from, " (", 2) == 0 ? strstr(from, ":1)") : NULL;
        if (close && close < from + strcspn(from, ";\n"))
            from = close + 2;
        else
            *to++ = *from;
    }
    *to = '\0';
}

static void run(lua_State *L, const char *source) {
    CHECK(luaL_dostring(L, source) == LUA_OK, "%s", lua_tostring(L, -1));
}

static lua_State *open_state(lua_State *L) {
    luaL_openlibs(L);
    luaL_requiref(L, "runtime_prof", luaopen_runtime_prof, 0);
    lua_pop(L, 1);
    return L;
}

__attribute__((noinline)) static void host_calls(lua_State *L, const char *function) {
    lua_getglobal(L, function);
    CHECK(lua_pcall(L, 0, 0, 0) == LUA_OK, "%s", lua_tostring(L, -1));
}

static void lua_frames_stand_inside_the_hosts(void) {
    lua_State *L = open_state(luaL_newstate());
    run(L, "function make() return {} end");
    CHECK_OK(prof_command(START_EXACT, NULL, NULL));
    prof_lua_follow_modes(L);
    host_calls(L, "make");
    stop_and_fold();
    const char *host = strstr(folded, ";host_calls");
    CHECK(host && strncmp(strchr(host + 1, ';'), ";make ", 6) == 0, "%s", folded);
    lua_close(L);
}

static void a_coroutine_that_the_host_resumes_shows_once_entered(void) {
    lua_State *L = open_state(luaL_newstate());
    run(L, "function task() return {} end require('runtime_prof').command('" START_EXACT "')");
    lua_State *coroutine = lua_newthread(L);
    lua_getglobal(coroutine, "task");
    int results = 0;
    prof_lua_enter(coroutine);
    CHECK_EQUAL(lua_resume(coroutine, L, 0, &results), LUA_OK);
    prof_lua_leave(coroutine);
    stop_and_fold();
    CHECK_CONTAINS(folded, ";task");
    lua_close(L);
}

static int call_other_state(lua_State *L) {
    host_calls(lua_touserdata(L, lua_upvalueindex(1)), "inner");
    return 0;
}

static void one_state_shows_inside_another(void) {
    CHECK_OK(prof_command(START_EXACT, NULL, NULL));
    lua_State *inner = open_state(luaL_newstate());
    lua_State *outer = open_state(luaL_newstate());
    lua_pushlightuserdata(outer, inner);
    lua_pushcclosure(outer, call_other_state, 1);
    lua_setglobal(outer, "bridge");
    run(inner, "function inner() return {} end");
    run(outer, "function outer() bridge() end");
    CHECK_OK(prof_command("reset", NULL, NULL));
    host_calls(outer, "outer");
    stop_and_fold();
    CHECK_CONTAINS(folded, ";outer;bridge;inner");
    lua_close(inner);
    lua_close(outer);
}

static void *run_and_close(void *state) {
    prof_lua_enter(state);
    host_calls(state, "moved");
    lua_close(state);
    return NULL;
}

static void a_state_may_move_to_another_thread_and_be_closed_there(void) {
    CHECK_OK(prof_command(START_EXACT, NULL, NULL));
    lua_State *L = open_state(luaL_newstate());
    run(L, "function moved() return {} end");
    CHECK_OK(prof_command("reset", NULL, NULL));
    pthread_t thread;
    pthread_create(&thread, NULL, run_and_close, L);
    pthread_join(thread, NULL);
    lua_close(open_state(luaL_newstate()));
    stop_and_fold();
    CHECK_CONTAINS(folded, ";moved");
}

static void *allocate_counted(void *context, void *block, size_t old_size, size_t size) {
    *(long *)context += (long)size - (block ? (long)old_size : 0);
    if (size)
        return realloc(block, size);
    free(block);
    return NULL;
}

static void the_hosts_allocator_keeps_its_context_and_is_put_back(void) {
    long held = 0;
    void *context = NULL;
    lua_State *L = open_state(lua_newstate(allocate_counted, &held));
    run(L, "require('runtime_prof').start {mode = 'alloc'}");
    CHECK(lua_getallocf(L, &context) != allocate_counted, "nothing stands in");
    CHECK(context == &held, "the context is %p", context);
    run(L, "require('runtime_prof').stop()");
    CHECK(lua_getallocf(L, &context) == allocate_counted, "the stand-in is still there");
    lua_close(L);
    CHECK_EQUAL(held, 0);
}

int main(void) {
    RUN(lua_frames_stand_inside_the_hosts);
    RUN(a_coroutine_that_the_host_resumes_shows_once_entered);
    RUN(one_state_shows_inside_another);
    RUN(a_state_may_move_to_another_thread_and_be_closed_there);
    RUN(the_hosts_allocator_keeps_its_context_and_is_put_back);
    return finish();
}
