"""Reads TMQ so that no created table and no changed tag can hide a row.

TDengine's vnode keeps a set of tables for each consumer group, and changes it when it applies a statement,
however far behind the group is. On a database topic only one statement matters: after SET TAG, the table is
hidden from every group that exists. On a query topic it is hidden for a moment. So what was read is complete
if no tag was set between the start of the reading and the reply. docs/safe-reading.md has the argument.
"""
