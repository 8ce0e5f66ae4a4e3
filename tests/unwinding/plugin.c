/* A library that is built many ways: NAME is its static function's name, and
 * ROOM the size of that function's frame. */
#ifndef NAME
#define NAME hidden
#define ROOM 200
#endif

__attribute__((noinline, used)) static int NAME(void (*callback)(void)) {
    volatile char room[ROOM];
    room[0] = 1;
    callback();
    return room[0];
}

int entry(void (*callback)(void)) {
    return NAME(callback) + 1;
}
