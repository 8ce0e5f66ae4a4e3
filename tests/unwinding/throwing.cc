// The workload's C++: an exception that passes a destructor on its way.
namespace example {

volatile int destroyed;

struct guard {
    ~guard() {
        destroyed = destroyed + 1;
    }
};

__attribute__((noinline)) void thrower(int value) {
    guard held;
    if (destroyed >= 0)
        throw value;
}

} // namespace example

extern "C" void throw_and_catch() {
    try {
        example::thrower(1);
    } catch (int) {
        example::destroyed = 0;
    }
}
