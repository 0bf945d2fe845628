"""Explains an error in a traced function: the user's line, and how to write Python's control flow with tensors."""

import ast
import functools
import linecache
import traceback

CONTROL_FLOW = "Python's control flow cannot depend on a traced value, which stands for every position at once"

_GENERAL_REWRITES = """Rewrite it with tensor operations:
    x and y, x or y, not x  ->  x & y, x | y, ~x, with comparisons in parentheses
    a <= x < b              ->  (a <= x) & (x < b)
    x if c else y, if c:    ->  torch.where(c, x, y)
    min(x, y), max(x, y)    ->  torch.minimum(x, y), torch.maximum(x, y)"""


def explain(problem: str, frame: traceback.FrameSummary | None) -> str:
    """`problem` arose in `frame`, the innermost of the user's."""
    if frame is None:
        return problem
    lines = [problem, f"  {frame.filename}:{frame.lineno}, in {frame.name}"]
    if frame.line:
        lines.append(f"    {frame.line}")
    if problem == CONTROL_FLOW:
        rewritten = _rewrite(frame)
        if rewritten:
            lines.append(f"Write this instead:\n    {rewritten}")
        else:
            lines.append(_GENERAL_REWRITES)
    return "\n".join(lines)


def _rewrite(frame: traceback.FrameSummary) -> str | None:
    """The expression or `if` statement at `frame`, without control flow."""
    try:
        tree = ast.parse("".join(linecache.getlines(frame.filename)))
    except (SyntaxError, ValueError):
        return None
    # The walk is breadth first, so the innermost comes last.
    owners = [node for node in ast.walk(tree) if isinstance(node, (ast.stmt, ast.Lambda)) and _holds(node, frame)]
    if not owners:
        return None
    owner = owners[-1]
    if isinstance(owner, ast.If):
        return f"torch.where({ast.unparse(_Tensorize().visit(owner.test))}, value_if_true, value_if_false)"
    if not isinstance(owner, (ast.Lambda, ast.Return, ast.Assign, ast.AugAssign, ast.AnnAssign)):
        return None
    before = ast.unparse(owner)
    after = ast.unparse(_Tensorize().visit(owner))
    return after if after != before else None


def _holds(node: ast.stmt | ast.Lambda, frame: traceback.FrameSummary) -> bool:
    if frame.lineno is None or frame.colno is None or node.end_lineno is None or node.end_col_offset is None:
        return False
    return (node.lineno, node.col_offset) <= (frame.lineno, frame.colno) < (node.end_lineno, node.end_col_offset)


def _join(operator: ast.operator, operands: list[ast.expr]) -> ast.expr:
    return functools.reduce(lambda left, right: ast.BinOp(left, operator, right), operands)


def _torch_call(name: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(f"torch.{name}"), list(arguments), [])


class _Tensorize(ast.NodeTransformer):
    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return _join(ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr(), node.values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return ast.UnaryOp(ast.Invert(), node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        return _join(ast.BitAnd(), [self._link(*link) for link in links])

    @staticmethod
    def _link(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
        if isinstance(right, (ast.Tuple, ast.List)) and right.elts:
            if isinstance(operator, ast.In):
                return _join(ast.BitOr(), [ast.Compare(left, [ast.Eq()], [item]) for item in right.elts])
            if isinstance(operator, ast.NotIn):
                return _join(ast.BitAnd(), [ast.Compare(left, [ast.NotEq()], [item]) for item in right.elts])
        return ast.Compare(left, [operator], [right])

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _torch_call("where", node.test, node.body, node.orelse)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        builtin = node.func.id if isinstance(node.func, ast.Name) else None
        if builtin in ("min", "max") and len(node.args) > 1:
            return functools.reduce(functools.partial(_torch_call, f"{builtin}imum"), node.args)
        if builtin == "bool" and len(node.args) == 1:
            return ast.Call(ast.Attribute(node.args[0], "bool"), [], [])
        return node
