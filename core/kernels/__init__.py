"""All compiled code. Kernels take arrays and scalars, allocate nothing, and release the GIL.

Read `impurity`, `records` and `best` first: every search is built on them. Then, from the top:

    CART         growing > searching > bounds (large nodes), lists (small ones), subsets > cuts
    boosting     boosting > bounds, subsets
    ID3, C4.5    multiway_search, multiway_branches
    streams      hoeffding > hoeffding_tallies, hoeffding_search, hoeffding_branching
    answering    traversal, shapley

Four habits are for speed alone:

- `array[np.uint32(row)]`: an unsigned index spares numba's check for a negative one.
- `np.int64(NOWHERE)` as an argument: for a bare constant, numba would compile the callee again.
- Writing first and then `count += is_wanted`, or `&` for `and`: there is no jump to mispredict.
- A loop in place of `array[:] = other`, which could allocate.

With NUMBA_DISABLE_JIT=1 they run as plain Python, where a debugger works and indices are checked.
"""
