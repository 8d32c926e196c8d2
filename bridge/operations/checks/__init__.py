"""The tests behind `tmq-bridge check`. They create nothing and fence nobody."""
