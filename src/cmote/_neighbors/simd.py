"""The inner loops of the dense scan, as numba intrinsics on explicit LLVM vectors.

Each lane holds one query. A panel has shape (n_coordinates, LANE_COUNT), with the numeric coordinates before the
category codes. LLVM maps the vectors to the machine's registers; its auto-vectorizer would not keep the accumulators
of a full tile in registers. See quantization.py for the definition of a score and for the error bounds.

The first parameter of an intrinsic is numba's typing context, which callers do not pass.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic as typed_intrinsic

from cmote._utils.numba_internals import cgutils, get_cpu_features

intrinsic: Any = typed_intrinsic  # with numba's annotation, mypy would require the typing context in every call

_CPU_FEATURES = get_cpu_features()
_HAS_AVX512 = "+avx512f" in _CPU_FEATURES
# A tile has two accumulator registers per row: 24 of 32 registers with AVX-512, else 12 of 16. The rest hold operands.
LANE_COUNT = 32 if _HAS_AVX512 else 16
TILE_ROW_COUNT = 12 if _HAS_AVX512 else 6
# pmaddwd multiplies int16 values and adds adjacent products, at up to twice the float32 rate. Arm has no equivalent.
_MULTIPLY_ADD_INTRINSIC = "llvm.x86.avx512.pmaddw.d.512" if _HAS_AVX512 else "llvm.x86.avx2.pmadd.wd"
HAS_INT16_MULTIPLY_ADD = ("+avx512bw" if _HAS_AVX512 else "+avx2") in _CPU_FEATURES
UNDERFLOW_MARGIN = 1e-30  # exceeds any float32 underflow error for coordinates in [-1, 1]

_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT32_VECTOR = ir.VectorType(cgutils.int32_t, LANE_COUNT)
_LANE_MASK = ir.IntType(LANE_COUNT)
_ZERO_VECTOR = ir.Constant(_FLOAT_VECTOR, None)
_SQRT_INTRINSIC = f"llvm.sqrt.v{LANE_COUNT}f32"
_PREFETCH_FLAGS = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # for reading, into all cache levels, as data
_QUANTIZATION_ERROR_FACTOR = 2.2  # upper bounds increase by twice the quantization error; 10% more covers rounding


class _VectorIRBuilder:
    """Emits LLVM vector instructions. `arguments` are those of the intrinsic, with arrays as their data pointers."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(value_type)(context, builder, value).data
            if isinstance(value_type, types.Array)
            else value
            for value_type, value in zip(signature.args, arguments, strict=True)
        ]

    def offset_pointer(self, pointer: Any, offset: Any, stride: int = 1) -> Any:
        """Return `pointer` advanced by `offset * stride` elements."""
        offset = cgutils.intp_t(offset) if isinstance(offset, int) else offset
        return self.builder.gep(pointer, [self.builder.mul(offset, cgutils.intp_t(stride))], inbounds=True)

    def get_row_pointer(self, pointer: Any, row: Any = 0, value_type: Any = _FLOAT_VECTOR) -> Any:
        """Return a `value_type` pointer to `row` of an array with `LANE_COUNT` columns."""
        return self.builder.bitcast(self.offset_pointer(pointer, row, LANE_COUNT), value_type.as_pointer())

    def load_row(self, pointer: Any, row: Any = 0, value_type: Any = _FLOAT_VECTOR) -> Any:
        """Load a `value_type` from the start of `row` of an array with `LANE_COUNT` columns."""
        return self.builder.load(self.get_row_pointer(pointer, row, value_type), align=4, typ=value_type)

    def store_row(self, vector: Any, pointer: Any, row: Any = 0) -> None:
        """Store `vector` in `row` of an array with `LANE_COUNT` columns."""
        self.builder.store(vector, self.get_row_pointer(pointer, row), align=4)

    def broadcast_scalar(self, value: Any, lane_count: int = LANE_COUNT) -> Any:
        """Return a vector with `value` in every lane."""
        undefined = ir.VectorType(value.type, lane_count)(ir.Undefined)
        vector = self.builder.insert_element(undefined, value, cgutils.int32_t(0))
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, lane_count)(None))

    def broadcast_element(self, pointer: Any, offset: Any) -> Any:
        """Return a vector with `pointer[offset]` in every lane."""
        return self.broadcast_scalar(self.builder.load(self.offset_pointer(pointer, offset)))

    def emit_loop(self, start: Any, stop: Any, step: int = 1) -> Any:
        """Return a context manager that emits its body as a loop, and yields the loop index and iteration count."""
        start = cgutils.intp_t(start) if isinstance(start, int) else start
        return cgutils.for_range_slice(self.builder, start, stop, cgutils.intp_t(step))

    def add_product(self, accumulator: Any, left: Any, right: Any) -> None:
        """Add `left * right` to the vector at `accumulator`, as a fused multiply-add if available."""
        product = self.builder.fmul(left, right, flags=["contract"])
        self.builder.store(self.builder.fadd(self.builder.load(accumulator), product, flags=["contract"]), accumulator)

    def add_where(self, accumulator: Any, condition: Any, increment: Any) -> None:
        """Add `increment` to the vector at `accumulator` in the lanes where `condition` is true."""
        previous = self.builder.load(accumulator)
        updated = self.builder.select(condition, self.builder.fadd(previous, increment), previous)
        self.builder.store(updated, accumulator)

    def select_min(self, left: Any, right: Any) -> Any:
        """Return the lane-wise minimum, or `right` where either is NaN."""
        return self.builder.select(self.builder.fcmp_ordered("<", left, right), left, right)

    def select_max(self, left: Any, right: Any) -> Any:
        """Return the lane-wise maximum, or `right` where either is NaN."""
        return self.builder.select(self.builder.fcmp_ordered(">", left, right), left, right)

    def update_minimum(self, vector: Any, pointer: Any, row: Any = 0) -> Any:
        """Replace `row` by its lane-wise minimum with `vector`, and return the previous contents."""
        previous = self.load_row(pointer, row)
        # Adding 0 prevents a slow masked store, as in `branchless_max`.
        self.store_row(self.builder.fadd(self.select_min(vector, previous), _ZERO_VECTOR), pointer, row)
        return previous

    def compare_to_limits(self, values: Any, limits: Any) -> Any:
        """Return an integer with one bit per lane, which is set where `values <= limits`."""
        return self.builder.bitcast(self.builder.fcmp_ordered("<=", values, limits), _LANE_MASK)

    def is_any_within_limits(self, values: Any, limits: Any) -> Any:
        """Return whether `values <= limits` in at least one lane."""
        return self.builder.icmp_unsigned("!=", self.compare_to_limits(values, limits), _LANE_MASK(0))

    def compute_float32_scores(
        self,
        panel: Any,
        row_pointers: list[Any],
        norms: Any,
        numeric_count: Any,
        coordinate_count: Any,
        mismatch_cost: Any,
    ) -> list[Any]:
        """Return one score vector for each float32 row in `row_pointers`."""
        accumulators = [
            cgutils.alloca_once_value(self.builder, self.broadcast_element(norms, row))
            for row in range(len(row_pointers))
        ]
        with self.emit_loop(0, numeric_count) as (column, _):
            negated_queries = self.builder.fneg(self.load_row(panel, column))
            for row_pointer, accumulator in zip(row_pointers, accumulators, strict=True):
                self.add_product(accumulator, negated_queries, self.broadcast_element(row_pointer, column))
        with self.emit_loop(numeric_count, coordinate_count) as (column, _):
            codes = self.load_row(panel, column)
            for row_pointer, accumulator in zip(row_pointers, accumulators, strict=True):
                is_mismatch = self.builder.fcmp_unordered("!=", codes, self.broadcast_element(row_pointer, column))
                self.add_where(accumulator, is_mismatch, self.broadcast_scalar(mismatch_cost))
        return [self.builder.load(accumulator) for accumulator in accumulators]

    def compute_int16_scores(
        self,
        panel: Any,
        row_pointers: list[Any],
        norms: Any,
        coordinate_count: Any,
        is_sparse: Any,
        entry_offsets: Any,
        entries: Any,
    ) -> list[Any]:
        """Return one score vector for each int16 row in `row_pointers`.

        `panel` has shape (coordinate_count / 2, LANE_COUNT, 2). Each half of the lanes fills one register. If
        `is_sparse`, the rows are read from `entry_offsets` and `entries`, which gives the same integer sums.
        """
        builder = self.builder
        half_lane_count = LANE_COUNT // 2
        sum_type = ir.VectorType(cgutils.int32_t, half_lane_count)
        operand_type = ir.VectorType(ir.IntType(16), LANE_COUNT)
        function_type = ir.FunctionType(sum_type, [operand_type, operand_type])
        multiply_add = cgutils.get_or_insert_function(builder.module, function_type, _MULTIPLY_ADD_INTRINSIC)
        accumulators = [[cgutils.alloca_once_value(builder, sum_type(None)) for _ in range(2)] for _ in row_pointers]

        def load_query_halves(column: Any) -> list[Any]:
            return [
                self.load_row(self.offset_pointer(panel, half * LANE_COUNT), column, operand_type) for half in range(2)
            ]

        def add_pair_products(row_accumulators: list[Any], query_halves: list[Any], pair_pointer: Any) -> None:
            packed_pair = self.load_row(pair_pointer, 0, cgutils.int32_t)
            operand = builder.bitcast(self.broadcast_scalar(packed_pair, half_lane_count), operand_type)
            for queries, accumulator in zip(query_halves, row_accumulators, strict=True):
                total = builder.add(builder.load(accumulator), builder.call(multiply_add, [queries, operand]))
                builder.store(total, accumulator)

        with builder.if_else(is_sparse) as (sparse_branch, dense_branch):
            with sparse_branch:
                for row, row_accumulators in enumerate(accumulators):
                    start, stop = (builder.load(self.offset_pointer(entry_offsets, index)) for index in (row, row + 1))
                    with self.emit_loop(start, stop) as (entry, _):
                        entry_pointer = self.offset_pointer(entries, entry, 2)
                        query_halves = load_query_halves(builder.zext(builder.load(entry_pointer), cgutils.intp_t))
                        add_pair_products(row_accumulators, query_halves, self.offset_pointer(entry_pointer, 1))
            with dense_branch, self.emit_loop(0, coordinate_count, 2) as (column, _):
                query_halves = load_query_halves(column)
                for row_pointer, row_accumulators in zip(row_pointers, accumulators, strict=True):
                    add_pair_products(row_accumulators, query_halves, self.offset_pointer(row_pointer, column))
        all_lanes = _INT32_VECTOR(list(range(LANE_COUNT)))
        inner_products = [builder.shuffle_vector(*map(builder.load, halves), all_lanes) for halves in accumulators]
        return [
            builder.fsub(self.broadcast_element(norms, row), builder.sitofp(inner_product, _FLOAT_VECTOR))
            for row, inner_product in enumerate(inner_products)
        ]


@intrinsic
def prefilter_tile(
    _: Any,
    panel: Any,
    rows: Any,
    norms: Any,
    numeric_count: Any,
    coordinate_count: Any,
    mismatch_cost: Any,
    limits: Any,
    scores: Any,
    is_sparse: Any,
    entry_offsets: Any,
    entries: Any,
) -> Any:
    """Score `TILE_ROW_COUNT` rows against a panel, and return whether any score is within its lane's limit.

    A score is the row's norm − query·row, plus `mismatch_cost` for each category code that differs. `scores` is
    written only if the result is True. If `is_sparse`, `entry_offsets` and `entries` hold the int16 `rows` as in
    `SparsePairs`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _VectorIRBuilder(context, builder, signature, arguments)
        panel, rows, norms, numeric_count, coordinate_count, mismatch_cost, limits, scores, *sparse_rows = (
            vectors.arguments
        )
        row_pointers = [vectors.offset_pointer(rows, coordinate_count, row) for row in range(TILE_ROW_COUNT)]
        if signature.args[1].dtype == types.float32:
            row_scores = vectors.compute_float32_scores(
                panel, row_pointers, norms, numeric_count, coordinate_count, mismatch_cost
            )
        else:
            row_scores = vectors.compute_int16_scores(panel, row_pointers, norms, numeric_count, *sparse_rows)
        minima = row_scores
        while len(minima) > 1:  # a tree reduction has a shorter dependency chain than a sequential one
            minima = [*minima[2:], vectors.select_min(minima[0], minima[1])]
        has_hit = vectors.is_any_within_limits(minima[0], vectors.load_row(limits))
        with builder.if_then(has_hit, likely=False):
            for row, row_score in enumerate(row_scores):
                vectors.store_row(row_score, scores, row)
        return has_hit

    dense_types = panel, rows, norms, types.intp, types.intp, types.float32, limits, scores
    return types.boolean(*dense_types, types.boolean, entry_offsets, entries), generate_code


@intrinsic
def prefetch_row(_: Any, row: Any) -> Any:
    """Start to load the first and the last element of the one-dimensional array `row` into the cache."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(row)(context, builder, arguments[0])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for pointer in array.data, builder.gep(array.data, [builder.sub(array.nitems, cgutils.intp_t(1))]):
            builder.call(prefetch, [builder.bitcast(pointer, cgutils.voidptr_t), *_PREFETCH_FLAGS])

    return types.void(row), generate_code


@intrinsic
def compute_hit_mask(_: Any, scores: Any, limits: Any) -> Any:
    """Return a bit mask of the lanes whose score is within the limit."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _VectorIRBuilder(context, builder, signature, arguments)
        scores, limits = map(vectors.load_row, vectors.arguments)
        return builder.zext(vectors.compare_to_limits(scores, limits), cgutils.intp_t)

    return types.intp(scores, limits), generate_code


@intrinsic
def copy_scores_and_count_candidates(_: Any, scores: Any, limits: Any, destination: Any) -> Any:
    """Copy one row's `scores` to `destination`, and return the number of lanes whose score is within the limit."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _VectorIRBuilder(context, builder, signature, arguments)
        scores, limits, destination = vectors.arguments
        vectors.store_row(vectors.load_row(scores), destination)
        hit_mask = vectors.compare_to_limits(vectors.load_row(scores), vectors.load_row(limits))
        return builder.zext(builder.ctpop(hit_mask), cgutils.intp_t)

    return types.intp(scores, limits, destination), generate_code


@intrinsic
def tighten_upper_bounds(
    _: Any,
    scores: Any,
    point_norm: Any,
    point_tag: Any,
    query_norms: Any,
    query_tags: Any,
    relative_tolerance: Any,
    quantization_error: Any,
    upper_bounds: Any,
    k: Any,
    box_limits: Any,
) -> Any:
    """Insert the upper bound on one point's score into each lane's `k` lowest, and lower `box_limits` to match.

    A lane whose query tag equals `point_tag` is skipped, because the point may be the query itself.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _VectorIRBuilder(context, builder, signature, arguments)
        scores, point_norm, point_tag, query_norms, query_tags, tolerance, error, upper_bounds, k, box_limits = (
            vectors.arguments
        )
        score = vectors.load_row(scores)
        query_norm = vectors.load_row(query_norms)
        point_norm, tolerance, error = map(vectors.broadcast_scalar, (point_norm, tolerance, error))
        add = builder.fadd
        multiply = builder.fmul

        def add_rounding_margin(value: Any, magnitude: Any) -> Any:
            """Return value + 3 * tolerance * magnitude, plus a margin for underflow."""
            margin = multiply(multiply(tolerance, _FLOAT_VECTOR(3.0)), magnitude)
            return add(value, add(margin, _FLOAT_VECTOR(2 * UNDERFLOW_MARGIN)))

        def to_squared_distance(score: Any) -> Any:
            return multiply(add(score, query_norm), _FLOAT_VECTOR(2.0))

        upper_bound = add_rounding_margin(score, add(add(score, query_norm), add(query_norm, point_norm)))
        sqrt_type = ir.FunctionType(_FLOAT_VECTOR, [_FLOAT_VECTOR])
        sqrt = cgutils.get_or_insert_function(builder.module, sqrt_type, _SQRT_INTRINSIC)
        distance = builder.call(sqrt, [vectors.select_max(to_squared_distance(upper_bound), _ZERO_VECTOR)])
        quantization_margin = multiply(multiply(error, _FLOAT_VECTOR(_QUANTIZATION_ERROR_FACTOR)), add(distance, error))
        upper_bound = add(upper_bound, quantization_margin)

        tags = builder.bitcast(vectors.load_row(query_tags), _INT32_VECTOR)
        is_same_tag = builder.icmp_unsigned("==", tags, vectors.broadcast_scalar(point_tag))
        upper_bound = builder.select(is_same_tag, _FLOAT_VECTOR(float("inf")), upper_bound)

        # Sorted insertion: each rank keeps the smaller value and passes the larger one to the next rank.
        displaced = cgutils.alloca_once_value(builder, upper_bound)
        with vectors.emit_loop(0, k) as (rank, _):
            candidate = builder.load(displaced)
            previous = vectors.update_minimum(candidate, upper_bounds, rank)
            builder.store(vectors.select_max(previous, candidate), displaced)

        squared_limit = to_squared_distance(vectors.load_row(upper_bounds, builder.sub(k, k.type(1))))
        vectors.update_minimum(add_rounding_margin(squared_limit, add(squared_limit, query_norm)), box_limits)

    float32 = types.float32
    signature = types.void(
        scores, float32, types.int32, query_norms, query_tags, float32, float32, upper_bounds, types.intp, box_limits
    )
    return signature, generate_code


@intrinsic
def is_box_within_limits(
    _: Any, panel: Any, box: Any, numeric_count: Any, coordinate_count: Any, mismatch_cost: Any, box_limits: Any
) -> Any:
    """Return whether any lane's squared distance to `box`, of shape (2, coordinate_count), is within its limit."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = _VectorIRBuilder(context, builder, signature, arguments)
        panel, minima, numeric_count, coordinate_count, mismatch_cost, box_limits = vectors.arguments
        maxima = vectors.offset_pointer(minima, coordinate_count)
        accumulator = cgutils.alloca_once_value(builder, _ZERO_VECTOR)

        def load_and_clip(column: Any) -> tuple[Any, Any]:
            """Return the queries' values in `column`, and the same values clipped to the box."""
            values = vectors.load_row(panel, column)
            clipped = vectors.select_max(values, vectors.broadcast_element(minima, column))
            return values, vectors.select_min(clipped, vectors.broadcast_element(maxima, column))

        with vectors.emit_loop(0, numeric_count) as (column, _):
            difference = builder.fsub(*load_and_clip(column))
            vectors.add_product(accumulator, difference, difference)
        with vectors.emit_loop(numeric_count, coordinate_count) as (column, _):
            is_mismatch = builder.fcmp_ordered("!=", *load_and_clip(column))
            vectors.add_where(accumulator, is_mismatch, vectors.broadcast_scalar(mismatch_cost))
        return vectors.is_any_within_limits(builder.load(accumulator), vectors.load_row(box_limits))

    return types.boolean(panel, box, types.intp, types.intp, types.float32, box_limits), generate_code
