import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.memory.placement import Placement, copies, write

AXES = st.lists(st.tuples(st.integers(1, 4), st.integers(0, 7)), max_size=3)
VIEWS = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 9), AXES), min_size=1, max_size=4)


def views_of_two_storages(views):
    bases = torch.arange(80.0), torch.arange(80.0) + 100
    return [
        bases[base].as_strided([size for size, _ in axes], [stride for _, stride in axes], offset)
        for base, offset, axes in views
    ]


@settings(derandomize=True, deadline=None)
@given(VIEWS, st.sampled_from([torch.float32, torch.float64, torch.float16]))
def test_copies_keep_values_strides_offsets_and_sharing(views, dtype):
    def storages(tensors):
        pointers = [each.untyped_storage().data_ptr() for each in tensors]
        return list(map(pointers.index, pointers))

    originals = views_of_two_storages(views)
    made = copies(originals, lambda _: dtype)
    assert storages(made) == storages(originals)
    for copy, original in zip(made, originals, strict=True):
        assert (copy.stride(), copy.storage_offset()) == (original.stride(), original.storage_offset())
        assert torch.equal(copy, original.to(dtype))


@settings(derandomize=True, deadline=None)
@given(VIEWS)
def test_only_a_write_outside_all_tensors_is_one_into_a_gap(views):
    originals = views_of_two_storages(views)
    placement = Placement.of(originals, lambda dtype: dtype)
    tensors = placement.allocate(torch.device("cpu"))
    placement.poison_gaps(tensors)
    for tensor, original in zip(tensors, originals, strict=True):
        write(tensor, original)
    assert not placement.has_written_gaps(tensors, 0)
    tensors[0].as_strided((), (), 79).zero_()  # no view reaches that far
    assert placement.has_written_gaps(tensors, 0)
