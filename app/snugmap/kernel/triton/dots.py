"""Writes folds: as `tl.dot` where they are products, and otherwise along lanes or in a loop."""

from collections.abc import Sequence
from typing import NamedTuple

from snugmap.kernel import nodes
from snugmap.kernel.formula import Formula
from snugmap.kernel.nodes import Node, walk
from snugmap.kernel.triton.products import ONE, Product, dense_products
from snugmap.kernel.triton.scopes import TIGHT, Dims, Value, padded
from snugmap.kernel.triton.values import Values, extreme

_WHOLE = 128  # a dense axis up to this long is one block, and a longer one is a loop
_PIECES = {"f16": 64, "f32": 32, "f64": 16}  # of that loop


class Dot(NamedTuple):
    """`method` is f16, f64, split for f32 times f16, or tf32x3."""

    method: str
    rows: int
    inner: int
    columns: int
    is_swept: bool  # whether it sums over a coordinate
    is_piece: bool  # of a long dense axis
    over: str


class Folds(Values):
    def __init__(self, formula: Formula, roots: Sequence[Node]) -> None:
        super().__init__(formula, roots)
        self.dots: dict[Product, Dot] = {}
        self.is_frugal = False  # whether registers matter more than time

    def reduced(self, fold: str, text: str, dimension: int, with_nan: bool) -> str:
        """Triton's own maximum and minimum skip a NaN."""
        plain = f"tl.{fold}({text}, {dimension})"
        return f"_{fold}({text}, {dimension})" if with_nan and fold != "sum" else plain

    def fold_in(self, fold: str, total: str, part: str, with_nan: bool) -> None:
        folded = (
            f"{total} + {part}" if fold == "sum" else extreme(fold, f"{total}, {part}", with_nan)
        )
        self.write(f"{total} = {folded}")

    def fold(self, each: Node, dims: Dims) -> Value:
        (fold, axis), (terms,), type = each.value, each.args, self.type(each)
        is_product = (
            len(dims) == 2 and fold == "sum" and dense_products(terms, dims[0], axis, dims[1])
        )
        elements = [n.value.element for n in walk([terms]) if n.op == "load"]
        piece = _PIECES["f16" if {*elements} == {"f16"} and type == "f32" else self.formula.real]
        # A wide operand that stayed in registers, in two parts, would leave too few for the totals.
        most = 16 if self.is_frugal else piece if is_product and piece < _PIECES["f16"] else _WHOLE
        if (is_product or len(dims) < 2) and axis.extent <= most:
            if self.binder(axis) and self.lanes(axis) != padded(axis):
                axis, outer = nodes.axis(f"{axis.value}*", axis.extent), axis
                terms = nodes.substitute(terms, {outer: axis})
            if not self.binder(axis):
                with self.back_in(self.home()):
                    self.bind(axis, "", padded(axis))
            return self._lanes_folded(each, terms, axis, dims, "")
        identity = self.filled(dims, nodes.identity(fold, each).value, type)
        total = self.named(each, Value(identity, dims, type))
        lanes = (16 if self.is_frugal else piece) if is_product or len(dims) < 2 else 0
        start = self.name(f"{axis.value}_from", (axis, len(self.scopes)))
        with self.block(f"for {start} in range(0, {axis.extent}, {lanes or 1}):"):
            self.bind(axis, start if lanes else f"tl.cast({start}, tl.int32)", lanes)
            if is_product:
                self.write(
                    f"{total.text} = {self._lanes_folded(each, terms, axis, dims, total.text).text}"
                )
            elif lanes:
                part = self._lanes_folded(each, terms, axis, dims, "").text
                self.fold_in(fold, total.text, part, not each.span)
            else:
                self.fold_in(fold, total.text, self.text(terms, dims, type, TIGHT), not each.span)
        return total

    def _lanes_folded(self, each: Node, terms: Node, axis: Node, dims: Dims, total: str) -> Value:
        fold, type, tests = each.value[0], self.type(each), self.unpadded([axis])
        if len(dims) == 2:
            for product in dense_products(terms, dims[0], axis, dims[1]):
                masks = [
                    tests * (side.op != "load" or axis not in side.free) for side in product[:2]
                ]
                total = self.multiplied(product, (dims[0], axis, dims[1]), total, *masks)
            return Value(total, dims, type, 0)
        block = self.whole(terms, (*dims, axis), type, tests, nodes.identity(fold, each).value)
        return Value(self.reduced(fold, block, len(dims), not each.span), dims, type)

    def multiplied(
        self, product: Product, dims: Dims, total: str, left: Sequence[Node], right: Sequence[Node]
    ) -> str:
        """The total, if there is one, plus the product. Each operand is 0 where its tests fail."""
        rows, inner, columns = dims
        real, is_swept = self.formula.real, inner.op == "coordinate"
        halves = [side.op == "load" and side.value.element == "f16" for side in product[:2]]
        halves[0] |= product.left is ONE and halves[1]
        method, types = "tf32x3", (real, real)
        if real == "f64":
            method = real
        elif all(halves):
            method, types = "f16", ("f16", "f16")
        elif halves[1] and is_swept:  # only there is an overflow made good
            method, types = "split", (real, "f16")
        operands = [
            self.whole(product.left, (rows, inner), types[0], left),
            self.whole(product.right, (inner, columns), types[1], right),
        ]
        is_scaled = product.outside is not ONE
        operands.append(total if total and not is_scaled else "None")
        if method in ("split", "tf32x3"):
            text = f"_dot_{method}({', '.join(operands)}, COARSE)"
        else:
            listed = ", ".join(operands).removesuffix(", None")
            text = f"tl.dot({listed}{', out_dtype=tl.float64' * (method == 'f64')})"
        sizes = self.lanes(rows), self.lanes(inner), self.lanes(columns)
        is_piece = not is_swept and inner.extent > sizes[1]
        over = inner.value.rstrip("'*")
        self.dots[product] = Dot(method, *sizes, is_swept, is_piece, over)
        if not is_scaled:
            return text
        text = f"{text} * {self.text(product.outside, (rows, columns), real, TIGHT)}"
        return f"{total} + {text}" if total else text
