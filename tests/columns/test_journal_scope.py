"""The audit must not compare a journal's digests with sums over other columns."""

from dataclasses import replace

from bridge.audit.auditor import _scope
from bridge.config.mapping import Columns
from tests.columns.test_renames import plant


def test_the_scope_changes_with_the_columns_that_are_digested(tdengine):
    context = plant(tdengine).context

    def scope(**columns):
        mapping = context.mapping.model_copy(update={"columns": Columns(**columns)})
        return _scope(replace(context, mapping=mapping))

    assert scope() == scope(rename={"v": "volts"}) != scope(exclude="operator") != scope(exclude="v")
