-- For bench/lua.py: runs the workload that each line of input names, and prints the CPU
-- time that the whole process, with any profiler's threads, took for it.
local workloads = {}

local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end

local function tree(depth) return depth > 0 and {tree(depth - 1), tree(depth - 1)} or {} end

function workloads.calls() fib(29) end

function workloads.tables()
    for _ = 1, 30 do tree(12) end
end

function workloads.coroutines()
    local next_value = coroutine.wrap(function()
        while true do coroutine.yield(1) end
    end)
    for _ = 1, 500000 do next_value() end
end

for name in io.lines() do
    local before = os.clock()
    workloads[name]()
    print(os.clock() - before)
    io.flush()
end
