"""A linear model whose columns are sets of rows: `members[term, row]` is 0 or 1.

Rows are summed one after another, so the same rows in the same order give the same bits.
"""

from whytree.core.arrays import Bytes, Floats, Ints
from whytree.core.kernels.compiling import kernel

HESSIAN, MOMENT = range(2)
"""A row's derivatives: its Hessian, and its negative gradient."""


@kernel
def add_terms(members: Bytes, coefficients: Floats, scores: Floats) -> None:
    """Add each term's `coefficients[output, term]` to `scores[output, row]` of its rows."""
    for output in range(len(scores)):
        own = scores[output]
        for term in range(len(members)):
            flags, coefficient = members[term], coefficients[output, term]
            for row in range(len(own)):
                own[row] += coefficient * flags[row]


@kernel
def add_newton_system(
    members: Bytes, derivatives: Floats, system: Floats, active: Ints, line: Floats
) -> None:
    """Add the Hessian to `system[output, term, :terms]`, and the moments to its last column.

    `derivatives` is [row, output, 2]. `active` and `line` are scratch space.
    """
    terms = len(members)
    for row in range(members.shape[1]):
        count = 0
        for term in range(terms):
            line[term] = members[term, row]
            active[count] = term
            count += members[term, row]
        for output in range(len(system)):
            hessian, moment = derivatives[row, output, HESSIAN], derivatives[row, output, MOMENT]
            for at in range(count):
                sums = system[output, active[at]]
                for term in range(terms):
                    sums[term] += hessian * line[term]
                sums[terms] += moment
