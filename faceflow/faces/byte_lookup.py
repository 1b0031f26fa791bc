"""Look bytes up in a table 64 at a time, where the CPU can. No compiler finds these instructions by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_LANES = 64


def _look_up_leading(_: Any, table: Any, row: Any) -> Any:
    """In a kernel: replace the leading bytes of contiguous `row` by their entries in `table` (256,). Gives how many.

    That is all but the last few with AVX-512 VBMI, and none without it. The caller does the rest.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        if "+avx512vbmi" not in features.split(","):
            return context.get_constant(types.intp, 0)
        entries, pixels = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        vector, lanes = ir.VectorType(ir.IntType(8), _LANES), context.get_constant(types.intp, _LANES)
        permute = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), "llvm.x86.avx512.vpermi2var.qi.512"
        )

        def address(array: Any, index: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [builder.mul(index, lanes)]), vector.as_pointer())

        a, b, c, d = (builder.load(address(entries, lanes.type(quarter)), align=1) for quarter in range(4))
        runs = builder.udiv(pixels.nitems, lanes)
        with cgutils.for_range(builder, runs) as loop:
            levels = builder.load(place := address(pixels, loop.index), align=1)
            bright = builder.icmp_signed("<", levels, vector(None))  # a permutation reads only the low seven bits
            upper, lower = builder.call(permute, [c, levels, d]), builder.call(permute, [a, levels, b])
            builder.store(builder.select(bright, upper, lower), place, align=1)
        return builder.mul(runs, lanes)

    return types.intp(table, row), generate


look_up_leading = intrinsic(_look_up_leading)
