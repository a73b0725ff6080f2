import pytest
from support.audit_files import SOFTMAX, SOFTMAX_TRITON, audit, row


@pytest.mark.gpu
def test_a_triton_kernel_is_audited(gpu):
    audited = audit(gpu, SOFTMAX, SOFTMAX_TRITON, limit=8)
    assert row(audited, "maximum not").killed_by.keys() & {"original", "strict"} == {"strict"}
