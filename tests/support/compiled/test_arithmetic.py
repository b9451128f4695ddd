"""A kernel's last bits do not depend on the order in which kernels were compiled."""

from tempocat.compiled import kernel, vector_kernel


@kernel
def absorbed(large, small):
    return (large + small) - large


@vector_kernel
def first_caller(large, small):
    return absorbed(large, small)


def test_a_kernel_keeps_ieee_order_whoever_calls_it_first():
    first_caller(1e20, 1.0)
    assert absorbed(1e20, 1.0) == 0.0
