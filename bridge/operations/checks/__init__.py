"""The tests behind `tmq-bridge check`. They leave nothing behind, and disturb no running bridge."""
