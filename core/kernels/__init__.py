"""All compiled code. Kernels take arrays and scalars, allocate nothing, and release the GIL."""
