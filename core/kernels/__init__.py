"""All compiled code. Kernels take arrays and scalars, allocate nothing, and release the GIL.

Each algorithm has a folder, in which `splitter` chooses splits and `grower` is the main loop. CART,
boosting and Hoeffding trees share `search`: read its `impurity`, `state` and `best_split` first.

Four idioms are only for speed:

- `array[np.uint32(row)]`: an unsigned index skips numba's check for a negative one.
- `NONE` or `np.int64(0)` as an argument: for a literal, numba would compile the callee again.
- Writing first and then `count += is_wanted`, or `&` for `and`: there is no branch to mispredict.
- A loop in place of `array[:] = other`, which could allocate.

With NUMBA_DISABLE_JIT=1 they run as plain Python, where a debugger works and indices are checked.
"""
