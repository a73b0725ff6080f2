"""Rewrites Python that hard-codes the GPU, so that it runs on the CPU. No call pays for that."""

import ast
import re

_DEVICE = re.compile(r"cuda(:\d+)?")
_ALSO_IN_TORCH_CPU = ("synchronize", "set_device", "current_device")


def to_cpu(tree: ast.Module) -> ast.Module:
    ported: ast.Module = _Porter().visit(tree)
    return ast.fix_missing_locations(ported)


class _Porter(ast.NodeTransformer):
    """A question about the device keeps its true answer, for a fallback to hang on. An assert is met."""

    def __init__(self) -> None:
        self._asserting = False

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self._asserting = True
        self.generic_visit(node)
        self._asserting = False
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        asks = any(map(_names_gpu, (node.left, *node.comparators)))
        return node if asks and not self._asserting else self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return ast.copy_location(ast.Constant("cpu"), node) if _names_gpu(node) else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.func, ast.Attribute) and node.func.attr == "cuda":
            node.func.attr, node.args, node.keywords = "cpu", [], []
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        owner = node.value
        also_on_cpu = node.attr in _ALSO_IN_TORCH_CPU or (self._asserting and node.attr == "is_available")
        if self._asserting and node.attr == "is_cuda":
            node.attr = "is_cpu"
        elif also_on_cpu and isinstance(owner, ast.Attribute) and ast.unparse(owner) == "torch.cuda":
            owner.attr = "cpu"
        return node


def _names_gpu(node: ast.AST) -> bool:
    value = node.value if isinstance(node, ast.Constant) else None
    return isinstance(value, str) and bool(_DEVICE.fullmatch(value))
