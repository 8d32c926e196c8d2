"""TDengine's raw block format, in which both TMQ and SQL deliver rows."""
