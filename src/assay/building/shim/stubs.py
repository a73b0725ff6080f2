"""Small stubs of libtorch to link against. The linker needs up to half a second to read the real ones."""

import re

# The exports that the shim headers can reach: operators, Tensor methods, threading and CUDA's context.
_REACHABLE = re.compile(
    r"_ZN2at4_ops\w+4callE\w*|_ZNK?2at(?:10TensorBase|6Tensor)\w+|_ZN2at(?:4cuda|8internal)\w+"
    r"|_ZN2at\d+\w*(?:thread|parallel)\w*"
)


def stub_assembly(symbol_table: str) -> str:
    """Assembly that defines the reachable functions of `nm --dynamic --portability` output."""
    functions = re.findall(r"^(\w+) [TW] ", symbol_table, re.MULTILINE)
    reachable = filter(_REACHABLE.fullmatch, functions)
    definitions = "".join(f".globl {name}\n.type {name}, %function\n{name}:\n" for name in reachable)
    return f'.text\n{definitions}nop\n.section .note.GNU-stack,"",%progbits\n'
