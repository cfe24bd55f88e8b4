"""
Arrow's view types, which Polars uses. Few functions take them, and a slice of one holds on to all
of its data.
"""

import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import offsets_of

PLAIN = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
LIST_VIEWS = pa.ListViewType | pa.LargeListViewType


def has_views(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.DictionaryType):
        return has_views(kind.value_type)
    if isinstance(kind, pa.MapType | pa.UnionType | pa.BaseExtensionType | pa.RunEndEncodedType):
        return False
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return kind in PLAIN or isinstance(kind, LIST_VIEWS) or any(map(has_views, inner))


def without_views(array: pa.Array) -> pa.Array:
    """The same values, at any depth. Arrow's own cast spoils a list view's offsets."""
    kind = array.type
    if not has_views(kind):
        return array
    array.validate(full=True)
    if kind in PLAIN:
        return array.cast(PLAIN[kind])
    if isinstance(kind, pa.DictionaryType):
        return without_views(array.dictionary).take(array.indices)
    if isinstance(kind, pa.StructType):
        fields = list(map(without_views, array.flatten()))
        return pa.StructArray.from_arrays(fields, kind.names, mask=array.is_null())
    offsets = offsets_of(pc.list_value_length(array).fill_null(0).to_numpy())
    values = without_views(array.flatten())
    return pa.LargeListArray.from_arrays(offsets, values, mask=array.is_null())
