"""What an operator's schema does not say about it. A *family* is a name with no overload and no closing underscore."""

from collections.abc import Mapping
from typing import Any

from cudaemu.pytorch import selections


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their CUDA kernels launch nothing.
LEFT_ALONE = _names("""
    _efficientzerotensor _fused_sdp_choice _nested_compute_contiguous_strides_offsets _use_cudnn_ctc_loss _use_miopen_ctc_loss
    empty empty_strided is_set_to record_stream resize set
""")

# Their third argument is the scales of the first.
SCALED_PRODUCTS = _names("_scaled_mm _scaled_mm_v2")

# A quantised tensor has no view on the CPU.
QUANTISING = _names("""
    _make_per_channel_quantized_tensor _make_per_tensor_quantized_tensor quantize_per_channel quantize_per_tensor
    quantize_per_tensor_dynamic
""")

# These have one implementation for all devices, which reaches a device's code without the dispatcher.
COMPOSITES = _names("""
    _convolution kaiser_window.beta
""")

# The other operators on sparse and nested tensors only apply dense ones to the parts.
SPARSE = _names("""
    _coalesce _sparse_csr_prod _sparse_csr_sum _sparse_log_softmax _sparse_log_softmax_backward_data _sparse_mask_projection
    _sparse_softmax _sparse_softmax_backward_data _sparse_sparse_matmul _sparse_sum_backward _to_sparse_bsc _to_sparse_bsr
    _to_sparse_csc _to_sparse_csr add addmm addmv bmm hspmm index_select mm mul sparse_mask sparse_sampled_addmm
    triangular_solve
""")
NESTED = _names("_native_multi_head_attention _transformer_encoder_layer_fwd bmm to_padded_tensor")

# In place, they do not read what they write.
OVERWRITING = _names("""
    _cummax_helper _cummin_helper _foreach_copy _foreach_zero _philox_normal _philox_randint _philox_uniform bernoulli cauchy
    copy exponential fill geometric log_normal normal random uniform zero
""")

# Arguments that are not used as the schema suggests.
UPDATING_STATISTICS = _names("batch_norm_gather_stats_with_counts batch_norm_update_stats native_batch_norm")
SCRATCH = {("rrelu_with_noise", "noise")}
SCALED_BY_BETA = _names("_addmm_activation addbmm addmm addmv addr baddbmm")

# The arguments that they only copy. Unwritten elements of those stay unwritten in their new place.
MOVED = {
    family: _names(arguments)
    for families, arguments in {
        "copy _foreach_copy": "src",
        "cat _chunk_cat": "tensors",
        "where": "self other",
        "channel_shuffle flip gather index index_select masked_select roll split_with_sizes_copy take tril triu": "self",
        "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d": "self",
        "index_fill masked_fill": "self value",
        "index_add index_copy index_reduce masked_scatter put": "self source",
        "scatter scatter_add scatter_reduce": "self src value",
        "_index_put_impl": "self values",
    }.items()
    for family in families.split()
}

# The argument of which they use only some slices.
SELECTED: dict[str, tuple[str, selections.Selector]] = {
    family: (argument, selector)
    for families, argument, selector in (
        ("index_add index_copy index_fill index_reduce index_select", "self", selections.slices),
        ("gather scatter scatter_add scatter_reduce", "self", selections.elements),
        ("put take", "self", selections.flat_elements),
        ("_index_put_impl index", "self", selections.subscripts),
        ("_embedding_bag _embedding_bag_forward_only", "weight", selections.rows),
        ("embedding_renorm", "self", selections.rows),
    )
    for family in families.split()
}
GATHERING = _names("_embedding_bag _embedding_bag_forward_only gather index index_select take")


def accumulates(family: str, arguments: Mapping[str, Any]) -> bool:
    """Whether an operator that scatters also computes with what it scatters."""
    return family in ("index_add", "scatter_add") or "reduce" in arguments or bool(arguments.get("accumulate"))


# Beside a device's tensors, only these and scalars may be on the CPU.
HOST_ARGUMENTS = _names("cpu_nested_shape_example input_lengths lr p scalars target_lengths")
SUBSCRIPTING = _names("_index_put_impl index")

# Beside half precision, CUDA keeps a number in single precision. The CPU would round it first.
SUMS = _names("add sub")

# cuBLAS and cuDNN sum these in single precision, and have no integers. The CPU's own half precision is also very slow.
PRODUCTS = _names("_addmm_activation _convolution addbmm addmm addmv baddbmm bmm convolution_backward dot mm vdot")
